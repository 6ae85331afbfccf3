"""One measurement, in a process of its own and inside a generated project. It prints JSON."""

import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from gallery.dispatching.dispatch import DispatchEnv

from . import race, setting, trainers
from .cheap_env import CheapEnv

_MEGABYTE = 2**20
_VECTORS = setting.TASKS["vectors"]


def speed(trainer: str, task: str, *overrides: str, seconds: float = 8.0) -> dict[str, float]:
    iterate = getattr(trainers, trainer)(setting.TASKS[task], os.environ["DEVICE"], *overrides)
    iterate()  # warms up
    began, steps = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        steps += iterate()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {"steps/s": steps / elapsed, "peak MB": peak / _MEGABYTE, "Ray's MB": _children_memory()}


def soak() -> dict[str, float]:
    iterate, steps, memory = trainers.generated(_VECTORS, "cpu"), 0, {}
    for mark in (100_000, 500_000, 1_000_000):
        while steps < mark:
            steps += iterate()
        memory[f"MB at {mark:,}"] = psutil.Process().memory_info().rss / _MEGABYTE
    return memory


def acting(core: str) -> dict[str, float]:
    import torch

    agent, network = _untrained(core)
    observation, _ = CheapEnv(masked=True).reset(seed=0)
    step = {array.name: torch.ones(1, 1, *array.shape) for array in network.spec.arrays}
    inputs = step, torch.zeros(1, network.state_size)

    act, bare = [], []
    for _ in range(20):
        act.append(_microseconds(lambda: agent.act(observation)))
        with torch.inference_mode():
            bare.append(_microseconds(lambda: network(*inputs)))
    ratio = float(np.median(np.divide(act, bare)))
    return {"act µs": statistics.median(act), "network µs": statistics.median(bare), "ratio": ratio}


def serving(core: str) -> dict[str, float]:
    """One tick of 1,000 episodes."""
    agent, env = _untrained(core)[0], CheapEnv(masked=True)
    observations = [env.reset(seed=seed)[0] for seed in range(1000)]
    states = [agent.step(obs, agent.initial_state()).state for obs in observations]
    loop, many = [], []
    for _ in range(10):
        loop.append(_microseconds(lambda: list(map(agent.step, observations, states)), 1) / 1000)
        many.append(_microseconds(lambda: agent.step_many(observations, states), 10) / 1000)
    ratio = float(np.median(np.divide(loop, many)))
    return {
        "step ms": statistics.median(loop),
        "step_many ms": statistics.median(many),
        "ratio": ratio,
    }


def picking(rows: str, *overrides: str) -> dict[str, float]:
    """One step of 32 episodes that each pick from that many rows."""
    picks = 'env.set_keys=["jobs"]', "env.pick_from=jobs"
    agent = _untrained("lstm", *setting.JOBS, "env.kwargs={}", *picks, *overrides)[0]
    env = DispatchEnv(slots=int(rows))
    observations = [env.reset(seed=seed)[0] for seed in range(32)]
    states = [agent.initial_state()] * 32
    times = [_microseconds(lambda: agent.step_many(observations, states), 3) for _ in range(7)]
    return {"step_many ms": statistics.median(times) / 1000}


def held_out(*overrides: str) -> dict[str, float]:
    """What `[eval]` adds to a run with the default settings, timed within that run."""
    spent, kind = [], _runtime("judging.held_out").HeldOut
    judge = kind.judge

    def timed(*arguments: Any) -> Any:
        began = time.perf_counter()
        figures = judge(*arguments)
        spent.append(time.perf_counter() - began)
        return figures

    kind.judge = timed
    settings = [f"--set={setting}" for setting in ("eval.every_steps=50k", *overrides)]
    total = _microseconds(
        lambda: trainers.of_project("__main__").main(["train", "--steps=200k", *settings]), calls=1
    )
    rest = total / 1e6 - sum(spent)
    return {"evaluation s": sum(spent), "all else s": rest, "added %": 100 * sum(spent) / rest}


def start_up(*overrides: str) -> dict[str, float]:
    """From the launch of `train` to the start of its first iteration."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--steps=1", f"--out={folder}", *(f"--set={x}" for x in overrides)]
        began, metrics = time.time(), Path(folder, "metrics.jsonl")
        subprocess.run([sys.executable, "-m", trainers.PACKAGE, "train", *options], check=True)
        row = json.loads(metrics.read_text())
        ended = metrics.stat().st_mtime
    return {"seconds": ended - began - row["steps"] / row["steps_per_second"]}


def taxi(trainer: str, *options: str) -> dict[str, float]:
    return race.run(trainer, int(os.environ["ROUND"]), *options)


def _untrained(core: str, *overrides: str) -> tuple[Any, Any]:
    """An agent, and a network like its own."""
    changes = [*trainers.settings_for(_VECTORS), f"model.core={core}", *overrides]
    settings = trainers.of_project("config").load_settings(overrides=changes)
    project, survey = settings.project, _runtime("survey").survey_env(settings)
    project.framework.use_threads(1)
    network = project.network(survey.layout.network_spec(settings))
    weights = project.framework.get_weights(network)
    policy = _runtime("storage.policy").StoredPolicy(
        settings, survey.layout, weights, survey.statistics
    )
    return _runtime("agent").Agent(policy), network


def _runtime(name: str) -> Any:
    """Imported only now, so that it is timed, or takes no memory from another trainer."""
    return importlib.import_module(f"masked_rnn.{name}")


def _microseconds(work: Callable[[], Any], calls: int = 100) -> float:
    began = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - began) / calls * 1e6


def _children_memory() -> float:
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += child.memory_full_info().uss
    return total / _MEGABYTE


if __name__ == "__main__":
    print("RESULT", json.dumps(globals()[sys.argv[1]](*sys.argv[2:])), flush=True)
