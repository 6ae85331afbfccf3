"""`train --init-from`, and `imitate`."""

import json
import os

import numpy as np
import pytest

from my_agent import Agent
from my_agent.storage.policy import StoredPolicy

from helpers import ENVS, metrics, sets
from policies import store_policy

needs_torch = pytest.mark.skipif(os.environ["BACK_END"] == "tensorflow", reason="it has no imitate")


def test_init_from_begins_a_new_run_with_those_weights_and_statistics(cli, train, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    train("model.core=gru", out=first, steps=400)
    files = {file: file.read_bytes() for file in first.rglob("*") if file.is_file()}
    train("train.lr=1e-9", out=second, steps=1, more=["--init-from", first])
    source, begun = StoredPolicy.load(first), StoredPolicy.load(second)
    assert begun.settings.model.core == "gru" and metrics(second)[-1]["steps"] < 200
    for name, weight in source.weights.items():
        np.testing.assert_allclose(begun.weights[name], weight, atol=1e-6)
    assert begun.statistics.returns.count > source.statistics.returns.count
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
def test_a_clone_has_the_teachers_memory_beyond_one_sequence(imitate, tmp_path):
    imitate(f"{__name__}:Remembers", "env.id=habits:Echo", "model.max_seq_len=3")
    agent = Agent.load(tmp_path / "clone")
    for bits in ([0, 1, 1, 1, 1], [1, 0, 0, 0, 0]):
        agent.reset()
        assert [agent.act([bit], mask=[1, 1, bit]) for bit in bits] == [bits[0]] * 5


@needs_torch
def test_a_clone_is_played_and_trained_on_and_its_value_fits(imitate, cli, train, tmp_path):
    imitate("habits:echo_rule", "env.id=habits:Echo")
    assert json.loads(cli("evaluate", tmp_path / "clone", "--json").out)["return_mean"] == 500
    more = ["--init-from", tmp_path / "clone"]
    train("env.id=habits:Echo", "train.lr=1e-9", out=tmp_path / "on", steps=1, more=more)
    (row,) = metrics(tmp_path / "on")
    assert row["return_mean"] > 480 and row["explained_variance"] > 0.8
    assert row["value_loss"] < 0.05  # so it is in the scale that training uses
    assert "--init-from" in cli("train", "--out", tmp_path / "clone", "--resume", status=2).err


def last_legal(obs, info):
    axes = np.split(obs["action_mask"], [3, 5])
    return np.array([np.flatnonzero(axis)[-1] for axis in axes]) + [1, 0, -1]


def fixed_point(obs, info):
    return [[2.0, 10.25], [1.0, -0.5]]


@needs_torch
@pytest.mark.parametrize(("actions", "teacher"), [("multi", last_legal), ("box", fixed_point)])
def test_other_action_spaces_are_cloned(imitate, tmp_path, actions, teacher):
    env = f"env.id={ENVS}:Toy", f"env.kwargs.actions={actions}"
    imitate(f"{__name__}:{teacher.__name__}", *env, steps=3000)
    assert metrics(tmp_path / "clone")[-1]["agreement"] > 0.9


def third(obs, info):
    return 2


@needs_torch
def test_a_teachers_illegal_action_is_a_named_fault(imitate, tmp_path):
    error = imitate(f"{__name__}:third", "env.id=habits:Echo", status=2).err
    assert "third chose the illegal action 2 at step" in error
    assert "Lower --steps" in imitate("habits:echo_rule", steps=10**9, status=2).err
    assert not (tmp_path / "clone").exists()


@pytest.mark.skipif(os.environ["BACK_END"] != "tensorflow", reason="torch has it")
def test_tensorflow_names_the_way_to_imitate(imitate):
    assert "framework=torch" in imitate("habits:echo_rule", status=2).err
