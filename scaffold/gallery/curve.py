"""curve.png: each variant's mean over the seeds, in a band from its worst seed to its best."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from .example import Example
from .results import Results, Run

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


def draw_curve(example: Example, results: Results) -> None:
    scales = {"steps": "env steps", "seconds": "seconds since the command started"}
    figure = Figure(figsize=(10 if example.by_time else 7.5, 4.4), dpi=110, layout="constrained")
    panels = figure.subplots(1, 1 + example.by_time, sharey=True, squeeze=False)[0]
    for axes, (scale, name) in zip(panels, scales.items(), strict=False):
        for variant, colour in zip(example.variants, _COLOURS, strict=False):
            _draw_band(axes, results.variants[variant.label].runs, scale, variant.label, colour)
        for (label, level), style in zip(example.references.items(), ("--", ":"), strict=False):
            axes.axhline(level, color="0.35", linestyle=style, linewidth=1.2, label=label)
        axes.set(xlabel=name, xlim=(0, None))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    panels[0].set_ylabel(f"return in training\n(mean and range of {example.seeds} seeds)")
    figure.suptitle(example.title)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.savefig(example.folder / "curve.png")


def _draw_band(axes: Axes, runs: list[Run], scale: str, label: str, colour: str) -> None:
    marks = [getattr(run, scale) for run in runs]
    # Only where every seed has a value.
    shared = np.linspace(max(x[0] for x in marks), min(x[-1] for x in marks), 200)
    returns = np.array([np.interp(shared, getattr(run, scale), run.returns) for run in runs])
    axes.fill_between(shared, returns.min(0), returns.max(0), color=colour, alpha=0.2, linewidth=0)
    axes.plot(shared, returns.mean(0), color=colour, linewidth=2, label=label)
