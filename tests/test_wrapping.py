"""From an env to the network's vector. None of this needs a framework."""

import numpy as np
import pytest
from gymnasium import spaces

from scaffold.template import project_module

from envs import MASK_FORMS
from faults import FAULTS
from helpers import ENVS

UserError = project_module("errors").UserError
CanonicalEnv = project_module("wrapping.canonical").CanonicalEnv
normalizing = project_module("wrapping.normalizing")
survey = project_module("wrapping.survey")


def settings_for(name, more=None, **kwargs):
    env_id = name if "-" in name or ":" in name else f"{ENVS}:{name}"
    table = {"env": {"id": env_id, "kwargs": kwargs}}
    return project_module("settings.reader").build_settings(table, more or {})


def play(settings, steps=200):
    env = CanonicalEnv(settings)
    return env, [vector for vector, _, _ in survey.play_randomly(env, steps, seed=0)]


@pytest.mark.parametrize("actions", ["discrete", "start", "multi", "binary"])
@pytest.mark.parametrize("source", ["observation", "info", "method"])
@pytest.mark.parametrize("form", MASK_FORMS)
def test_any_usual_mask(actions, source, form):
    env, _ = play(settings_for("wrapped", actions=actions, source=source, form=form), 50)
    assert env.masks.source == source
    assert env.illegal_actions == 0


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_step(fault):
    with pytest.raises(UserError, match="step 3") as error:
        play(settings_for("Toy", fault=fault))
    assert all(words in str(error.value) for words in FAULTS[fault])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (settings_for("Toy", source="nowhere"), 'env.mask = "none"'),
        (settings_for("Toy", {"env.mask": "info"}), "info is empty"),
        (settings_for("Toy", {"env.mask": "info"}, actions="box"), "Box action space has no mask"),
        (settings_for("Toy", {"env.obs_key": "observation"}), "Did you mean observations?"),
        (settings_for("Toy", actions="dict"), "Dict action spaces are not supported"),
        (settings_for("Toy", actions="tuple"), "Tuple action spaces are not supported"),
        (settings_for("Toy", size=3), "unexpected keyword argument 'size'"),
        (settings_for("TwoPlayers"), "multi-agent"),
        (settings_for("Toi"), "Did you mean Toy?"),
        (settings_for("Taxy-v3"), "Did you mean Taxi-v3?"),
        (settings_for("nowhere.py:make"), "does not exist"),
        (settings_for("no_such_module:make"), "No module named 'no_such_module'"),
    ],
)
def test_an_env_that_cannot_work_is_refused(settings, words):
    with pytest.raises(UserError) as error:
        play(settings)
    assert words in str(error.value)


def test_the_cures_that_messages_offer_work():
    play(settings_for("Toy", {"env.check_bounds": False}, fault="outside"))
    _, vectors = play(settings_for("Toy", {"env.empty_mask": "allow_all"}, fault="empty mask"))
    assert vectors[3][-4:].all()
    env = CanonicalEnv(settings_for("Toy", {"env.empty_mask": "end_episode"}, fault="empty mask"))
    assert [over for _, _, over in survey.play_randomly(env, 3, 0)][:4] == [0, 0, 0, 1]


def test_an_illegal_action_is_counted():
    env = CanonicalEnv(settings_for("Taxi-v3"))
    env.reset(0)
    env.step(np.argmin(env.mask))
    assert env.illegal_actions == 1


def test_arrays_that_the_env_changes_in_place_are_copied():
    _, vectors = play(settings_for("Sloppy", {"env.obs_key": "real_obs", "env.mask_key": "legal"}))
    assert [vector[0] for vector in vectors[:8]] == [0, 1, 2, 3, 4, 5, 6, 0]


def test_previous_reward_and_action_are_exact():
    env = CanonicalEnv(
        settings_for("Taxi-v3", {"model.prev_action": True, "model.prev_reward": True})
    )
    assert env.reset(0)[1:3].tolist() == [0, 0]
    assert env.step(0)[0][1:3].tolist() == [-1, 1]
    assert env.reset()[1:3].tolist() == [0, 0]


def test_what_is_left_out_gets_a_notice():
    settings = settings_for("minigrid:MiniGrid-MemoryS7-v0", {"env.obs_key": "image"})
    env = CanonicalEnv(settings)
    text, unread = env.layout.left_out(env.env.observation_space, settings.env)
    assert "'mission'" in text and "text" in text
    assert "'direction'" in unread and "env.branch_keys" in unread


def test_a_channels_first_image_is_packed_like_a_channels_last_one():
    image = np.random.default_rng(0).integers(255, size=(9, 5, 3), dtype=np.uint8)
    for array in (image, image.transpose(2, 0, 1)):
        env = CanonicalEnv(settings_for("Toy", rich=spaces.Box(0, 255, array.shape, np.uint8)))
        vector = env.packer.pack({"observations": array}, np.ones(4), None, 0.0)
        assert env.layout.leaves[0].image_shape == (9, 5, 3)
        assert np.array_equal(vector[:-4], image.ravel())


def test_box_actions_span_their_bounds_and_stay_within():
    actions = CanonicalEnv(settings_for("Toy", actions="box")).layout.actions
    assert actions.to_env(np.zeros(4)).tolist() == [[1, 10.5], [2.5, 0]]
    assert actions.to_env(np.full(4, -9.0)).tolist() == [[-1, 10], [0, -9]]
    assert actions.to_env(np.ones(4)).tolist() == [[3, 11], [5, 0]]


def test_moments_of_parts_add_up_to_those_of_the_whole():
    rows = np.random.default_rng(0).normal(1e9, 2, (50, 3))
    total = (
        normalizing.Moments()
        + normalizing.Moments.of([rows[:7]])
        + normalizing.Moments.of([rows[7:]])
    )
    np.testing.assert_allclose(total.mean, rows.mean(axis=0), rtol=1e-14)
    np.testing.assert_allclose(total.variance, rows.var(axis=0), rtol=1e-6)


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e6])
def test_any_scale_is_normalised_alike(size):
    settings = settings_for("Scaled", {"env.mask": "none", "train.gamma": 0}, reward=size)
    found = survey.survey_env(settings)
    normalizer = normalizing.Normalizer(found.layout, settings.env, found.statistics)
    observations = normalizer.observation(np.array(play(settings, 256)[1]))[:, :3]
    np.testing.assert_allclose(observations.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(observations.std(axis=0), 1, atol=1e-4)
    assert 2.5 < normalizer.reward(size) < 4  # one step in ten pays: 1 / sqrt(0.1)
