"""From an env to the network's arrays. None of this needs a framework."""

import numpy as np
import pytest
from gymnasium import spaces

from masked_rnn.common.scaling import as_vector
from masked_rnn.envs import notices
from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.group import EnvGroup
from masked_rnn.envs.survey import play_randomly
from masked_rnn.errors import UserError
from masked_rnn.settings.reader import build_settings
from masked_rnn.steps import normalizing, statistics
from masked_rnn.steps.packing import Packer
from masked_rnn.survey import survey_env
from scaffold.template import WITHOUT_NETWORK

from envs import MASK_FORMS
from faults import FAULTS
from helpers import ENVS


def settings_for(name, more=None, **kwargs):
    env_id = name if "-" in name or ":" in name else f"{ENVS}:{name}"
    table = {"env": {"id": env_id, "kwargs": kwargs}}
    return build_settings(WITHOUT_NETWORK, table, more or {})


def play(settings, steps=200):
    env = CanonicalEnv(settings)
    return env, list(play_randomly(env, steps, seed=0))


def column(outcomes, name):
    return np.concatenate([outcome.observation[name] for outcome in outcomes])


def network_input(settings, outcomes):
    """The numbers that encoders get, after the statistics of a survey, as a vector per step."""
    found = survey_env(settings)
    normalizer = normalizing.Normalizer(found.layout, settings.env, found.statistics)
    arrays = found.layout.network_spec(settings).arrays
    return np.concatenate([as_vector(normalizer.observation(o), arrays) for o in outcomes])


@pytest.mark.parametrize("actions", ["discrete", "start", "multi", "binary"])
@pytest.mark.parametrize("source", ["observation", "info", "method"])
@pytest.mark.parametrize("form", MASK_FORMS)
def test_any_usual_mask(actions, source, form):
    env, outcomes = play(settings_for("wrapped", actions=actions, source=source, form=form), 50)
    assert env.masks.source == source
    assert not any(outcome.illegal_actions for outcome in outcomes)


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
        (settings_for("Toy", actions="text"), "Text action spaces are not supported"),
        (settings_for("Toy", {"env.critic_keys": ["observation"]}), "env.critic_keys names"),
        (settings_for("Toy", {"env.critic_keys": ["observations"]}), "leaves the policy nothing"),
        (settings_for("Toy", {"env.critic_keys": [["observations", "a"]]}), "It is one array"),
        (settings_for("Taxi-v3", {"env.critic_keys": ["a"]}), "It is one array"),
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
    _, outcomes = play(settings_for("Toy", {"env.empty_mask": "allow_all"}, fault="empty mask"))
    assert column(outcomes, "mask")[3].all()
    env = CanonicalEnv(settings_for("Toy", {"env.empty_mask": "end_episode"}, fault="empty mask"))
    assert [outcome.done[0] for outcome in play_randomly(env, 3, 0)][:4] == [0, 0, 0, 1]


def test_an_illegal_action_is_counted():
    group = EnvGroup([CanonicalEnv(settings_for("Taxi-v3")) for _ in range(3)])
    group.reset([0, 1, 2])
    actions = np.array([group.masks[0].argmin(), group.masks[1].argmax(), group.masks[2].argmin()])
    assert group.step(actions).illegal_actions == 2


def test_arrays_that_the_env_changes_in_place_are_copied():
    _, outcomes = play(settings_for("Sloppy", {"env.obs_key": "real_obs", "env.mask_key": "legal"}))
    assert column(outcomes, "obs/real_obs")[:8, 0].tolist() == [0, 1, 2, 3, 4, 5, 6, 0]


def test_what_all_envs_write_into_one_buffer_is_copied_before_the_next_steps():
    group = EnvGroup([CanonicalEnv(settings_for("Tell", by="shared")) for _ in range(16)])
    group.reset(range(16))
    envs = [env.env for env in group.rows.envs]
    answers = [env.answer for env in envs]
    outcome = group.step(np.ones(16, int))
    assert outcome.rewards.tolist() == answers and len(set(answers)) == 2
    assert outcome.observation["obs"][:, 0].tolist() == [env.answer for env in envs]
    assert outcome.observation["mask"][:, 2].tolist() == [env.spare_is_legal for env in envs]


def test_a_fault_in_a_group_is_that_of_its_own_env():
    """Copies may have other bounds, and be at other steps."""
    settings = [
        settings_for("Toy", rich=spaces.Box(-top, top, (4,)), fault="outside") for top in (9, 1)
    ]
    group = EnvGroup([CanonicalEnv(each) for each in settings])
    group.reset([0, 0])
    with pytest.raises(UserError, match="At step 3.*holds 7, and the bounds are -1 to 1"):
        for _ in range(3):
            group.step(group.masks.argmax(axis=1))


def test_a_dead_end_in_a_group_ends_that_episode_alone():
    more = {"env.empty_mask": "end_episode"}
    group = EnvGroup([CanonicalEnv(settings_for("Toy", more, fault=f)) for f in ("", "empty mask")])
    group.reset([0, 0])
    outcomes = [group.step(group.masks.argmax(axis=1)) for _ in range(3)]
    assert outcomes[-1].terminated.tolist() == [False, True]
    assert outcomes[-1].episodes == {
        1: {
            "return": pytest.approx(sum(o.rewards[1] for o in outcomes)),
            "length": 3,
            "dead_end": True,
        }
    }


@pytest.mark.parametrize(
    ("value", "words"), [(1.5, "1.5 is not whole"), (np.nan, "NaN"), (3, "bounds are 0 to 2")]
)
def test_a_category_is_whole_and_known(value, words):
    layout = CanonicalEnv(settings_for("Toy", rich=spaces.Discrete(3), actions="box")).layout
    pack = Packer(layout).pack
    assert pack([[np.array(2.0)]], None, [None], None)["obs/observations"].tolist() == [2]
    with pytest.raises(UserError, match=words):
        pack([[np.array(value)]], None, [None], None)


def test_previous_reward_and_action_are_exact():
    settings = settings_for("Taxi-v3", {"model.prev_action": True, "model.prev_reward": True})
    group = EnvGroup([CanonicalEnv(settings)])
    outcomes = [group.reset([0]), group.step(np.array([0])), group.reset([None])]
    assert column(outcomes, "prev_reward").tolist() == [[0], [-1], [0]]
    assert column(outcomes, "prev_action").tolist() == [[0], [1], [0]]


def test_arrays_keep_their_names_shapes_and_small_types():
    settings = settings_for("Toy", rich=True)
    found = survey_env(settings)
    normalizer = normalizing.Normalizer(found.layout, settings.env, found.statistics)
    arrays = {n: (x.shape[1:], x.dtype) for n, x in normalizer.observation(found.example).items()}
    assert arrays["obs/observations/picture"] == ((3, 9, 6), np.uint8)
    assert arrays["obs/observations/a/huge"] == ((2, 2), np.float32)
    assert arrays["obs/observations/z/1"] == ((2, 2), np.uint8)
    assert arrays["mask"] == ((4,), np.uint8)


def test_keys_that_read_alike_get_names_of_their_own():
    box = spaces.Box(0, 1, (1,))
    nest = spaces.Dict({"a/b": box, "a": spaces.Dict(b=box)})
    assert len(CanonicalEnv(settings_for("Toy", rich=nest)).layout.named_leaves) == 2


def test_fractions_in_an_image_of_bytes_are_not_rounded_away():
    _, outcomes = play(settings_for("bytes_in_name_only", after=2), 5)
    assert [outcome.observation["obs"].dtype for outcome in outcomes[1:3]] == [np.uint8, np.float32]
    assert set(column(outcomes[2:], "obs")[:, 10, 10, 0]) <= {np.float32(128 / 255), 1}


def test_a_nested_critic_key_leaves_its_branch():
    keys = {"env.critic_keys": ["secret", ["observations", "cue"]]}
    layout = CanonicalEnv(settings_for("Sparse", keys, secret=True)).layout
    assert [leaf.path for leaf in layout.critic] == [("secret",), ("observations", "cue")]
    assert [leaf.path[1] for leaf in layout.branches[0]] == ["kind", "depth", "grey", "planes"]


def test_text_is_left_out_with_a_notice():
    settings = settings_for("minigrid:MiniGrid-MemoryS7-v0", {"env.obs_key": "image"})
    env = CanonicalEnv(settings)
    (text,) = notices.notices(env.layout, env.env.observation_space, settings)
    assert "'mission'" in text and "text" in text


def test_a_channels_first_image_is_flattened_like_a_channels_last_one():
    image = np.random.default_rng(0).integers(255, size=(9, 5, 3), dtype=np.uint8)
    for array in (image, image.transpose(2, 0, 1)):
        settings = settings_for("Toy", rich=spaces.Box(0, 255, array.shape, np.uint8))
        picture, _ = CanonicalEnv(settings).layout.network_spec(settings).arrays
        assert picture.image_shape == (9, 5, 3)
        assert np.array_equal(as_vector({picture.name: array}, [picture]), image.ravel())


def test_box_actions_span_their_bounds_and_stay_within():
    actions = CanonicalEnv(settings_for("Toy", actions="box")).layout.actions
    assert actions.to_env(np.zeros(4)).tolist() == [[1, 10.5], [2.5, 0]]
    assert actions.to_env(np.full(4, -9.0)).tolist() == [[-1, 10], [0, -9]]
    assert actions.to_env(np.ones(4)).tolist() == [[3, 11], [5, 0]]


def test_moments_of_parts_add_up_to_those_of_the_whole():
    rows = np.random.default_rng(0).normal(1e9, 2, (50, 3))
    total = statistics.Moments() + statistics.Moments.of(rows[:7]) + statistics.Moments.of(rows[7:])
    np.testing.assert_allclose(total.mean, rows.mean(axis=0), rtol=1e-14)
    np.testing.assert_allclose(total.variance, rows.var(axis=0), rtol=1e-6)


@pytest.mark.parametrize("axes", [(0, 1), (1, 2)])
@pytest.mark.parametrize("count", [1, 2, 70_000])  # the sums outgrow 16 and then 32 bits
def test_bytes_have_the_moments_of_their_values(axes, count):
    images = np.random.default_rng(0).integers(250, 256, (count, 2, 3, 2), np.uint8)
    images[:, 0, :, 0] = 255
    ours, floats = (statistics.Moments.of(x, axes) for x in (images, images.astype(float)))
    assert ours.count == floats.count and ours.mean.shape == floats.mean.shape
    np.testing.assert_allclose(ours.mean, floats.mean, rtol=1e-12)
    np.testing.assert_allclose(ours.variance, floats.variance, rtol=1e-9)
    assert not statistics.Moments.of(np.full_like(images, 201), axes).variance.any()


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e6])
def test_any_scale_is_normalised_alike(size):
    settings = settings_for("Scaled", {"env.mask": "none", "train.gamma": 0}, reward=size)
    found = survey_env(settings)
    normalizer = normalizing.Normalizer(found.layout, settings.env, found.statistics)
    observations = network_input(settings, [o.observation for o in play(settings, 256)[1]])[:, :3]
    np.testing.assert_allclose(observations.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(observations.std(axis=0), 1, atol=1e-4)
    assert 2.5 < normalizer.rewards(size) < 4  # one step in ten pays: 1 / sqrt(0.1)


@pytest.mark.parametrize(
    ("by", "values", "least_gap"),
    [("pixel", (128, 255), 10), ("offset", (1.7e9, 1.7e9 + 0.001), 1.9)],
)
def test_what_tells_two_cases_apart_reaches_the_network(by, values, least_gap):
    settings = settings_for("Tell", by=by)
    shown = [outcome.observation for outcome in play(settings, 20)[1]]
    peaks = np.array([observation["obs"].max() for observation in shown])
    inputs = network_input(settings, shown)[:, :-3].max(axis=1)
    low, high = (inputs[peaks == value] for value in values)
    assert high.min() - low.max() > least_gap


def test_a_rare_cue_keeps_its_proportions():
    settings = settings_for("Tell", by="rare")
    layout, rows = CanonicalEnv(settings).layout, np.concatenate([np.eye(400), 2 * np.eye(400)])
    moments = {"obs": statistics.Moments.of(rows)}
    normalizer = normalizing.Normalizer(layout, settings.env, statistics.Statistics(moments))
    one, two = normalizer.observation({"obs": rows[[0, 400]]})["obs"][:, 0]
    assert two / one == pytest.approx(2, rel=0.01)


def test_values_that_differ_stay_in_order_and_outliers_are_tamed():
    settings = settings_for("Toy", rich=spaces.Box(-1, 1, (1,)), actions="box")
    sizes = np.geomspace(1e-3, 1e100, 2000)
    values = np.concatenate([-sizes[::-1], sizes])[:, None]
    inputs = network_input(settings, [{"obs/observations": values}])[:, 0]
    assert (np.diff(inputs) > 0).all()
    assert np.abs(inputs[np.abs(values[:, 0]) < 1e6]).max() < 100 and np.abs(inputs).max() < 1200


def test_a_constant_has_no_deviation_to_magnify():
    rows = np.full((1000, 2), 0.1 + 1e9)
    total = statistics.Moments.of(rows[:333]) + statistics.Moments.of(rows[333:])
    assert not total.variance.any() and np.array_equal(total.mean, rows[0])
