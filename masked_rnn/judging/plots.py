"""Figures by env steps, drawn as panels."""

import io
import itertools
import math
import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from masked_rnn.environ import environ
from masked_rnn.storage.files import write_atomically

Rows = Sequence[Mapping[str, Any]]

DIAGNOSTICS = (
    "approx_kl",
    "clip_fraction",
    "explained_variance",
    "gradient_norm",
    "entropy",
    "magnet_kl",
    "value_loss",
    "legal_actions",
    "steps_per_second",
)
_OF_GAMES = ("win_rate", "loss_rate", "exploitability")
_FLOORS = {"explained_variance": -1.0}  # one early value far below would flatten the rest


def results_in(rows: Rows) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row)
    of_games = [name for name in _OF_GAMES if f"eval/{name}" in names]
    return ["return_mean", *of_games, *(name for name in names if name.startswith("info/"))]


def draw_run(folder: Path, title: str, rows: Rows) -> None:
    draw(folder / "curve.png", title, {"training": [rows]}, results_in(rows))
    draw(folder / "diagnostics.png", title, {"training": [rows]}, DIAGNOSTICS)


def draw(
    path: Path, title: str, groups: Mapping[str, Sequence[Rows]], names: Sequence[str]
) -> None:
    """A panel for each of `names` that has a value. Each group of runs has a label and a colour."""
    rows = [row for runs in groups.values() for run in runs for row in run]
    known = [n for n in names if _points(rows, n).size or _points(rows, f"eval/{n}").size]
    names = known or names[:1]
    image, columns = io.BytesIO(), 1 if len(names) < 3 else 2
    with (
        tempfile.TemporaryDirectory() as scratch,
        # Matplotlib would keep its font cache in the user's home.
        environ(MPLCONFIGDIR=os.environ.get("MPLCONFIGDIR", scratch)),
        warnings.catch_warnings(action="ignore"),  # of letters that its font lacks
    ):
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        with rc_context({"text.parse_math": False}):
            lines = math.ceil(len(names) / columns)
            size = 4 + 3.5 * columns, 1.6 + 2.2 * lines + 0.2 * len(groups)
            figure = Figure(figsize=size, dpi=110, layout="constrained")
            figure.suptitle(title, wrap=True)
            legend: dict[str, Any] = {}
            for place, name in enumerate(names, start=1):
                legend |= _panel(figure.add_subplot(lines, columns, place), groups, name)
            if len(legend) > 1:
                figure.legend(legend.values(), legend, loc="outside lower center", frameon=False)
            figure.savefig(image, format="png")
    write_atomically(path, image.getvalue())


def _panel(axes: Any, groups: Mapping[str, Sequence[Rows]], name: str) -> dict[str, Any]:
    """A line for each run, so that the spread over seeds shows as it is. Gives them by label."""
    from matplotlib.ticker import EngFormatter

    legend = {}
    for (label, runs), colour in zip(groups.items(), itertools.count(), strict=False):
        for run, is_held_out in itertools.product(runs, (False, True)):
            points = _points(run, f"eval/{name}" if is_held_out else name)
            if points.size:
                style = "o:" if is_held_out else ".-" if len(points) < 20 else "-"
                (line,) = axes.plot(*points.T, style, color=f"C{colour}", alpha=0.8, markersize=4)
                held_out = f"{label}, held out" if len(groups) > 1 else "held out"
                legend[held_out if is_held_out else label] = line
    axes.set(xlabel="env steps", ylabel=name)
    if name in _FLOORS and axes.get_ylim()[0] < _FLOORS[name]:
        axes.set_ylim(_FLOORS[name], 1.05)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    return legend


def _points(rows: Rows, name: str) -> np.ndarray:
    return np.array([(row["steps"], row[name]) for row in rows if row.get(name) is not None])
