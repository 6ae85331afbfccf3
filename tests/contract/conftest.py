"""The runtime's contract, tested in this process. ../test_contract.py runs the other back ends."""

import functools
import inspect
import os
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

import masked_rnn
from masked_rnn.environ import environ
from masked_rnn.testing.examples import scrambled

from helpers import BACK_ENDS, ENVS, ROOT, SMALL, generate, replace_in, sets
from policies import BACK_END, IS_OLD_STACK, PROJECT, STUB

_NEW_STACK = [
    "batched",
    "dqn",
    "games",
    "graphs",
    "learners",
    "seats",
    "solving",
    "tables",
    "vector_envs",
]
_NO_ADAPTER = [
    "compare",
    "datasets",
    "foreign_runs",
    "functions",
    "instances",
    "judging",
    "process",
    "tune",
]
collect_ignore = [f"test_{name}.py" for name in _NEW_STACK + _NO_ADAPTER if IS_OLD_STACK]


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    with PROJECT.without_other_frameworks():
        return (yield)


def pytest_itemcollected(item):
    if "private_ray" in item.fixturenames:
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def folder_for(tmp_path_factory):
    """For a generated config.toml and stub env. The network is the runtime's copy."""

    @functools.cache
    def folder(players):
        made = generate(tmp_path_factory.mktemp(players), players=players, **BACK_ENDS[BACK_END])
        (made / "src/my_agent/env.py").rename(made / "stub.py")
        replace_in(made / "config.toml", "my_agent.env:make_env", STUB)
        return made

    return folder


@pytest.fixture(autouse=True)
def in_a_project(folder_for, monkeypatch, request):
    monkeypatch.chdir(folder_for(getattr(request.module, "PLAYERS", "single")))
    with PROJECT.without_other_frameworks():
        yield


@pytest.fixture(scope="session")
def private_ray():
    import ray

    ray.shutdown()  # the workers of another test's Ray could not import the envs
    path = os.pathsep.join(map(str, [ROOT, ROOT / "tests"]))
    with environ(PYTHONPATH=path), PROJECT.without_other_frameworks():
        masked_rnn.start_private_ray()
    yield
    ray.shutdown()


@pytest.fixture
def shortcuts(monkeypatch, request, tmp_path_factory):
    """These two cost more than the training in most tests."""
    # Each of RLlib's connectors reads the source of the whole stack, only to find its caller.
    callers = SimpleNamespace(
        stack=lambda: {1: SimpleNamespace(frame=sys._getframe(2))},
        getargvalues=inspect.getargvalues,
    )
    monkeypatch.setattr("ray.rllib.connectors.connector_v2.inspect", callers)
    if not request.node.get_closest_marker("pictures"):  # the others plot, but do not render
        monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path_factory.getbasetemp()))
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture
def built(private_ray, shortcuts):
    algorithms = []

    def built(config):
        algorithms.append(config.build_algo())
        return algorithms[-1]

    yield built
    for algorithm in algorithms:
        algorithm.stop()


@pytest.fixture
def build(built):
    """Builds a small algorithm on `envs.Toy`, with scrambled weights."""

    def build(*overrides, change=None):
        settings = [f"env.id={ENVS}:Toy", *SMALL, *overrides]
        config = masked_rnn.build_config(PROJECT, overrides=settings)
        if change:
            change(config)
        algorithm = built(config)
        fresh = algorithm.snapshot(0)
        algorithm.resume(replace(fresh, weights=scrambled(fresh.weights)))
        return algorithm

    return build


@pytest.fixture
def cli(private_ray, shortcuts, capfd):
    """Runs a command in this process, and gives its standard output and error."""

    def cli(*arguments, status=0):
        capfd.readouterr()
        result = masked_rnn.run_command("my_agent", lambda: PROJECT, list(map(str, arguments)))
        output = capfd.readouterr()
        assert result == status, output.err
        assert "Traceback" not in output.err
        return output

    return cli


@pytest.fixture
def train(cli, tmp_path):
    """Trains a little on `envs.Toy` into `tmp_path`."""

    def train(*overrides, steps=200, out=tmp_path, more=(), status=0):
        settings = sets(f"env.id={ENVS}:Toy", *SMALL, *overrides)
        return cli("train", "--out", out, "--steps", steps, *settings, *more, status=status)

    return train
