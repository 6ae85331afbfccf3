"""`compare`: runs side by side, with those that differ only in their seed as one group."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import UserError
from ..judging.scores import interval_of_gap
from ..settings.reader import load_stored_settings
from ..storage.metrics import Row, read_rows
from ..storage.pictures import draw, results_in
from ..storage.resumes import by_name, read_resumes
from ..storage.run import Run
from .console import Console, table
from .options import require_suffix

_FEWEST_SEEDS = 3


class _Read(NamedTuple):
    folder: Path
    seed: int
    settings: dict[str, Any]
    rows: list[Row]


def run(arguments: Namespace, console: Console) -> int:
    require_suffix("--out", arguments.out, ".png")
    runs = [_read(folder) for folder in {path.resolve(): path for path in arguments.runs}.values()]
    groups = _grouped(runs, console)
    names = results_in([row for run in runs for row in run.rows])
    figures = [*names, *(f"eval/{name}" for name in names)]
    reports = [_report(group, runs, figures) for group in groups]
    measure = "eval/return_mean" if all("eval/return_mean" in r for r in reports) else "return_mean"
    verdicts = _verdicts(reports, measure)
    if arguments.json:
        console.result(json.dumps({"groups": reports, "verdicts": verdicts}))
    else:
        console.result("\n".join([_as_text(reports, figures), "", *verdicts]).rstrip())
    if arguments.out:
        curves = {r["label"]: [run.rows for run in g] for r, g in zip(reports, groups, strict=True)}
        draw(arguments.out, "A line for each run", curves, names)
        console.note(f"Wrote {arguments.out}.")
    return 0


def _read(folder: Path) -> _Read:
    run = Run(folder)
    if not (run.config.is_file() and (rows := read_rows(folder))):
        raise UserError(
            f"{folder} holds no run with a finished iteration. Name folders that train wrote."
        )
    settings: dict[str, Any] = by_name(load_stored_settings(run.config)) | run.read_origin()
    for resume in read_resumes(folder):  # its config.toml has only the latest values
        for name, change in resume["changes"].items():
            if name not in ("train.steps", "train.seed"):
                settings[f"{name} until step {resume['steps']}"] = change["from"]
    return _Read(folder, settings.pop("train.seed"), settings, rows)


def _grouped(runs: list[_Read], console: Console) -> list[list[_Read]]:
    groups: dict[str, list[_Read]] = {}
    for run in runs:
        group = groups.setdefault(json.dumps(run.settings, sort_keys=True), [])
        if twin := next((other for other in group if other.seed == run.seed), None):
            console.note(
                f"note: {run.folder} has the seed and settings of {twin.folder}, so they count as one seed."
            )
        if run.rows[-1]["steps"] < run.settings["train.steps"]:
            console.note(f"note: {run.folder} is unfinished, at {run.rows[-1]['steps']:,} steps.")
        group.append(run)
    return list(groups.values())


def _report(group: list[_Read], everyone: list[_Read], figures: list[str]) -> dict[str, Any]:
    """Each figure as each run last had it."""
    settings, names = group[0].settings, dict.fromkeys(n for run in everyone for n in run.settings)
    differing = [
        n for n in names if any(run.settings.get(n) != settings.get(n) for run in everyone)
    ]
    report: dict[str, Any] = {
        "label": ", ".join(f"{n}={settings[n]}" for n in differing if n in settings) or "no change",
        "settings": {name: settings.get(name) for name in differing},
        "runs": [str(run.folder) for run in group],
        "seeds": [run.seed for run in group],
        "steps": round(np.mean([run.rows[-1]["steps"] for run in group])),
    }
    for name in figures:
        columns = [[row[name] for row in run.rows if row.get(name) is not None] for run in group]
        if all(columns):
            values = [column[-1] for column in columns]
            spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
            report[name] = {"mean": float(np.mean(values)), "std": spread, "values": values}
    return report


def _verdicts(reports: list[dict[str, Any]], measure: str) -> list[str]:
    ranked = sorted((r for r in reports if measure in r), key=lambda r: -r[measure]["mean"])
    verdicts = []
    for other in ranked[1:]:
        pair = ranked[0], other
        first, second = (r[measure] for r in pair)
        verdict = f"By {measure}, [{pair[0]['label']}] leads [{other['label']}] by {first['mean'] - second['mean']:.3g}"
        if min(len(set(r["seeds"])) for r in pair) < _FEWEST_SEEDS:
            verdicts.append(
                f"{verdict}, with too few seeds to tell: train {_FEWEST_SEEDS} or more of each."
            )
            continue
        low, high = interval_of_gap(
            *(list(dict(zip(r["seeds"], r[measure]["values"], strict=True)).values()) for r in pair)
        )
        doubt = "" if low > 0 else ", which may be chance: there are too few seeds to tell"
        verdicts.append(f"{verdict} (95%: {low:.3g} to {high:.3g}){doubt}.")
    return verdicts


def _as_text(reports: list[dict[str, Any]], figures: list[str]) -> str:
    def cell(figure: dict[str, Any] | None) -> str:
        if figure is None:
            return "-"
        return f"{figure['mean']:.4g}" + (
            "" if figure["std"] is None else f" ± {figure['std']:.2g}"
        )

    shown = [name for name in figures if any(name in report for report in reports)]
    rows = [[*reports[0]["settings"], "runs", "steps", *shown]]
    for report in reports:
        settings = ["-" if value is None else str(value) for value in report["settings"].values()]
        counts = [str(len(report["runs"])), f"{report['steps']:,}"]
        rows.append([*settings, *counts, *(cell(report.get(name)) for name in shown)])
    return table(rows)
