"""`compare`: runs side by side, with those that differ only in their seed as one group."""

import json
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from masked_rnn.errors import UserError
from masked_rnn.judging.plots import draw, results_in
from masked_rnn.judging.scores import interval_of_gap
from masked_rnn.project import Project
from masked_rnn.settings.reader import load_stored_settings
from masked_rnn.settings.schema import EvalSettings
from masked_rnn.storage.metrics import Row, read_rows
from masked_rnn.storage.policy import StoredPolicy, read_description
from masked_rnn.storage.resumes import by_name, read_resumes, went_on_unjudged
from masked_rnn.storage.run import Run

from .console import Console, table
from .options import require_suffix

_FEWEST_SEEDS = 3
_FIGURES = ("steps", "stage", "return_mean", "info/", "eval/")
# Settings that change what a return means, by the start of their names. A wrapper may read [custom].
OF_THE_TASK = (
    "env.id",
    "env.kwargs",
    "env.max_episode_steps",
    "env.empty_mask",
    "env.dead_end_reward",
    "custom.",
    "players.judge_against",
    "players.teams",
)
_OF_HELD_OUT, _OF_TRAINING = ("eval.kwargs",), ("players.opponents",)
_UNJUDGED = (
    "The groups are not ranked: a return in self-play says nothing of strength, and not every run "
    "has held-out figures. Train with eval.every_steps, or let them meet with evaluate --against."
)


class _Read(NamedTuple):
    folder: Path
    seed: int
    settings: dict[str, Any]
    rows: list[Row]
    is_unjudged: bool  # since its last held-out figures
    plays_itself: bool  # so that its return in training says nothing of its strength

    def latest(self, name: str) -> Any:
        """Held-out figures are only in some rows, and a stopped run's last may have none."""
        is_held_out = name.startswith("eval/")
        rows = [row for row in self.rows if not is_held_out or "eval/return_mean" in row]
        return rows[-1].get(name) if rows and not (is_held_out and self.is_unjudged) else None


class Comparison(NamedTuple):
    groups: list[list[_Read]]
    reports: list[dict[str, Any]]  # one for each
    figures: list[str]
    metric: EvalSettings


def reports_on(project: Project, folders: Sequence[Path]) -> Comparison:
    runs = [
        _read(project, folder) for folder in {path.resolve(): path for path in folders}.values()
    ]
    groups: dict[str, list[_Read]] = {}
    for run in runs:
        groups.setdefault(json.dumps(run.settings, sort_keys=True), []).append(run)
    names, metric = results_in([row for run in runs for row in run.rows]), _shared_metric(runs)
    figures = [*names, *(f"eval/{name}" for name in dict.fromkeys([*names, metric.figure]))]
    reports = [
        {"group": number} | _report(group, runs, figures)
        for number, group in enumerate(groups.values(), 1)
    ]
    return Comparison(list(groups.values()), reports, figures, metric)


def run(arguments: Namespace, console: Console) -> int:
    require_suffix("--out", arguments.out, ".png")
    groups, reports, figures, metric = reports_on(arguments.project, arguments.runs)
    for group in groups:
        _note_oddities(group, console)
    if all(f"eval/{metric.figure}" in report for report in reports):
        verdicts = _verdicts(reports, f"eval/{metric.figure}", metric.sign)
    elif any(run.plays_itself for group in groups for run in group):
        verdicts = [_UNJUDGED] * (len(reports) > 1)
    else:
        verdicts = _verdicts(reports, "return_mean", 1)
    if arguments.json:
        console.result(json.dumps({"groups": reports, "verdicts": verdicts}))
    else:
        console.result("\n".join([as_text(reports, figures), "", *verdicts]).rstrip())
    if arguments.out:
        curves = {_label(r): [run.rows for run in g] for r, g in zip(reports, groups, strict=True)}
        names = [name for name in figures if not name.startswith("eval/")]
        draw(arguments.out, "A line for each run", curves, names)
        console.note(f"Wrote {arguments.out}.")
    return 0


def _read(project: Project, folder: Path) -> _Read:
    run = Run(folder)
    if not (run.config.is_file() and (rows := read_rows(folder, _FIGURES))):
        raise UserError(
            f"{folder} holds no run with a finished iteration. Name folders that train wrote."
        )
    stored = load_stored_settings(project, run.config)
    # Its env is that of its figures: held-out play has the last stage, training the latest.
    settings: dict[str, Any] = by_name(stored.at_last_stage()) | run.read_origin()
    if stages := by_name(stored)["env.curriculum"]:
        staged, first = {key for s in stages for key in s["kwargs"]}, by_name(stored)["env.kwargs"]
        start = {"from_step": 0, "kwargs": {key: x for key, x in first.items() if key in staged}}
        settings["env.curriculum"] = [start, *stages]
        if rows[-1].get("stage") != len(stages) and not any("eval/return_mean" in r for r in rows):
            settings["env.kwargs"] = by_name(stored.at_stage(rows[-1].get("stage", 0)))[
                "env.kwargs"
            ]
    resumes = read_resumes(folder)
    for resume in resumes:  # its config.toml has only the latest values
        for name, change in resume["changes"].items():
            if name not in ("train.steps", "train.seed"):
                settings[f"{name} until step {resume['steps']}"] = change["from"]
    teams = (
        read_description(project, run.policy)[1].teams if StoredPolicy.exists(run.policy) else ()
    )
    has_rivals = len(settings["players.teams"] or teams) > 1
    plays_itself = has_rivals and settings["players.opponents"] in ("self", "pool")
    seed = settings.pop("train.seed")
    return _Read(folder, seed, settings, rows, went_on_unjudged(rows, resumes), plays_itself)


def _note_oddities(group: list[_Read], console: Console) -> None:
    for index, run in enumerate(group):
        if twin := next((other for other in group[:index] if other.seed == run.seed), None):
            console.note(f"note: {run.folder} repeats {twin.folder}, seed and all.")
        if run.rows[-1]["steps"] < run.settings["train.steps"]:
            console.note(f"note: {run.folder} is unfinished, at {run.rows[-1]['steps']:,} steps.")


def _shared_metric(runs: list[_Read]) -> EvalSettings:
    """What made the best policy in every run, or else the return."""
    metrics = [
        EvalSettings(metric=run.settings["eval.metric"]).settled(
            any("eval/exploitability" in row for row in run.rows)
        )
        for run in runs
    ]
    return metrics[0] if len({(m.figure, m.sign) for m in metrics}) == 1 else EvalSettings()


def _report(group: list[_Read], everyone: list[_Read], figures: list[str]) -> dict[str, Any]:
    """Of each run's last iteration, and its last held-out play."""
    settings, names = group[0].settings, dict.fromkeys(n for run in everyone for n in run.settings)
    differing = [
        n for n in names if any(run.settings.get(n) != settings.get(n) for run in everyone)
    ]
    report: dict[str, Any] = {
        "settings": {name: _what_differs(name, settings.get(name), everyone) for name in differing},
        "runs": [str(run.folder) for run in group],
        "seeds": [run.seed for run in group],
        "steps": round(np.mean([run.rows[-1]["steps"] for run in group])),
    }
    for name in figures:
        values: list[Any] = [run.latest(name) for run in group]
        if None not in values:
            spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
            report[name] = {"mean": float(np.mean(values)), "std": spread, "values": values}
    return report


def _what_differs(name: str, value: Any, everyone: list[_Read]) -> Any:
    """Of an env's arguments only those keys, since another may be a secret."""
    if not ("kwargs" in name and isinstance(value, dict)):
        return value
    others = [run.settings.get(name) or {} for run in everyone]
    return {key: x for key, x in value.items() if any(other.get(key) != x for other in others)}


def _label(report: dict[str, Any]) -> str:
    settings = ", ".join(f"{n}={v}" for n, v in report["settings"].items() if v is not None)
    return f"group {report['group']}" + (f" ({settings})" if 0 < len(settings) <= 50 else "")


def _verdicts(reports: list[dict[str, Any]], measure: str, sign: int) -> list[str]:
    ranked = sorted((r for r in reports if measure in r), key=lambda r: -sign * r[measure]["mean"])
    lacking = [
        f"No episode has ended in a run of {_label(r)}." for r in reports if measure not in r
    ]
    return [_verdict(ranked[0], other, measure, sign) for other in ranked[1:]] + lacking


def _verdict(leader: dict[str, Any], other: dict[str, Any], measure: str, sign: int) -> str:
    of_task = OF_THE_TASK + (_OF_HELD_OUT if measure.startswith("eval/") else _OF_TRAINING)
    for name, value in leader["settings"].items():
        if name.startswith(of_task) and value != other["settings"][name]:
            return (
                f"Groups {leader['group']} and {other['group']} differ in {name}, so they are not "
                "ranked. evaluate plays them on the same instances, with --env or --set."
            )
    gap = sign * (leader[measure]["mean"] - other[measure]["mean"])
    verdict = f"By {measure}, {_label(leader)} leads {_label(other)} by {gap:.3g}"
    by_seed = [dict(zip(r["seeds"], r[measure]["values"], strict=True)) for r in (leader, other)]
    if min(map(len, by_seed)) < _FEWEST_SEEDS:
        return f"{verdict}, with too few seeds to tell: train {_FEWEST_SEEDS} or more of each."
    low, high = interval_of_gap(*([sign * x for x in values.values()] for values in by_seed))
    doubt = "" if low > 0 else ", which may be chance: there are too few seeds to tell"
    return f"{verdict} (95%: {low:.3g} to {high:.3g}){doubt}."


def as_text(reports: list[dict[str, Any]], figures: list[str]) -> str:
    def cell(figure: dict[str, Any] | None) -> str:
        if figure is None:
            return "-"
        parts = (figure["mean"], 4), (figure["std"], 2)
        return " ± ".join(f"{float(f'{x:.{digits}g}'):g}" for x, digits in parts if x is not None)

    shown = [name for name in figures if any(name in report for report in reports)]
    rows = [["group", *reports[0]["settings"], "runs", "steps", *shown]]
    for report in reports:
        settings = ["-" if value is None else str(value) for value in report["settings"].values()]
        counts = [str(len(report["runs"])), f"{report['steps']:,}"]
        cells = [cell(report.get(name)) for name in shown]
        rows.append([str(report["group"]), *settings, *counts, *cells])
    return table(rows)
