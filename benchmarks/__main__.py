"""`python -m benchmarks [SUITE ...]`: measure the rows of a suite in turn, and print a table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from masked_rnn.environ import huge_pages
from scaffold.template import ROOT, render

from . import defaults
from .setting import JOBS
from .trainers import PACKAGE

BACK_ENDS = {"new": {}, "old": {"api_stack": "old"}, "tensorflow": {"framework": "tensorflow"}}
CORES = ("lstm", "gru", "ffm", "hybrid", "attention")
CHEAP = "benchmarks.cheap_env"
GAME = f"env.id={CHEAP}:CheapGame"
SLOW = f"env.id={CHEAP}:SlowEnv"
CART_POLE = "env.kwargs={} env.mask=none env.check_bounds=false"
OURS = "speed generated vectors"
FRAMES = "new speed generated images"
TEN_TIMES = "train.envs_per_worker=320 train.batch_size=40960"
PEERS = {
    "RLlib, `use_lstm`, no mask (stock)": "stock_rllib",
    "sb3-contrib RecurrentPPO, no mask": "recurrent_ppo",
    "generated project": "generated",
    "bare masked torch loop": "bare_loop",
}
# A row is a back end, a function of measure.py, and its arguments.
SUITES = {
    **{
        suite: {title: f"new speed {trainer} {task}" for title, trainer in PEERS.items()}
        for suite, task in {"main": "vectors", "images": "images", "actions": "actions"}.items()
    },
    "games": {
        "one player": f"new {OURS}",
        "two players, self-play": f"games {OURS} {GAME}",
        "two players, pool": f"games {OURS} {GAME} players.opponents=pool",
        "self-play in 320 games, batch 40,960": f"games {OURS} {GAME} {TEN_TIMES}",
    },
    "attention": {
        "attention, stock runner": f"new {OURS} model.core=attention train.runner=stock",
        "attention, batched": f"new {OURS} model.core=attention",
    },
    "others": {
        "torch, new stack, PPO, stock runner": f"new {OURS} train.runner=stock",
        **{
            f"{title}, {algorithm.upper()}": f"{back_end} {OURS} train.algorithm={algorithm}"
            for back_end, title in zip(
                BACK_ENDS, ["torch, new stack", "torch, old stack", "TensorFlow"], strict=True
            )
            for algorithm in ("ppo", "appo", "impala")
            if (back_end, algorithm) != ("new", "ppo")
        },
    },
    "scaling": {
        "the setting above": f"new {OURS}",
        "320 envs": f"new {OURS} train.envs_per_worker=320",
        "320 envs, batch 40,960": f"new {OURS} {TEN_TIMES}",
        "sequences of 320": f"new {OURS} model.max_seq_len=320",
        "80 actions": f"new {OURS} env.kwargs.actions=80",
    },
    "frames": {
        "the setting above": FRAMES,
        "uneven episodes": f"{FRAMES} env.id={CHEAP}:UnevenEnv",
        "batch 20,480": f"{FRAMES} train.batch_size=20480",
    },
    "wide": {
        f"{actions:,} actions": f"new speed generated actions env.kwargs.actions={actions}"
        for actions in (10_000, 100_000)
    },
    "slow": {
        f"{workers} workers": f"new {OURS} {SLOW} train.workers={workers} train.batch_size=1024"
        for workers in range(3)
    },
    "overlap": {
        f"{workers} workers{', overlap' * overlap}": f"new {OURS} {SLOW} env.kwargs.seconds=5e-5 "
        f"train.workers={workers} train.overlap={str(overlap).lower()}"
        for workers, overlap in [(0, False), (1, False), (1, True), (2, False)]
    },
    "vector": {
        "copies of CartPole": f"new {OURS} {CART_POLE} env.id=CartPole-v1",
        "Gymnasium's numpy CartPole": f"new {OURS} {CART_POLE} env.id={CHEAP}:cart_poles",
    },
    "taxi": {
        "generated project, defaults": "new taxi generated hybrid",
        "generated project, no core": "new taxi generated none",
        "RLlib's masking example, set like ours": "new taxi rllib_example",
        "sb3-contrib MaskablePPO, set like ours": "new taxi maskable_ppo",
    },
    "cores": {core: f"new {OURS} model.core={core}" for core in CORES},
    "soak": {"generated project": "new soak"},
    "acting": {core: f"new acting {core}" for core in (*CORES, "none")},
    "serving": {core: f"new serving {core}" for core in (*CORES, "none")},
    "rows": {
        f"{rows} rows, set_attention {blocks}": f"new picking {rows} model.set_attention={blocks}"
        for blocks in (0, 1)
        for rows in (30, 500, 5000)[: 3 - blocks]
    },
    "held_out": {
        "the stub": "new held_out",
        "Taxi": "new held_out env.id=Taxi-v3",
        "dispatching": f"new held_out {' '.join(JOBS)}",
    },
    "start": {"the stub": "new start_up", "with a worker": "new start_up train.workers=1"},
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    known = [*SUITES, *defaults.SUITES]
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"of {', '.join(known)} (default: main)"
    )
    parser.add_argument("--repeats", type=int, default=3, help="for the defaults, the seeds")
    for option in ("--data", "--set"):
        parser.add_argument(option, action="append", default=[], help="a change to the defaults")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    os.environ["DEVICE"] = arguments.device
    if unknown := set(arguments.suites) - set(known):
        parser.error(f"there is no suite {unknown.pop()}; choose from {', '.join(known)}")
    for suite in arguments.suites if arguments.device != "cpu" else ():
        if suite not in SUITES or any(row.split()[1] != "speed" for row in SUITES[suite].values()):
            parser.error(f"the suite {suite} measures the CPU alone; drop --device")

    changes = [f"--{name}={x}" for name in ("data", "set") for x in getattr(arguments, name)]
    if changes and not set(arguments.suites or ["main"]) <= set(defaults.SUITES):
        parser.error(f"--data and --set are for the suites {' and '.join(defaults.SUITES)}")

    with tempfile.TemporaryDirectory() as scratch:
        for name, answers in (BACK_ENDS | {"games": {"players": "multi"}}).items():
            render(Path(scratch, name), {"project_name": PACKAGE, "recurrent": "lstm", **answers})
        for suite in arguments.suites or ["main"]:
            if suite in defaults.SUITES:
                defaults.print_suite(suite, arguments.repeats, changes)
            else:
                _print_table(suite, _measure_suite(Path(scratch), suite, arguments.repeats))


def _measure_suite(scratch: Path, suite: str, repeats: int) -> dict[str, list[dict[str, float]]]:
    """Interleaved, so that a machine that changes speed affects every row alike."""
    rows = SUITES[suite]
    results = [_measure(scratch, n, *row.split()) for n in range(repeats) for row in rows.values()]
    return {title: results[place :: len(rows)] for place, title in enumerate(rows)}


def _measure(scratch: Path, round_: int, back_end: str, *arguments: str) -> dict[str, float]:
    project = scratch / back_end
    path = os.pathsep.join(filter(None, [str(project / "src"), str(ROOT), os.getenv("PYTHONPATH")]))
    variables = {**os.environ, "PYTHONPATH": path, "OMP_NUM_THREADS": "1", "ROUND": str(round_)}
    variables |= huge_pages()  # as in `train`, and here for every trainer
    # As in `train`. RLlib would import each framework that is installed.
    variables[f"RLLIB_TEST_NO_{'TORCH' if back_end == 'tensorflow' else 'TF'}_IMPORT"] = "1"
    command = [sys.executable, "-m", "benchmarks.measure", *arguments]
    done = subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True)
    for line in done.stdout.splitlines():
        if line.startswith("RESULT "):
            return dict(json.loads(line.removeprefix("RESULT ")))
    raise SystemExit(f"{' '.join(arguments)} failed:\n{done.stderr[-4000:]}")


def _print_table(suite: str, results: dict[str, list[dict[str, float]]]) -> None:
    """Medians, with the range of the first figure, and each speed relative to the first row's."""
    baseline = next(iter(results.values()))
    names = list(baseline[0])
    has_speed = "steps/s" in names
    heads = [suite, *names, "range", *["relative"] * has_speed]
    print(f"\n| {' | '.join(heads)} |\n" + "| --- " * len(heads) + "|")
    for title, runs in results.items():
        medians = [statistics.median(run[name] for run in runs) for name in names]
        firsts = [run[names[0]] for run in runs]
        cells = [*map(_figure, medians), f"{_figure(min(firsts))} to {_figure(max(firsts))}"]
        if has_speed:
            ratios = [speed / base["steps/s"] for speed, base in zip(firsts, baseline, strict=True)]
            cells.append(f"{statistics.median(ratios):.2f}")
        print(f"| {' | '.join([title, *cells])} |", flush=True)


def _figure(value: float) -> str:
    return f"{value:,.{0 if value > 30 else 2}f}"


if __name__ == "__main__":
    main()
