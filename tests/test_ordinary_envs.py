"""Envs as people write them, and what comes of each. None of this needs a framework."""

import copy
import logging
import pickle
import shlex
import signal
import sys
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from masked_rnn import errors
from masked_rnn.envs import questions, seeds, watchdog
from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.context import Place
from masked_rnn.envs.conventions import modernised
from masked_rnn.envs.copies import close_spare
from masked_rnn.envs.group import EnvGroup
from masked_rnn.envs.survey import play_randomly
from masked_rnn.settings.reader import build_settings
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.mask_formats import flat_mask
from masked_rnn.survey import survey_env
from scaffold.template import WITHOUT_NETWORK

import habits
from helpers import ENVS


@pytest.fixture(autouse=True)
def afresh(monkeypatch):
    errors.warn_once.cache_clear()
    monkeypatch.setattr(habits.Exclusive, "made", False)
    yield
    close_spare()


def settings_for(name, *overrides):
    env_id = name if ":" in name or not hasattr(habits, name) else f"habits:{name}"
    return build_settings(WITHOUT_NETWORK, {"env": {"id": env_id}}, overrides)


def play(name, *overrides, steps=50):
    env = CanonicalEnv(settings_for(name, *overrides))
    return env, list(play_randomly(env, steps, seed=0))


def lengths(outcomes):
    return [e["length"] for outcome in outcomes for e in outcome.episodes.values()]


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: gym.wrappers.TimeLimit(env, 9)])
def test_the_users_objects_are_never_changed(wrap):
    given = wrap(habits.Planner())
    before = [
        {name: id(value) for name, value in vars(x).items()} for x in (given, given.unwrapped)
    ]
    modern = modernised(given)
    assert before == [{n: id(v) for n, v in vars(x).items()} for x in (given, given.unwrapped)]
    env = CanonicalEnv(settings_for("Planner"), env=modern)
    assert lengths(play_randomly(env, 20, seed=0)) == [5] * 4
    for twin in (pickle.loads(pickle.dumps(given.unwrapped)), copy.deepcopy(modern)):
        twin.step(0)
        assert (twin.unwrapped.clock, given.unwrapped.clock) == (1, 0)


@pytest.mark.parametrize(
    "wrap", [gym.wrappers.RecordEpisodeStatistics, gym.wrappers.FlattenObservation]
)
def test_old_conventions_work_under_the_users_wrappers_which_stay_theirs(wrap):
    inner = habits.FromGym()
    timed = gym.wrappers.TimeLimit(inner, 9)
    modern = modernised(wrap(timed))
    env = CanonicalEnv(settings_for("FromGym", "env.mask=none"), env=modern)
    assert lengths(play_randomly(env, 13, seed=0)) == [5, 5]
    assert timed._elapsed_steps == 3 and timed.env is inner


class Peeks(gym.Wrapper):
    """Knows the env's class, tries a step on a copy of it, and goes past other wrappers."""

    def step(self, action):
        assert type(self.env) in (habits.Echo, habits.FromGym)
        before = self.env.clock
        copy.deepcopy(self.env).step(action)
        assert self.env.clock == before
        observation, reward, terminated, truncated, info = self.unwrapped.step(action)
        return observation, reward, terminated, truncated, info


@pytest.mark.parametrize("kind", [habits.Echo, habits.FromGym])
def test_a_wrapper_meets_the_env_itself(kind):
    modern = modernised(Peeks(inner := kind()))
    env = CanonicalEnv(settings_for("Echo", "env.mask=none"), env=modern)
    assert lengths(play_randomly(env, 10, seed=0)) == [5, 5]
    assert not {"reset", "step"} & set(vars(inner))


def test_what_wrap_env_sets_reaches_the_env():
    given = habits.Echo()
    modernised(given).length = 3
    assert given.length == 3


@pytest.mark.parametrize(
    ("body", "length"),
    [
        ("({'length': 3} if config is None else config).get('length', 9)", 3),
        ("3 if config is None else int(open(config).read())", 3),
        ("config.get('length', 4)", 4),
        ("2 + getattr(config, 'vector_index', 9)", 2),
    ],
)
def test_a_config_of_none_stays_none_unless_the_env_wants_a_context(tmp_path, body, length):
    file = tmp_path / "game.py"
    file.write_text(f"import habits\ndef make(config=None): return habits.Echo({body})")
    assert set(lengths(play(f"{file}:make")[1])) == {length}


def test_copies_that_are_one_object_are_refused_unless_one_is_enough():
    with pytest.raises(errors.UserError, match="very same object.*envs_per_worker = 1"):
        survey_env(settings_for("the_only_one"))
    survey_env(settings_for("the_only_one", "train.envs_per_worker=1"))


@pytest.mark.parametrize("name", ["Exclusive", "Locked"])
def test_an_env_that_allows_one_copy_names_the_setting_and_works_with_it(name, monkeypatch):
    with pytest.raises(errors.UserError, match="(?s)uses 32 at once.*envs_per_worker = 1"):
        survey_env(settings_for(name))
    monkeypatch.setattr(habits.Exclusive, "made", False)
    settings = settings_for(name, "train.envs_per_worker=1")
    survey_env(settings)
    CanonicalEnv(settings).close()  # training's


@pytest.mark.parametrize("name", ["ForRllib", "OptionalConfig"])
def test_an_env_for_rllib_gets_a_context(name):
    place = Place(worker_index=2, vector_index=7)
    CanonicalEnv(settings_for(name), place=place)
    assert habits.ForRllib.places[-1] == (2, 7)
    assert set(lengths(play(name, "env.kwargs.length=3")[1])) == {3}


@pytest.mark.parametrize("env_id", ["Taxi", "gymnasium.envs.toy_text:Taxi-v3", "gymnasium:Taxi"])
def test_an_id_that_gym_make_takes(env_id):
    assert play(env_id, steps=1)[0].env.spec.id == "Taxi-v3"


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("Lists", ["env.mask_key=valid_actions", "env.mask_format=indices"]),
        ("Nests", ["env.obs_key=player", 'env.mask_key=["player", "actions_mask"]']),
        ("Nests", ['env.obs_key=["player", "bit"]', 'env.mask_key=["player", "actions_mask"]']),
    ],
)
def test_a_list_of_actions_and_a_nested_mask(name, overrides):
    for outcome in play(name, *overrides)[1]:
        shown, mask = outcome.observation.values()  # the mask is no input as well
        assert outcome.done[0] or mask.tolist() == [[1, 1, shown.item()]]


@pytest.mark.parametrize(
    ("space", "listed", "flags"),
    [
        (spaces.Discrete(2), [0, 1], [1, 1]),
        (spaces.Discrete(4), np.array([3, 0, -1, -1]), [1, 0, 0, 1]),
        (spaces.Discrete(3, start=-1), {-1, 1}, [1, 0, 1]),
        (spaces.Discrete(3), range(2), [1, 1, 0]),
        (spaces.Discrete(3), [], [0, 0, 0]),
        (spaces.MultiDiscrete([2, 3], start=[1, 0]), [[2], [0, 2]], [0, 1, 1, 0, 1]),
    ],
)
def test_indices_are_the_envs_own_actions(space, listed, flags):
    assert flat_mask(listed, Actions.of(space), "indices").tolist() == flags


@pytest.mark.parametrize("listed", [[0, 3], [0.5], [-2], [True, False, True], "ab"])
def test_a_list_that_holds_no_actions_is_refused(listed):
    with pytest.raises(errors.MaskError):
        flat_mask(listed, Actions.of(spaces.Discrete(3)), "indices")


def test_a_list_that_is_read_as_flags_names_the_format():
    with pytest.raises(errors.MaskError, match='env.mask_format = "indices"'):
        play("Lists", "env.mask_key=valid_actions")


def test_a_padded_mask_per_axis():
    for outcome in play("PadsItsMask")[1]:  # the env raises at an illegal action
        assert outcome.done[0] or outcome.observation["mask"].sum() == 9 - 3
    with pytest.raises(errors.MaskError, match='env.mask_format = "per_axis"'):
        play("PadsItsMask", "env.kwargs.sizes=[2,5]")  # which is also the shape of all pairs
    play("PadsItsMask", "env.kwargs.sizes=[2,5]", "env.mask_format=per_axis")


def image_of(shape, *overrides):
    """Whether its channels are read as the first axis, and the questions."""
    settings = settings_for(f"{ENVS}:Toy", *overrides)
    settings.env.kwargs["rich"] = spaces.Dict(board=spaces.Box(0, 1, shape))
    env = CanonicalEnv(settings)
    found = questions.about_observation(env.layout, env.env.observation_space, settings, settings)
    return env.layout.leaves[0].channels_first, list(found)


@pytest.mark.parametrize(
    ("shape", "first", "sure"),
    [
        ((8, 8, 111), False, True),
        ((111, 8, 8), True, True),
        ((84, 84, 4), False, True),
        ((3, 60, 80), True, True),
        ((6, 7, 2), False, True),
        ((10, 16, 10), True, False),
        ((9, 10, 14), True, False),
        ((8, 8, 8), False, False),
        ((16, 21, 11), False, False),
        ((4, 9, 12), True, False),
    ],
)
def test_the_channel_axis_is_asked_for_unless_the_shape_settles_it(shape, first, sure):
    guess, asked = image_of(shape)
    assert (guess, not asked) == (first, sure)
    assert image_of(shape, f"env.channels_first.board={not first}") == (not first, [])
    for question in asked:
        offered = [shlex.split(line)[1] for line in str(question).splitlines() if "--set" in line]
        assert [image_of(shape, each) for each in offered] == [(True, []), (False, [])]


def test_a_channel_axis_for_no_image_is_refused():
    with pytest.raises(errors.UserError, match="names bord.*observations.board"):
        image_of((8, 8, 3), "env.channels_first.bord=true")


def test_quantities_that_are_declared_as_categories_get_a_notice(caplog):
    survey_env(settings_for("with_many_categories"))
    assert "60,000 categories" in caplog.text and "as a Box" in caplog.text


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.int8, np.uint8, np.uint64, np.float32])
def test_an_action_is_always_inside_its_box(dtype):
    most = (np.finfo if dtype is np.float32 else np.iinfo)(dtype)
    bounds = [(0, most.max), (most.min, most.max), (most.min, 1), (1, 9)]
    bounds += [(0, np.inf), (-np.inf, np.inf)] if most.min else []
    for low, high in bounds:
        space = spaces.Box(low, high, (1,), dtype)
        actions = Actions.model_validate_json(Actions.of(space).model_dump_json())
        with np.errstate(all="raise", under="ignore"):
            given = [actions.to_env(np.array([x])) for x in (-1e30, -3, -1, 0, 0.7, 1, 3, 1e30)]
        assert all(map(space.contains, given)), (space, given)
        assert given == sorted(given)


def test_max_episode_steps_truncates_and_replaces_a_registered_limit():
    _, outcomes = play("Echo", "env.kwargs.length=inf", "env.max_episode_steps=7")
    assert set(lengths(outcomes)) == {7} and not any(o.terminated[0] for o in outcomes)
    assert lengths(
        play("MountainCar-v0", "env.mask=none", "env.max_episode_steps=300", steps=300)[1]
    ) == [300]


def test_sys_exit_is_a_fault():
    with pytest.raises(errors.EnvError, match=r"step 3 .*called sys\.exit\(\) \(at .*habits.py"):
        play("Fails", "env.kwargs={how='exits',after=2}")


def test_an_exit_in_answer_to_sigterm_is_no_fault_of_the_env(monkeypatch):
    monkeypatch.setattr(habits.Fails, "fail", lambda env: signal.raise_signal(signal.SIGTERM))
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(number))  # as Ray's
    try:
        with pytest.raises(SystemExit):
            play("Fails", "env.kwargs.after=2", "env.on_error=restart")
    finally:
        signal.signal(signal.SIGTERM, before)


def test_a_failed_close_is_only_a_notice(caplog):
    survey_env(settings_for("Unclosable"))
    assert caplog.text.count("close() failed") == 1 and "already gone" in caplog.text


@pytest.mark.parametrize("how", ["raises", "exits"])
def test_restart_drops_the_episode_and_goes_on_with_another_seed(how, caplog):
    habits.Echo.seeds.clear()
    env, outcomes = play("Fails", f"env.kwargs={{how='{how}',after=12}}", "env.on_error=restart")
    failed = [outcome for outcome in outcomes if outcome.restarts]
    assert env.restarts == len(failed) == 3 and caplog.text.count("made anew") == 1
    assert all(o.done[0] and not (o.terminated[0] or o.episodes or o.rewards[0]) for o in failed)
    assert set(lengths(outcomes)) == {5} and len(set(habits.Echo.seeds)) == 4


def test_restart_gives_up_on_an_env_that_never_finishes_an_episode():
    with pytest.raises(errors.UserError, match="failed 10 times.*no answer"):
        play("Fails", "env.kwargs.after=1", "env.on_error=restart")


def test_without_its_mask_illegal_actions_are_counted_or_unknown():
    def count(name, *overrides):
        group, before = (
            EnvGroup([CanonicalEnv(settings_for(name, *overrides))]),
            habits.Echo.illegal,
        )
        group.reset([0])
        total = sum(group.step(np.array([2])).illegal_actions for _ in range(40))
        return total, habits.Echo.illegal - before

    counted, real = count("Echo", "env.mask=none")
    assert counted == real > 5
    assert np.isnan([count(name, "env.mask=none")[0] for name in ("Lists", "MasksLate")]).all()


def test_seeds_of_training_and_evaluation_never_meet():
    for first, *others in np.random.default_rng(0).integers(2**31, size=(200, 3)).tolist():
        training = [seeds.training_seed(first), seeds.training_seed(first, *others)]
        evaluation = [seeds.evaluation_seed(first, *others)]
        for found in (training, evaluation):
            found.append(seeds.another_seed(found[0], 1))
        assert (
            0
            <= min(training)
            <= max(training)
            < 2**30
            <= min(evaluation)
            <= max(evaluation)
            < 2**31
        )


def test_a_call_that_does_not_return_is_named_with_its_line(monkeypatch, caplog):
    named = threading.Event()
    caplog.handler.addFilter(lambda record: named.set() or True)
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 0.0)

    def wait(env):
        deadline = time.monotonic() + 60
        while not named.is_set() and time.monotonic() < deadline:
            time.sleep(0.01)

    monkeypatch.setattr(habits.Fails, "fail", wait)
    with caplog.at_level(logging.WARNING):
        play("Fails", "env.kwargs.after=0", steps=1)
    assert "step() has not returned" in caplog.text and "habits.py:" in caplog.text
