"""Train each variant of an example with each seed, as a user would, and judge the policies."""

import hashlib
import io
import itertools
import json
import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from packaging.requirements import Requirement
from PIL import Image, ImageOps, ImageSequence

from ..errors import UsageError
from ..template import ROOT
from .example import Example, Variant
from .processes import cpu_seconds, python
from .results import Measured, Results, Run, inputs_of
from .solving import play_rules, solve

_POINTS = 50  # of a curve, at most
_FRAMES, _FRAME_SIZE = 100, (360, 280)  # of an animation, at most
_LESSONS = "100k"  # the steps that a teacher plays
_JUDGING_SEED = 10_000  # far from the seeds of the training envs


def measure(example: Example) -> None:
    """Writes results.json. If it is stopped, the next call keeps the runs that were finished."""
    versions = _versions(example)
    finished = ROOT / "build" / "gallery" / example.name
    finished.mkdir(parents=True, exist_ok=True)
    has_workers = any(example.settings(v.settings).train.workers for v in example.variants)

    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        with redirect_stderr(io.StringIO()):  # advice on updating a project that is about to go
            package = example.write(project)["package"]

        def run_once(job: tuple[Variant, int]) -> Run:
            variant, seed = job
            key = json.dumps([inputs_of(example, variant), versions, seed]).encode()
            file = finished / f"{hashlib.sha256(key).hexdigest()[:16]}.json"
            if not file.exists():
                run = train_and_judge(project, package, variant, seed, example)
                draft = file.with_suffix(".part")
                draft.write_text(run.model_dump_json())
                draft.replace(file)
            run = Run.model_validate_json(file.read_bytes())
            print(f"{example.name}, {variant.label}, seed {seed}: {run.score:.3g}", file=sys.stderr)
            return run

        # Seed by seed, so that a machine that changes speed affects every variant alike.
        jobs = [(variant, seed) for seed in range(example.seeds) for variant in example.variants]
        with ThreadPoolExecutor(1 if has_workers else _cores()) as pool:
            runs = list(pool.map(run_once, jobs))
        rules = play_rules(project, example.solving) if example.solving else None

    variants = {
        variant.label: Measured(
            inputs=inputs_of(example, variant), runs=runs[index :: len(example.variants)]
        )
        for index, variant in enumerate(example.variants)
    }
    hardware = _hardware(_cores() if has_workers else 1)
    Results(hardware=hardware, versions=versions, variants=variants, rules=rules).save(example)
    shutil.rmtree(finished)


def train_and_judge(
    project: Path, package: str, variant: Variant, seed: int, example: Example
) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        folder, clone = str(Path(scratch, "run")), str(Path(scratch, "clone"))
        settings = [*set_flags(variant.settings), "--seed", str(seed)]
        judge = ["--episodes", str(example.episodes)]
        solved: dict[str, Any] = {}
        if variant.script:
            output = python(project, variant.script, *settings, "--out", folder, *judge)
        else:
            if variant.teacher:
                python(project, "-m", package, *cloning(variant, clone), "--seed", str(seed))
                settings += ["--init-from", clone]
            training = cpu_seconds(project, package, "train", *settings, "--out", folder)
            if example.solving and variant == example.variants[0]:
                solved = {"cpu_seconds": training} | solve(
                    project, package, folder, example.solving
                )
            judge += ["--seed", str(_JUDGING_SEED + seed), *example.judging_flags, "--json"]
            video = Path(scratch, "play.gif")
            if example.animation and (variant, seed) == (
                example.variants[0],
                example.animated_seed,
            ):
                judge += ["--video", str(video)]
            output = python(project, "-m", package, "evaluate", folder, *judge)
            if video.exists():
                _shrink(video, example.folder / video.name)
        lines = Path(folder, "metrics.jsonl").read_text(encoding="utf-8").splitlines()
    verdict = json.loads(output.splitlines()[-1])
    # In self-play, the training return says nothing.
    column = f"eval/{example.figure}" if example.is_game else example.figure
    rows = [row for row in map(json.loads, lines) if row.get(column) is not None]
    table = np.array([[row["steps"], row["seconds"], row[column]] for row in rows])
    groups = np.array_split(table, min(_POINTS, len(table)))
    run = Run(
        seed=seed,
        score=round(verdict[example.figure], 4),
        episodes=verdict["episodes"],
        illegal_actions=verdict["illegal_actions"],
        steps=[int(group[-1, 0]) for group in groups],
        seconds=[round(group[-1, 1], 1) for group in groups],
        figures=[round(group[:, 2].mean(), 3) for group in groups],
        **solved,
    )
    if "baseline" in verdict:
        run.baseline = round(verdict["baseline"][example.figure], 4)
        low, high = verdict["difference"]["return_ci"]
        run.lead = round(low, 4), round(high, 4)
    return run


def cloning(variant: Variant, folder: str) -> list[str]:
    return ["imitate", "--teacher", str(variant.teacher), "--steps", _LESSONS, "--out", folder]


def set_flags(settings: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, value in settings.items():
        flags += ["--set", f"{name}={value if isinstance(value, str) else json.dumps(value)}"]
    return flags


def _shrink(video: Path, small: Path) -> None:
    with Image.open(video) as gif:
        shown = itertools.islice(ImageSequence.Iterator(gif), _FRAMES)
        first, *rest = (ImageOps.contain(frame.convert("RGB"), _FRAME_SIZE) for frame in shown)
        first.save(small, save_all=True, append_images=rest, duration=gif.info["duration"], loop=0)


def _versions(example: Example) -> dict[str, str]:
    names = ["ray", example.answers["framework"], "gymnasium"]
    names += [Requirement(package).name for package in example.packages]
    try:
        found = {name: metadata.version(name) for name in names}
    except metadata.PackageNotFoundError as error:
        raise UsageError(f"{error.name} is not installed. Run `make setup` first.") from error
    return {"Python": platform.python_version(), **found}


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _hardware(cores: int) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    name = found[1].strip() if found else platform.processor() or platform.machine()
    return f"{name}, {'one core' if cores == 1 else f'{cores} cores'} per run"
