"""An example's network as a Mermaid chart, with the shapes that its env and settings give."""

import math
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from masked_rnn.common.ffm import checked_size
from masked_rnn.settings.auto import LONG_MEMORIES
from masked_rnn.spec import IMAGE_FEATURES
from masked_rnn.survey import survey_env

from .example import Example

_CORES = {
    "lstm": "LSTM",
    "gru": "GRU",
    "ffm": "FFM",
    "attention": "GTrXL",
    "hybrid": "LSTM beside FFM",
}


def network_diagram(example: Example) -> str:
    """Of the first variant."""
    overrides = dict(example.variants[0].settings)
    source = example.settings(overrides).env.id
    if ".py:" in source:
        overrides["env.id"] = str(example.folder / source)
    settings = example.settings(overrides)
    with redirect_stdout(sys.stderr):  # some envs print a banner
        layout = survey_env(settings).layout
    spec, chart = layout.network_spec(settings), _Chart()

    own_layers = spec.branch_hidden if len(spec.branches) > 1 else ()
    ends = []
    for leaves, branch in zip(layout.branches, spec.branches, strict=True):
        ends += _dense(chart, _encoders(chart, leaves, branch, spec), own_layers, spec.activation)
    ends = _dense(chart, ends, spec.hidden, spec.activation)
    if spec.previous.features:
        parts = ["action"] * layout.prev_action + ["reward"] * layout.prev_reward
        ends.append(chart.source(f"previous {' and '.join(parts)}", spec.previous.features))

    encoded = ends
    if spec.core != "none":
        width = spec.core_size
        if spec.core == "hybrid":  # its two memories, and its input
            width = 2 * width + sum(math.prod(chart.shapes[end]) for end in ends)
        core = chart.layer(f"{_CORES[spec.core]}<br>state [B, {_state(spec)}]", ends, width)
        chart.lines.append(f"style {core} stroke-width:3px")
        ends = [core]
    if spec.stages:
        ends = list(dict.fromkeys([*ends, *encoded]))
        mask = chart.source(settings.env.mask_key, spec.mask_size)
        how = "a query for each row" if spec.sets else "a head for each part, in turn"
        chart.sink(f"{how}, then the mask", [*ends, *chart.rows, mask])
    else:
        _flat_head(chart, ends, spec, settings.env)
    chart.sink("value", [chart.layer("value head", ends, 1)])
    return "\n    ".join(["flowchart TD", *chart.lines])


class _Chart:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.rows: list[str] = []  # each set's, after their shared layers
        self.shapes: dict[str, tuple[int, ...]] = {}

    def source(self, label: str, *shape: int, of: Sequence[str] = ()) -> str:
        return self._node(f'(["{label}"])', of, shape)

    def layer(self, label: str, inputs: list[str], *shape: int) -> str:
        return self._node(f'["{label}"]', inputs, shape)

    def sink(self, label: str, inputs: list[str]) -> None:
        self._node(f'(["{label}"])', inputs, ())

    def _node(self, box: str, inputs: Sequence[str], shape: tuple[int, ...]) -> str:
        name = f"n{len(self.shapes)}"
        self.shapes[name] = shape
        self.lines.append(name + box)
        for source in inputs:
            sides = ", ".join(["B", "T", *map(str, self.shapes[source])])
            self.lines.append(f'{source} -->|"[{sides}]"| {name}')
        return name


def _flat_head(chart: _Chart, ends: list[str], spec: Any, env: Any) -> None:
    logits = chart.layer("policy head", ends, spec.continuous or spec.logits_size)
    if not spec.choices:
        chart.sink("means, beside a learned deviation per axis", [logits])
    elif env.mask == "none":
        chart.sink("logits, with no mask", [logits])
    else:
        mask = chart.source(env.mask_key, spec.logits_size)
        chart.sink("masked logits", [chart.layer("apply_mask", [logits, mask], spec.logits_size)])


def _encoders(chart: _Chart, leaves: tuple[Any, ...], branch: Any, spec: Any) -> list[str]:
    ends: list[str] = []
    categories: list[str] = []
    for leaf in leaves:
        label = "/".join(map(str, leaf.path)) or "observation"
        source = chart.source(label, *leaf.shape or (1,))
        if f"obs/{label}" in (array.name for array in spec.sets):
            width = spec.set_hidden[-1]
            how = "dense, for each row" + ", then attention" * bool(spec.set_attention)
            chart.rows.append(chart.layer(how, [source], leaf.shape[0], width))
            ends.append(chart.source("sum, maximum and count", 2 * width + 1, of=chart.rows[-1:]))
        elif leaf.kind == "image":
            ends.append(chart.layer("CNN", [source], IMAGE_FEATURES))
        else:
            (categories if leaf.kind == "categories" else ends).append(source)
    if categories:
        ends.append(chart.layer("embedding", categories, branch.embedding_size))
    return ends


def _dense(chart: _Chart, ends: list[str], widths: tuple[int, ...], activation: str) -> list[str]:
    for width in widths:
        ends = [chart.layer(f"dense, {activation}", ends, width)]
    return ends


def _state(spec: Any) -> int:
    if spec.core in LONG_MEMORIES:
        return int(checked_size(**spec.core_options) + 2 * spec.core_size * (spec.core == "hybrid"))
    memory = spec.attention_window * (spec.attention_layers * spec.core_size + 1)
    return int({"lstm": 2 * spec.core_size, "gru": spec.core_size, "attention": memory}[spec.core])
