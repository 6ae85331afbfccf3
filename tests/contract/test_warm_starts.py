"""`train --init-from`, and `imitate`."""

import json

import numpy as np
import pytest

from helpers import ENVS, metrics, sets
from policies import (
    BACK_END,
    Agent,
    load_policy,
    store_policy,
)

needs_torch = pytest.mark.skipif(BACK_END == "tensorflow", reason="it has no imitate")


def test_init_from_begins_a_new_run_with_those_weights_and_statistics(cli, train, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    train("model.core=gru", out=first, steps=400)
    files = {file: file.read_bytes() for file in first.rglob("*") if file.is_file()}
    train("train.lr=1e-9", out=second, steps=1, more=["--init-from", first])
    source, begun = load_policy(first), load_policy(second)
    assert begun.settings.model.core == "gru" and metrics(second)[-1]["steps"] < 200
    for name, weight in source.weights.items():
        np.testing.assert_allclose(begun.weights[name], weight, atol=1e-6)
    for name, moments in source.statistics.observations.items():
        assert begun.statistics.observations[name].count > moments.count
    assert files == {file: file.read_bytes() for file in files}
    assert "init_from" in cli("compare", first, second).out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (sets("model.core_size=8"), "model.core_size cannot change"),
        (sets("env.kwargs.actions=multi"), "spaces have changed"),
        (["--resume"], "Drop either"),
        (["--init-from", "nowhere"], "no policy in nowhere"),
    ],
)
def test_a_start_that_does_not_fit_is_refused_and_writes_nothing(train, tmp_path, options, words):
    store_policy(tmp_path)
    more = ["--init-from", tmp_path, *options]
    assert words in train(out=tmp_path / "new", more=more, status=2).err
    assert not (tmp_path / "new").exists()


@pytest.fixture
def imitate(cli, tmp_path):
    def imitate(teacher, *settings, steps=1500, status=0):
        options = ["--teacher", teacher, "--steps", steps, "--out", tmp_path / "clone"]
        return cli("imitate", *options, *sets("train.minibatch_size=128", *settings), status=status)

    return imitate


class Remembers:
    """Always plays the episode's first bit."""

    def __call__(self, obs, info):
        return vars(self).setdefault("first", int(obs[0]))


@needs_torch
def test_a_clone_has_the_teachers_memory(imitate, tmp_path):
    imitate(f"{__name__}:Remembers", "env.id=habits:Echo", "model.max_seq_len=3")
    agent = Agent.load(tmp_path / "clone")
    for bits in ([0, 1, 1, 1, 1], [1, 0, 0, 0, 0]):
        agent.reset()
        assert [agent.act([bit], mask=[1, 1, bit]) for bit in bits] == [bits[0]] * 5


@needs_torch
def test_cloning_carries_the_state_from_one_sequence_to_the_next(tmp_path):
    from masked_rnn.imitation.cloning import _unroll

    network = store_policy(tmp_path, "habits:Echo")._network
    rng = np.random.default_rng(0)
    observation = {a.name: rng.random((20, *a.shape), np.float32) for a in network.spec.arrays}

    def logits(longest):
        found = np.zeros((20, 3))
        for output, steps in _unroll(network, observation, [range(7), range(7, 20)], longest, 5):
            found[steps] = output.logits[0].detach().numpy()
        return found

    np.testing.assert_allclose(logits(3), logits(20), atol=1e-5)


@needs_torch
def test_a_clone_is_played_and_trained_on_and_its_value_fits(imitate, cli, train, tmp_path):
    imitate("habits:echo_rule", "env.id=habits:Echo")
    assert json.loads(cli("evaluate", tmp_path / "clone", "--json").out)["return_mean"] == 500
    more = ["--init-from", tmp_path / "clone"]
    train("env.id=habits:Echo", "train.lr=1e-9", out=tmp_path / "on", steps=1, more=more)
    (row,) = metrics(tmp_path / "on")
    assert row["return_mean"] > 480 and row["explained_variance"] > 0.8
    assert row["value_loss"] < 0.05  # so it is in the scale that training uses
    for more in ([], ["--resume"]):
        assert "holds a clone" in cli("train", "--out", tmp_path / "clone", *more, status=2).err


@needs_torch
def test_clone_and_teacher_are_judged_on_the_same_instances(imitate, tmp_path):
    imitate(
        "habits:echo_rule", "env.id=habits:Reports", 'env.info_keys=[["costs", "fuel"]]', steps=50
    )
    (row,) = metrics(tmp_path / "clone")
    assert row["info/costs/fuel"] == row["teacher/info/costs/fuel"] != 0


def coin(obs, info):
    return np.random.randint(2)


@needs_torch
def test_agreement_is_held_out_even_within_one_episode(imitate, tmp_path):
    env = "env.id=habits:Echo", "env.kwargs.length=300", "eval.episodes=1", "train.lr=0.02"
    imitate(f"{__name__}:coin", *env, "model.prev_action=true", steps=300)
    agreement = metrics(tmp_path / "clone")[-1]["agreement"]
    assert agreement < 0.8 and round(30 * agreement, 4).is_integer()


def last_legal(obs, info):
    axes = np.split(obs["action_mask"], [3, 5])
    return np.array([np.flatnonzero(axis)[-1] for axis in axes]) + [1, 0, -1]


def fixed_point(obs, info):
    return [[2.0, 10.25], [1.0, -0.5]]


@needs_torch
@pytest.mark.parametrize(("actions", "teacher"), [("multi", last_legal), ("box", fixed_point)])
def test_other_action_spaces_are_cloned(imitate, tmp_path, actions, teacher):
    imitate(f"{__name__}:{teacher.__name__}", f"env.id={ENVS}:Toy", f"env.kwargs.actions={actions}")
    assert metrics(tmp_path / "clone")[-1]["agreement"] > 0.9


def third(obs, info):
    return 2


@needs_torch
def test_a_teachers_illegal_action_is_a_named_fault(imitate, tmp_path):
    error = imitate(f"{__name__}:third", "env.id=habits:Echo", status=2).err
    assert "third chose the illegal action 2 at step" in error
    assert "Lower --steps" in imitate("habits:echo_rule", steps=10**9, status=2).err
    assert not (tmp_path / "clone").exists()


@pytest.mark.skipif(BACK_END != "tensorflow", reason="torch has it")
@pytest.mark.tensorflow
def test_tensorflow_names_the_way_to_imitate(imitate):
    assert "framework=torch" in imitate("habits:echo_rule", status=2).err


def test_a_warm_start_takes_the_size_of_the_new_rewards(train, tmp_path):
    for name, scale, more in [
        ("old", 1, ()),
        ("new", 1e-3, ()),
        ("warm", 1e-3, ("--init-from", tmp_path / "old")),
    ]:
        train("env.id=habits:Scaled", f"env.kwargs.scale={scale}", out=tmp_path / name, more=more)
    new, warm = (load_policy(tmp_path / name).statistics.returns for name in ("new", "warm"))
    assert warm.mean == pytest.approx(new.mean, rel=0.5)


@pytest.mark.parametrize("lengths", [[998, 2], [1000], [500, 1, 499], [10] * 100, [1] * 1000])
def test_a_clone_is_judged_on_enough_steps_that_it_was_not_taught(lengths):
    from masked_rnn.imitation.cloning import _split

    ends = np.cumsum(lengths)
    taught, held_out = (
        np.concatenate(part) for part in _split(list(map(range, ends - lengths, ends)))
    )
    assert len(held_out) >= 50 and sorted([*taught, *held_out]) == list(range(1000))


@needs_torch
def test_a_policy_that_does_worse_than_chance_gets_new_heads(imitate, train, tmp_path):
    imitate("habits:echo_rule", "env.id=habits:Echo")
    against = "env.id=habits:Scaled", "env.kwargs.scale=-1", "train.lr=0"
    more = ["--init-from", tmp_path / "clone"]
    assert "worse than random" in train(*against, out=tmp_path / "on", steps=1, more=more).err
    source, begun = (load_policy(tmp_path / name).weights for name in ("clone", "on"))
    changed = {name.split(".")[0] for name in source if (source[name] != begun[name]).any()}
    assert changed == {"policy", "value"} and metrics(tmp_path / "on")[0]["entropy"] > 0.6
