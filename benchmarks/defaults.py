"""How well the defaults learn: each task goes through `scaffold new --env`, with nothing set."""

import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from scaffold.template import ROOT

_RUNS = ROOT / "build" / "defaults"
_SOURCES = ("masked_rnn", "scaffold", "templates")


class Task(NamedTuple):
    env: str
    steps: int
    threshold: float


def _popgym(name: str, steps: int, threshold: float) -> dict[str, Task]:
    return {name: Task(f"popgym-{name}-v0", steps, threshold)}


TASKS = {
    "LateReward": Task("benchmarks/late_reward.py:LateReward", 150_000, 95),
    "Taxi": Task("Taxi-v3", 150_000, 7),
    **_popgym("RepeatPreviousMedium", 150_000, 0.95),
    **_popgym("PositionOnlyCartPoleEasy", 300_000, 0.95),
    **_popgym("RepeatPreviousHard", 300_000, 0.95),
    **_popgym("RepeatFirstMedium", 600_000, 0.95),
    **_popgym("CountRecallEasy", 600_000, 0.5),
    **_popgym("AutoencodeEasy", 1_000_000, -0.2),
    **_popgym("PositionOnlyPendulumEasy", 400_000, 0.8),
    "radio taxi": Task("gallery/radio_taxi/env.py:make_env", 400_000, 7),
    "MiniGrid": Task("gallery/minigrid/env.py:make_env", 320_000, 0.95),
    "dispatching": Task("gallery/dispatching/dispatch.py:DispatchEnv", 500_000, -10.9),
    "trading": Task("gallery/trading/env.py:Market", 400_000, 13.1),
}
SUITES = {"defaults": list(TASKS), "defaults_short": list(TASKS)[:3]}


def print_suite(suite: str, seeds: int, options: Sequence[str]) -> None:
    """`options` go to `scaffold new`. A run that has finished on this very code is not repeated."""
    names = SUITES[suite]
    jobs = [(TASKS[name], seed) for seed in range(seeds) for name in names]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda job: result_of(job[0], job[1], options), jobs))
    print(f"\n| {suite} | steps | final return | threshold | CPU seconds to it |")
    print("| --- " * 5 + "|")
    for place, name in enumerate(names):
        task, own = TASKS[name], results[place :: len(names)]
        returns = ", ".join(f"{result['return']:.3g}" for result in own)
        seconds = ", ".join(f"{r['seconds']:.0f}" if r["seconds"] else "never" for r in own)
        print(f"| {name} | {task.steps:,} | {returns} | {task.threshold} | {seconds} |")


def summarise(rows: Sequence[Mapping[str, Any]], threshold: float, cpu: float) -> dict[str, Any]:
    """Each row of metrics gets its share of the run's `cpu` seconds, by the clock."""
    settled = rows[len(rows) // 20 :]  # at first only the luckiest episodes have ended
    passed = (r for r in settled if (mean := r["return_mean"]) is not None and mean >= threshold)
    seconds = next((cpu * row["seconds"] / rows[-1]["seconds"] for row in passed), None)
    return {"return": rows[-1]["return_mean"], "seconds": seconds}


def result_of(task: Task, seed: int, options: Sequence[str] = ()) -> dict[str, Any]:
    inputs = json.dumps([task, seed, options, _digest_of_code()])
    key = hashlib.sha256(inputs.encode()).hexdigest()[:16]
    project, kept = _RUNS / key, _RUNS / key / "result.json"
    if not kept.exists():
        shutil.rmtree(project, ignore_errors=True)
        new = ["new", project, "--data=project_name=agent", "--env", task.env, *options]
        _run(ROOT, project, "scaffold", *new)
        train = ["train", "--out=run", f"--steps={task.steps}", f"--seed={seed}"]
        cpu = _run(project, project, "agent", *train)
        rows = list(map(json.loads, (project / "run/metrics.jsonl").read_text().splitlines()))
        kept.write_text(json.dumps(summarise(rows, task.threshold, cpu)))
    print(f"{task.env}, seed {seed}: {kept.read_text()}", file=sys.stderr, flush=True)
    return dict(json.loads(kept.read_text()))


def _run(folder: Path, project: Path, *arguments: Any) -> float:
    """Gives its CPU seconds."""
    path = os.pathsep.join(map(str, [project / "src", ROOT]))
    variables = {**os.environ, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", *map(str, arguments)]
    pipes: Any = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    with subprocess.Popen(command, cwd=folder, env=variables, text=True, **pipes) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command[2:])} failed:\n{output[-4000:]}")
    return usage.ru_utime + usage.ru_stime


@functools.cache
def _digest_of_code() -> str:
    files = (file for name in _SOURCES for file in sorted((ROOT / name).rglob("*")))
    envs = (ROOT / task.env.partition(":")[0] for task in TASKS.values())
    sources = (f for f in (*files, *envs) if f.suffix in (".py", ".jinja") and f.is_file())
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()
