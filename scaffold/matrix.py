"""`matrix`: run the chosen combinations, one process per back end, and report."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from .answers import parse_answer, spell
from .combinations import Combination, all_combinations, covering_pairs
from .errors import UsageError


@dataclass(frozen=True)
class Outcome:
    combination: Combination
    stages: list[str]  # those that passed
    failure: str | None
    seconds: float


def run(arguments: Namespace) -> int:
    chosen = select(arguments.only, arguments.shard, arguments.pairs)
    if arguments.list:
        print(*chosen, sep="\n")
        return 0

    began = time.monotonic()
    back_ends: dict[tuple[str, ...], list[Combination]] = {}
    for combination in reversed(chosen):  # TensorFlow takes longest, so it starts first
        back_ends.setdefault(combination.back_end, []).insert(0, combination)
    with ThreadPoolExecutor(1 if arguments.device == "gpu" else os.cpu_count()) as pool:
        lists = pool.map(lambda group: _run_back_end(group, arguments), back_ends.values())
        outcomes = sorted((o for each in lists for o in each), key=lambda o: o.combination.number)

    _write_junit(outcomes, arguments.junit)
    failed = [outcome for outcome in outcomes if outcome.failure]
    for outcome in failed:
        only = " ".join(f"--only {pair}" for pair in str(outcome.combination).split())
        print(f"\nFAILED {outcome.combination}\n{outcome.failure}")
        print(f"Repeat it: python -m scaffold matrix {only} --device {arguments.device}")
    _print_table(outcomes)
    print(
        f"\nOn the {arguments.device.upper()} in {time.monotonic() - began:.0f} s. Report: {arguments.junit}"
    )
    print(f"{len(outcomes) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


def select(only: list[str], shard: str, pairs: bool) -> list[Combination]:
    """Filters on one question are alternatives. `algorithm` replaces the rotated one."""
    wanted: dict[str, list[object]] = {}
    for name, value in map(parse_answer, only):
        wanted.setdefault(name, []).append(value)
    chosen = all_combinations()
    if free := [name for name in wanted if name not in chosen[0].answers]:
        raise UsageError(f"--only takes {', '.join(chosen[0].answers)}, not {free[0]}.")
    if algorithms := wanted.pop("algorithm", None):
        turn = {c.number: algorithms[c.number % len(algorithms)] for c in chosen}
        chosen = [replace(c, answers={**c.answers, "algorithm": turn[c.number]}) for c in chosen]
        chosen = [c for c in chosen if c.is_possible]
    chosen = [c for c in chosen if all(c.answers[name] in wanted[name] for name in wanted)]
    if pairs:
        chosen = covering_pairs(chosen)

    match = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard takes I/N with I from 1 to N, such as 2/6, not {shard!r}.")
    index, count = int(match[1]), int(match[2])
    # In blocks, so that a shard starts as few back ends as it can.
    chosen = chosen[(index - 1) * len(chosen) // count : index * len(chosen) // count]
    if not chosen:
        raise UsageError("No combination fits --only and --shard. See them all with --list.")
    return chosen


def _run_back_end(combinations: list[Combination], arguments: Namespace) -> list[Outcome]:
    """If the process dies, the combination in hand fails, and a new process takes the rest."""
    tested = {
        "all": combinations,
        "rotated": [c for c in combinations if c.represents_its_core],
        "once": [max(combinations, key=lambda c: c.answers["action_space"] == "discrete")],
        "none": [],
    }[arguments.tests]
    outcomes: list[Outcome] = []
    while remaining := combinations[len(outcomes) :]:
        jobs = [
            {
                "answers": {**c.answers, "project_name": f"combination_{c.number}"},
                "gpu": arguments.device == "gpu",
                "tests": c in tested,
            }
            for c in remaining
        ]
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "log")
            command = [sys.executable, "-m", f"{__package__}.trial", scratch, json.dumps(jobs)]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                for combination, line in zip(remaining, process.stdout or [], strict=False):
                    outcomes.append(Outcome(combination, **json.loads(line)))
                    verdict = "FAILED" if outcomes[-1].failure else "passed"
                    print(verdict, combination, file=sys.stderr, flush=True)
            if len(outcomes) < len(combinations):
                tail = log.read_text(errors="replace")[-4000:] if log.exists() else ""
                failure = f"The process ended with status {process.returncode}.\n{tail}"
                outcomes.append(Outcome(combinations[len(outcomes)], [], failure, 0.0))
    return outcomes


def _print_table(outcomes: list[Outcome]) -> None:
    rows = [[*outcomes[0].combination.answers, "result", "seconds", "stages passed"]]
    for o in outcomes:
        answers = map(spell, o.combination.answers.values())
        rows.append(
            [*answers, "FAILED" if o.failure else "ok", f"{o.seconds:.0f}", " ".join(o.stages)]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _write_junit(outcomes: list[Outcome], path: Path) -> None:
    failures = sum(bool(outcome.failure) for outcome in outcomes)
    root = ElementTree.Element("testsuites")
    counts = {"tests": str(len(outcomes)), "failures": str(failures)}
    suite = ElementTree.SubElement(root, "testsuite", counts, name="matrix")
    for outcome in outcomes:
        names = {
            "classname": ".".join(outcome.combination.back_end),
            "name": str(outcome.combination),
        }
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{outcome.seconds:.1f}")
        if outcome.failure:
            text = re.sub(r"[\x00-\x08\x0b-\x1f]", "", outcome.failure)  # not allowed in XML
            ElementTree.SubElement(case, "failure", message=text.partition("\n")[0]).text = text
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
