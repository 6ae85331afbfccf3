"""`pickles.py write CASES` in a project of fcf7098, and `pickles.py read CASES` after its update.

CASES is JSON: the name of each checkpoint, and its settings.
"""

import importlib
import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from my_agent import Agent
from my_agent.__main__ import main
from my_agent.config import build_config
from my_agent.env import make_env

RUN, STATE = "runs/a", Path("runs/state.pkl")


def decide(state=None):
    observation = make_env().reset(seed=0)[0]
    agent = Agent.load(RUN)
    return agent.step(observation.get("player_0", observation), state or agent.initial_state())


def write(cases):
    from my_agent.rllib.cluster import start_private_ray

    start_private_ray()
    small = [f"--set={setting}" for setting in cases["ppo"]]
    assert main(["train", "--out", RUN, "--steps", "1", *small]) == 0
    state = decide().state
    STATE.write_bytes(pickle.dumps((state, decide(state).logits)))
    for name, settings in cases.items():
        algorithm = build_config(overrides=settings).build_algo()
        algorithm.train()
        algorithm.save(str(Path("runs", name).resolve()))
        counts = {"steps": algorithm.steps, "returns": algorithm.statistics.returns.count}
        np.savez(f"runs/{name}.npz", **counts, **algorithm.snapshot(0).weights)
        algorithm.stop()


def assert_same_weights(algorithm, name):
    stored, weights = np.load(f"runs/{name}.npz"), algorithm.snapshot(0).weights
    assert {*weights, "steps", "returns"} == set(stored), name
    assert algorithm.steps == stored["steps"] > 0, name
    assert algorithm.statistics.returns.count == stored["returns"], name
    # An asynchronous learner may have made an update between the two saves.
    if algorithm.config.env_config["masked_rnn"].settings.train.algorithm == "ppo":
        for key, array in weights.items():
            np.testing.assert_array_equal(array, stored[key], err_msg=f"{name}: {key}")


def assert_restores_and_trains(algorithm, name):
    algorithm.restore(str(Path("runs", name).resolve()))
    assert_same_weights(algorithm, name)
    steps = algorithm.steps
    assert algorithm.train()["summary"]["steps"] > steps, name
    assert algorithm.env_runner_group.num_healthy_remote_workers() == (name == "worker")


def assert_no_forwarding():
    with pytest.raises(ModuleNotFoundError):
        import my_agent.network.spec  # noqa: F401
    with pytest.raises(ModuleNotFoundError):
        from my_agent.wrapping.layout import Layout  # noqa: F401
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("my_agent.settings.schema")


def read(cases):
    # After the project, which chooses Keras 2 before RLlib imports TensorFlow.
    from ray.rllib.algorithms.algorithm import Algorithm
    from ray.rllib.core.rl_module import RLModule
    from ray.rllib.policy.policy import Policy

    from masked_rnn import start_private_ray

    assert_no_forwarding()
    state, logits = pickle.loads(STATE.read_bytes())
    np.testing.assert_allclose(decide(state).logits, logits, atol=1e-5)
    assert not np.allclose(decide().logits, logits, atol=1e-7, rtol=0), "the state must matter"

    start_private_ray()
    assert main(["export", RUN, "--out", "policy.onnx"]) == 0
    shutil.copytree(RUN, "runs/resumed")  # the first stays a checkpoint's opponent
    assert main(["train", "--out", "runs/resumed", "--resume", "--steps", "300"]) == 0
    for name in cases:
        print(name, file=sys.stderr)
        algorithm = Algorithm.from_checkpoint(str(Path("runs", name).resolve()))
        assert_same_weights(algorithm, name)
        assert_restores_and_trains(algorithm, name)
        if name == "custom":
            assert algorithm.config.env_config["masked_rnn"].settings.custom.width == 8
            algorithm.save(again := str(Path("runs/again").resolve()))
            Algorithm.from_checkpoint(again).stop()
        algorithm.stop()

    folder = Path("runs/ppo").resolve()
    algorithm = build_config(overrides=cases["ppo"]).build_algo()
    assert_restores_and_trains(algorithm, "ppo")
    algorithm.stop()
    modules = [RLModule.from_checkpoint(x) for x in folder.glob("learner_group/*/rl_module/*/")]
    assert modules or Policy.from_checkpoint(str(folder))


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]](json.loads(sys.argv[2]))
