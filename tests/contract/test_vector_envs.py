"""A vector env gives the learner, and `evaluate`, what copies of its single env would."""

import itertools
import json
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers.vector import TransformReward
from test_batched import sequences_of

import masked_rnn
from gallery.dispatching.dispatch import DispatchEnv
from masked_rnn.default import custom
from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.context import Place
from masked_rnn.envs.group import EnvGroup
from masked_rnn.envs.vector import Vector
from masked_rnn.envs.vector_api import VectorAPI
from scaffold.inspection import inspect_env

from envs import Toy
from helpers import VECTORS, metrics, sets
from policies import PROJECT, store_policy
from tables import Puzzle
from vectors import Recall

MODES = "NextStep", "SameStep", "Disabled"
COPIES, RECALL = f"env.id={VECTORS}:copies", f"env.id={VECTORS}:Recall"
WITH_THE_PAST = "train.lr=0", "model.prev_action=true", "model.prev_reward=true"


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Sync", ["env.kwargs.rich=true"]),
        ("Sync", ["env.kwargs.actions=box"]),
        ("Async", ["env.kwargs.actions=multi", "env.kwargs.source=info"]),
    ],
)
def test_the_learner_gets_the_same_batches_as_from_copies(build, kind, settings):
    both = (
        *settings,
        *WITH_THE_PAST,
        "env.normalize_observations=false",
        "env.normalize_rewards=false",
    )
    ours, summaries, _ = sequences_of(build(*both, COPIES, f"env.kwargs.kind={kind}"))
    theirs, expected, _ = sequences_of(build(*both))
    assert len(ours) > 50
    np.testing.assert_equal(ours, theirs)
    for name in ("steps", "episodes", "return_mean", "length_mean", "legal_actions"):
        assert [s.get(name) for s in summaries] == [s.get(name) for s in expected]


@pytest.mark.parametrize(
    ("mode", "more"),
    [("SameStep", ()), ("Disabled", ()), *((mode, ["env.max_episode_steps=7"]) for mode in MODES)],
)
def test_a_row_that_is_reset_at_once_has_the_same_memory_and_targets(build, mode, more):
    """It saves a tick for each episode, so it goes further, and only the likeliest actions compare."""
    both = *WITH_THE_PAST, *more, "rllib.explore=false", "env.normalize_observations=false"
    both += ("env.normalize_rewards=false",)
    vector = build(*both, COPIES, f"env.kwargs.mode={mode}", "train.batch_size=900")
    ours = {each["rewards"][0]: each for each in sequences_of(vector, 1)[0]}
    theirs = sequences_of(build(*both, "train.batch_size=1200"), 1)[0]
    shared = [each for each in theirs if each["rewards"][0] in ours]
    assert len(shared) == len(ours) > 150

    def is_same(one):
        other = ours[one["rewards"][0]]
        return all(
            x.shape == other[n].shape and np.allclose(x, other[n], atol=2e-5)
            for n, x in one.items()
        )

    # The batch ends within the last episode of each of the three rows, which has up to three sequences.
    assert sum(not is_same(each) for each in shared) <= 9


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (lambda: Toy("multi", "info", "per axis"), {}),
        (lambda: Toy("binary", "method", "list"), {}),
        (lambda: Toy("start", "info", "bool"), {"env.mask": "none"}),
        (
            lambda: Toy(fault="empty mask"),
            {"env.empty_mask": "end_episode", "env.dead_end_reward": -5},
        ),
        *(
            (partial(Puzzle, n), Puzzle(n).settings() | {"model.prev_action": True})
            for n in (1, 4, 6)
        ),
        (
            lambda: DispatchEnv(6),
            {"env.obs_key": "jobs", "env.set_keys": ["jobs"], "env.pick_from": "jobs"}
            | {
                "env.max_episode_steps": 9,
                "env.info_keys": ["tardiness"],
                "model.prev_action": True,
            },
        ),
    ],
)
def test_each_row_sees_what_a_single_env_does(mode, make, settings):
    def play(env_id, rows, seeds):
        own = masked_rnn.load_settings(PROJECT, overrides=settings | {"env.id": env_id})
        env = CanonicalEnv(own, place=Place(rows=rows))
        group, rngs = (
            EnvGroup(Vector(env) if rows > 1 else [env]),
            list(map(np.random.default_rng, seeds)),
        )
        outcome, seen = group.reset(seeds), [[] for _ in seeds]
        while min(map(len, seen)) < 40:
            before, actions = outcome, np.zeros((rows, *env.layout.actions.network_shape))
            for row in np.flatnonzero(~before.done):
                actions[row] = env.layout.actions.random(group.own_masks()[row], rngs[row])
            outcome = group.step(actions)
            assert outcome.illegal_actions == 0
            for row in np.flatnonzero(outcome.stepped):
                given = {name: x[row] for name, x in before.observation.items()}
                seen[row].append(
                    (
                        given,
                        outcome.rewards[row],
                        outcome.terminated[row],
                        outcome.episodes.get(row),
                    )
                )
        return [steps[:40] for steps in seen]

    ours = play(
        lambda num_envs: SyncVectorEnv([make] * num_envs, autoreset_mode=mode), 3, [0, 1, 2]
    )
    assert any(step[-1] for step in ours[0]), "no episode has ended"
    np.testing.assert_equal(ours, [play(make, 1, [seed])[0] for seed in range(3)])


@pytest.mark.parametrize("form", ["forbidden", "per_axis", "indices"])
def test_other_forms_of_mask_are_read_for_all_rows(form):
    class Written(Toy):
        def _observe(self):
            observation, _ = super()._observe()
            padded = np.array([np.pad(axis, (0, 4 - len(axis))) for axis in self._legal])
            listed = [
                np.flatnonzero(axis) + first
                for axis, first in zip(self._legal, self._starts, strict=True)
            ]
            forms = {"forbidden": 1 - self._mask, "per_axis": padded, "indices": listed}
            return observation, {"action_mask": forms[form]}

    def make(num_envs):
        return SyncVectorEnv([lambda: Written(spaces.MultiDiscrete([3, 2, 4]), "info")] * num_envs)

    settings = masked_rnn.load_settings(
        PROJECT, overrides={"env.id": make, "env.mask_format": form}
    )
    env = CanonicalEnv(settings, place=Place(rows=4))
    (group := EnvGroup(Vector(env))).reset([0, 1, 2, 3])
    np.testing.assert_equal(group.masks, np.array(env.env.vector.env.get_attr("_mask")) > 0)


@pytest.mark.parametrize("mode", MODES)
def test_evaluate_gives_the_figures_of_the_single_env(cli, tmp_path, mode):
    store_policy(tmp_path, more={"model.prev_reward": True})
    options = "evaluate", tmp_path, "--episodes=40", "--json", "--sample", "--baseline=random"
    expected = json.loads(cli(*options, "--max-steps=11").out)
    vector = sets(COPIES, f"env.kwargs.mode={mode}")
    assert json.loads(cli(*options, "--max-steps=11", *vector).out) == expected
    assert (
        expected["cut_episodes"] and expected["baseline"]["return_mean"] != expected["return_mean"]
    )


def test_evaluate_plays_each_row_equally(tmp_path):
    store_policy(tmp_path, f"{VECTORS}:unlike_rows")
    figures = masked_rnn.evaluate(
        tmp_path, episodes=6, baseline=lambda obs, _: obs["action_mask"].argmax()
    )
    assert figures["return_mean"] == figures["baseline"]["return_mean"] == 3


@pytest.mark.parametrize(
    ("mode", "source", "more"),
    [
        ("NextStep", "observation", ["train.workers=1"]),
        ("SameStep", "info", [f"env.id={VECTORS}:six_recalls"]),
        ("Disabled", "method", []),
    ],
)
def test_a_natively_batched_env_is_learned(train, cli, tmp_path, mode, source, more):
    own = RECALL, f"env.kwargs={{mode='{mode}', source='{source}'}}", 'env.info_keys=["hit"]', *more
    sizes = "train.envs_per_worker=8", "train.batch_size=512", "train.minibatch_size=128"
    output = train(
        *own, *sizes, "train.epochs=4", "train.lr=0.01", "eval.every_steps=1m", steps=6000
    )
    assert ("has 6 rows" in output.err) == (source == "info")
    last = metrics(tmp_path)[-1]
    assert last["eval/return_mean"] == last["eval/info/hit"] == 1 and not last["illegal_actions"]
    assert last["return_mean"] == last["info/hit"] > 0.8 and 4 < last["length_mean"] < 5


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["env.kwargs.fault=a nan"], "The reward is not finite"),
        (["env.kwargs.fault=one reward"], "Give one for each row"),
        (["env.kwargs.fault=one mask"], "Give a mask for each row"),
        (["env.kwargs.fault=dead end"], "At step 2 of an episode: The action mask is empty"),
        (["env.kwargs.fault=dead end", "env.empty_mask=end_episode"], "reset one row"),
        (["env.max_episode_steps=3"], "env.max_episode_steps needs to reset one row"),
        (["env.kwargs={mode='SameStep', fault='no mode'}"], 'gives info["final_obs"], so it seems'),
        (["env.kwargs={mode='SameStep', fault='no mode, costs'}"], "plays on right after"),
    ],
)
def test_check_names_a_fault_of_the_whole_batch(cli, monkeypatch, settings, words):
    monkeypatch.setattr("masked_rnn.commands.check._STEPS", 100)
    assert words in cli("check", *sets(RECALL, *settings), status=2).err


def test_a_vector_env_that_fails_is_made_anew_if_asked(train, cli, tmp_path):
    failing = RECALL, "env.kwargs.fault=raises", "train.envs_per_worker=4"
    assert "the simulator broke" in train(*failing, out=tmp_path / "stops", status=2).err
    train(*failing, "env.on_error=restart", out=(run := tmp_path / "goes on"))
    assert sum(row["env_restarts"] for row in metrics(run)) >= 2
    assert all(3 <= row["length_mean"] <= 6 for row in metrics(run))


def test_a_missing_mode_gets_a_notice(cli, monkeypatch):
    monkeypatch.setattr("masked_rnn.commands.check._STEPS", 100)
    assert "names no autoreset mode" in cli("check", *sets(RECALL, "env.kwargs.fault=no mode")).err


def test_evaluate_makes_a_failed_vector_env_anew_but_not_for_ever(tmp_path):
    class Failing(Recall):
        is_closed = False

        def step(self, actions):
            assert not self.is_closed
            if self.num_envs > 3 and next(failures):
                raise RuntimeError("the simulator broke")
            return super().step(actions)

        def close(self):
            self.is_closed = True

    store_policy(tmp_path, f"{VECTORS}:Recall", more={"env.on_error": "restart"})
    failures = (step == 9 for step in itertools.count())
    figures = masked_rnn.evaluate(tmp_path, env=Failing, episodes=96)
    assert (figures["episodes"], figures["env_restarts"]) == (96, 1)
    failures = itertools.repeat(True)
    with pytest.raises(masked_rnn.UserError, match="has failed 10 times"):
        masked_rnn.evaluate(tmp_path, env=Failing)


def test_a_row_gets_its_share_of_info_and_all_that_has_no_rows():
    vector, info = VectorAPI(Recall(3)), {"a": np.arange(3), "_a": np.arange(3) > 0, "b": 7}
    info |= {"each": (4, 5, 6), "shared": [8, 9], "nest": {"axes": (np.eye(3), [1, 2, 3])}}
    expected = {"b": 7, "each": 4, "shared": [8, 9], "nest": {"axes": ([1, 0, 0], 1)}}
    np.testing.assert_equal(vector.info_of(info, 0), expected)
    assert vector.info_of(info, 2)["a"] == 2


def test_with_overlap_a_fault_in_the_last_batch_is_reported(train):
    """The env fails at its 20th step, which falls into the second batch."""
    own = RECALL, "env.kwargs.fault=raises", "train.envs_per_worker=8", "train.workers=1"
    assert "the simulator broke" in train(*own, "train.overlap=true", steps=1, status=2).err


def test_other_runners_get_copies_with_one_row_or_a_reason(train, tmp_path):
    output = train(RECALL, "train.runner=stock", out=tmp_path / "copies")
    assert "with one row each" in output.err and metrics(tmp_path / "copies")[-1]["episodes"]
    refusal = train(
        f"env.id={VECTORS}:five_copies", "train.runner=stock", status=2, out=tmp_path / "no"
    )
    assert "a parameter num_envs" in refusal.err


def test_wrap_env_and_callbacks_get_the_vector_env(build, monkeypatch):
    monkeypatch.setattr(custom, "wrap_env", lambda env, _: TransformReward(env, lambda r: 10 * r))
    algorithm = build(COPIES, "env.kwargs.of=Levels")
    envs = algorithm.env_runner.env.unwrapped
    envs.call("set_task", 2)
    assert algorithm.train()["summary"]["return_mean"] == 20
    envs.set_attr("level", 3)
    assert envs.get_attr("level") == ([3, 3, 3],)


@pytest.mark.parametrize(
    ("name", "kwargs", "found"),
    [
        ("Recall", {"source": "info", "key": "legal_moves"}, ("info", "legal_moves")),
        ("six_recalls", {"source": "method", "mode": "Disabled"}, ("method", "action_mask")),
        ("five_copies", {"key": "valid_actions"}, ("observation", "valid_actions")),
        ("async_taxis", {}, ("info", "action_mask")),
    ],
)
def test_scaffold_new_finds_the_mask(monkeypatch, name, kwargs, found):
    monkeypatch.setattr("scaffold.inspection._STEPS", 320)
    env = inspect_env(f"{VECTORS}:{name}", {}, {"env.kwargs": kwargs}).as_settings().env
    assert (env.mask, env.mask_key) == found


@pytest.mark.long
@pytest.mark.parametrize("name", ["cart_poles", "pool"])
def test_cart_pole_is_learned(cli, tmp_path, name):
    if name == "pool":
        pytest.importorskip("envpool")
    own = sets(
        f"env.id={VECTORS}:{name}",
        "env.mask=none",
        "env.check_bounds=false",
        "eval.every_steps=50k",
    )
    cli("train", "--out", tmp_path, "--steps=150k", *own)
    played = [
        json.loads(cli("evaluate", tmp_path, "--json", "--baseline=random", f"--seed={n}").out)
        for n in (0, 0, 1)
    ]
    print(f"RESULT {played[0]['return_mean']} in {metrics(tmp_path)[-1]['seconds']:.0f} s")
    assert played[0]["return_mean"] > 475 and played[0] == played[1] != played[2]
