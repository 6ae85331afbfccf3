"""Which arrays of an observation are tables with interchangeable rows, and which action picks one.

A board or a window of past steps has the shape of a table, and would lose its order as a set. So
this goes by what random play shows.
"""

import math
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .template import project_module

_STEPS, _SECONDS = 1000, 3.0
_FLAG_WORDS = "present|valid|exist|alive|active|visible|occupied|mask"
_FEW_VALUES = 12  # a board holds no more different ones
_FEWEST_ROWS = 3
_FEWEST_ROWS_OF_COLUMNS = 5  # fewer are more likely coordinates


class Step(NamedTuple):
    arrays: Sequence[np.ndarray]  # one for each leaf of the layout
    mask: np.ndarray
    action: np.ndarray  # the network's, which was taken next


@dataclass
class FoundSet:
    key: Any  # the leaf
    reason: str = ""
    columns: list[Any] = field(default_factory=list)
    flags: Any = None
    pickers: list[tuple[str, ...]] = field(default_factory=list)  # as env.pick_from names them


class _Axis(NamedTuple):
    """Of the action, with a row for each step."""

    name: tuple[str, ...]
    legal: np.ndarray
    chosen: np.ndarray


def watch(env: Any) -> list[list[Step]]:
    """Episodes of random legal play, on a `CanonicalEnv`."""
    if not any(len(leaf.shape) in (1, 2) and leaf.shape[0] >= _FEWEST_ROWS for leaf in env.leaves):
        return []
    group, rng = project_module("wrapping.group").EnvGroup([env]), np.random.default_rng(0)
    deadline, over = time.monotonic() + _SECONDS, True
    episodes: list[list[Step]] = []
    for _ in range(_STEPS):
        if over:
            group.reset([None if episodes else 0])
            episodes.append([])
        action = env.layout.actions.random(group.masks[0], rng)
        kept = [array if array.ndim <= 2 else np.empty(0) for array in env.arrays]
        episodes[-1].append(Step(kept, group.masks[0], action))
        over = group.step(action[None]).done[0]
        if time.monotonic() > deadline:
            break
    return episodes


def find_sets(layout: Any, episodes: Sequence[Sequence[Step]]) -> list[FoundSet]:
    if not episodes:
        return []
    steps = [step for episode in episodes for step in episode]
    goes_on = np.concatenate([np.arange(len(e)) < len(e) - 1 for e in episodes])[:-1]
    seen = {
        leaf: np.array([step.arrays[index] for step in steps], float)
        for index, leaf in enumerate(layout.leaves)
        if leaf.kind in ("numbers", "bits") and leaf.shape and leaf not in layout.critic
    }
    axes, found = list(_axes(layout.actions, steps)), []
    vectors = [leaf for leaf in seen if math.prod(leaf.shape[1:]) == 1]

    for leaf, values in seen.items():
        if (
            leaf.kind != "numbers"
            or len(leaf.shape) != 2
            or leaf in vectors
            or len(values[0]) < _FEWEST_ROWS
        ):
            continue
        beside = [other for other in vectors if other.shape[0] == leaf.shape[0]]
        flags = next((o for o in beside if _are_flags_of(o, seen[o], values)), None)
        present: Any = seen[flags].reshape(values.shape[:2]) > 0 if flags else values.any(axis=2)
        fitting = [axis for axis in axes if _fits(axis, len(values[0]))]
        varies = present.any(axis=0).all() and not present.all()
        sure = [axis for axis in fitting if varies and _follows(axis, present)]
        if not sure and (_is_board(values) or _is_window(values, goes_on)):
            continue
        pickers = sure or [
            a for a in fitting if leaf.shape[0] != leaf.shape[1] or _uses_up(a, goes_on)
        ]
        if pickers or (
            not present.all() and present.any() and len(np.unique(present.sum(axis=1))) > 1
        ):
            reason = (
                "rows come and go" if not present.all() else "the action has a choice for each row"
            )
            columns = [o for o in beside if o != flags and leaf.shape[0] >= _FEWEST_ROWS_OF_COLUMNS]
            found.append(FoundSet(leaf, reason, columns, flags, [axis.name for axis in pickers]))
            axes = [axis for axis in axes if axis.name not in found[-1].pickers]
            vectors = [other for other in vectors if other not in (*columns, flags)]

    for axis in axes:  # a table that comes as one array for each column
        rows = max(
            (a.shape[0] for a in vectors if 0 <= axis.legal.shape[1] - a.shape[0] <= 1), default=0
        )
        columns = [leaf for leaf in vectors if leaf.shape[0] == rows]
        measured = [leaf for leaf in columns if not _is_board(seen[leaf])]
        if (
            rows >= _FEWEST_ROWS_OF_COLUMNS
            and len(columns) > 1
            and measured
            and _uses_up(axis, goes_on)
        ):
            others = [leaf for leaf in columns if leaf != measured[0]]
            reason = "each of these arrays has an entry for each choice"
            found.append(FoundSet(measured[0], reason, others, pickers=[axis.name]))
            vectors = [leaf for leaf in vectors if leaf not in columns]
    return found


def _axes(actions: Any, steps: Sequence[Step]) -> Iterator[_Axis]:
    """Those that could pick a row."""
    masks = np.array([step.mask for step in steps]) > 0
    chosen, end = np.array([np.ravel(step.action) for step in steps]).astype(int), 0
    for part, shape in actions.mask_shapes.items():
        own = (
            masks[:, end : (end := end + math.prod(shape))]
            .reshape(len(masks), -1, *shape[len(part.given) :])
            .any(axis=1)
        )
        if part.kind == "discrete" or (part.kind == "multi_discrete" and not actions.is_composite):
            for axis, size in enumerate(part.choices):
                if part.joint:
                    legal = np.moveaxis(own, axis + 1, 1).reshape(len(own), size, -1).any(axis=2)
                else:
                    legal = own[:, sum(part.choices[:axis]) :][:, :size]
                name = tuple(map(str, part.path if part.kind == "discrete" else [axis]))
                yield _Axis(name, legal, chosen[:, actions.columns[part].start + axis])


def _fits(axis: _Axis, rows: int) -> bool:
    """It has a choice for each row, and at most a few more."""
    return 0 <= axis.legal.shape[1] - rows <= max(rows // 2, 1)


def _follows(axis: _Axis, present: np.ndarray) -> bool:
    """No absent row is ever legal."""
    legal = axis.legal[:, : present.shape[1]]
    return bool(legal.any() and not (legal & ~present).any())


def _uses_up(axis: _Axis, goes_on: np.ndarray) -> bool:
    """A choice is mostly illegal right after it was made, and far more often so than the others."""
    lost = (axis.legal[:-1] & ~axis.legal[1:])[goes_on]
    own = lost[np.arange(len(lost)), axis.chosen[:-1][goes_on]]
    return bool(own.size and own.mean() > 0.5 and own.mean() > 2 * lost.mean())


def _are_flags_of(leaf: Any, flags: np.ndarray, table: np.ndarray) -> bool:
    """They are named so, and do not mark the padding instead."""
    if not (re.search(_FLAG_WORDS, str(leaf.path[-1]), re.I) and np.isin(flags, (0, 1)).all()):
        return False
    is_negated = re.search("invalid|inactive|^un|_un|pad", str(leaf.path[-1]), re.I)
    marks_zeros = (flags.reshape(table.shape[:2]) > 0) & ~table.any(axis=2)
    return not is_negated and marks_zeros.sum() <= 0.1 * flags.sum()


def _is_board(values: np.ndarray) -> bool:
    return len(np.unique(values)) <= _FEW_VALUES


def _is_window(values: np.ndarray, goes_on: np.ndarray) -> bool:
    """At nearly each step, all rows move on by one."""
    before, after = values[:-1][goes_on], values[1:][goes_on]
    moves = ((before[:, 1:], after[:, :-1]), (before[:, :-1], after[:, 1:]))
    return bool(before.size) and any((a == b).all(axis=(1, 2)).mean() > 0.9 for a, b in moves)
