"""Measure an example's searches and rules. As a program, it plays one rule in the working folder."""

import json
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.judging.instances_file import by_kwargs, read_instances
from masked_rnn.judging.listed import ListedArena
from masked_rnn.judging.players import Rule
from masked_rnn.settings import load_settings

from ..template import WITHOUT_NETWORK
from .example import Solving
from .processes import cpu_seconds, python
from .results import Solved


def solve(project: Path, package: str, run: str, solving: Solving) -> dict[str, Any]:
    """The fields of a `Run`."""
    solved, out = {}, Path(run).with_name("solutions.jsonl")
    for label, options in solving.searches.items():
        files = "--instances", solving.instances, "--out", str(out)
        seconds = cpu_seconds(project, package, "solve", run, *files, *options)
        lines = list(map(json.loads, out.read_text(encoding="utf-8").splitlines()))
        solved[label] = _means([(x["info"][solving.cost], x["gap"]) for x in lines], seconds)
    return {"solved": solved, "solution": lines[0]["info"]}


def play_rules(project: Path, solving: Solving) -> dict[str, Solved]:
    return {
        label: Solved.model_validate_json(
            python(project, "-m", __name__, rule, solving.instances, solving.cost)
        )
        for label, rule in solving.rules.items()
    }


def _play_rule(name: str, instances: str, cost: str) -> Solved:
    """`evaluate` would count the policy's time too."""
    settings, rule = load_settings(WITHOUT_NETWORK, "config.toml"), Rule(name, "baseline")
    with closing(CanonicalEnv(settings)) as env:
        layout = env.layout
    began, pairs = time.process_time(), []
    for group in by_kwargs(read_instances(Path(instances), 0)):
        listed = [instance for _, instance in group]
        with closing(ListedArena(settings, layout, listed, None)) as arena:
            pairs += [(e[f"info/{cost}"], e["gap"]) for e in arena.play(rule, len(listed))]
    return _means(pairs, round(time.process_time() - began, 2))


def _means(pairs: list[tuple[float, float]], seconds: float) -> Solved:
    cost, gap = (round(statistics.mean(column), 4) for column in zip(*pairs, strict=True))
    return Solved(cost=cost, gap=gap, cpu_seconds=seconds)


if __name__ == "__main__":
    print(_play_rule(*sys.argv[1:]).model_dump_json())
