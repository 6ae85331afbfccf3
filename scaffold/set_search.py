"""Which arrays of an observation are tables with interchangeable rows, and which action picks one.

A board or a window of past steps has the shape of a table, and would lose its order as a set. So
this goes by what random play shows, and in doubt leaves an array as it is.
"""

import math
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .template import project_module

_STEPS, _SECONDS = 1000, 3.0
_FLAG_WORDS = "present|valid|exist|alive|active|visible|occupied|mask"
_FEW_VALUES = 12  # a board holds no more different ones
_FEWEST_ROWS = 3
_MANY_ROWS = 5  # fewer are more likely coordinates, or named things
_MANY_UNMASKED_ROWS = 8  # fewer match a handful of moves too often


class Step(NamedTuple):
    arrays: Sequence[np.ndarray]  # one for each leaf of the layout
    mask: np.ndarray
    action: np.ndarray  # the network's, which was taken next


class FoundSet(NamedTuple):
    key: Any  # a leaf of the layout, as columns and flags are
    reason: str
    columns: list[Any]
    flags: Any
    pickers: list[tuple[str, ...]]  # as env.pick_from names them


class _Axis(NamedTuple):
    """Of the action, with a row for each step."""

    name: tuple[str, ...]
    legal: np.ndarray
    chosen: np.ndarray


def watch(env: Any) -> list[list[Step]]:
    """Episodes of random legal play, on a `CanonicalEnv`."""
    if not any(map(_has_rows, env.leaves)):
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


def guess_sets(layout: Any, episodes: Sequence[Sequence[Step]]) -> list[FoundSet]:
    if not episodes:
        return []
    search = _Search(layout, episodes)
    tables = [leaf for leaf in search.seen if leaf.kind == "numbers" and leaf not in search.vectors]
    found = list(filter(None, map(search.as_set, tables)))
    return found + list(filter(None, map(search.columns_for, list(search.axes))))


class _Search:
    """Each axis of the action and each vector serves one set at most."""

    def __init__(self, layout: Any, episodes: Sequence[Sequence[Step]]) -> None:
        steps = [step for episode in episodes for step in episode]
        self.layout = layout
        self.goes_on = np.concatenate([np.arange(len(e)) < len(e) - 1 for e in episodes])[:-1]
        self.seen = {
            leaf: np.nan_to_num(
                np.array([step.arrays[index] for step in steps], float), posinf=0, neginf=0
            )
            for index, leaf in enumerate(layout.leaves)
            if _has_rows(leaf) and leaf not in layout.critic
        }
        self.axes = list(_axes(layout.actions, steps))
        self.vectors = [leaf for leaf in self.seen if math.prod(leaf.shape[1:]) == 1]

    def as_set(self, leaf: Any) -> FoundSet | None:
        values, rows = self.seen[leaf], leaf.shape[0]
        beside = [other for other in self.vectors if other.shape[0] == rows]
        fitting = [axis for axis in self.axes if _fits(axis, rows)]
        masked = [axis for axis in fitting if not axis.legal.all()]
        named = (other for other in beside if _are_flags_of(other, self.seen[other], values))
        flags = next(
            (o for o in named if not masked or any(_follows(a, self._present(o)) for a in masked)),
            None,
        )
        present = self._present(flags or leaf)
        come_and_go = _come_and_go(present, self.goes_on)

        pickers = [axis for axis in masked if come_and_go and _follows(axis, present)]
        if not pickers:
            if _is_board(values) or _is_window(values, self.goes_on):
                return None
            pickers = [axis for axis in fitting if self._may_pick(axis, values, present)]
        if not (pickers or come_and_go) or self._goes_by_row_number(rows, bool(pickers)):
            return None
        reason = "rows come and go" if come_and_go else "the action has a choice for each row"
        columns = [other for other in beside if other != flags and rows >= _MANY_ROWS]
        if not flags:  # or they would make every row present
            columns = [other for other in columns if not (self._present(other) > present).any()]
        return self._take(FoundSet(leaf, reason, columns, flags, [axis.name for axis in pickers]))

    def columns_for(self, axis: _Axis) -> FoundSet | None:
        """A table that comes as one array for each column."""
        choices = axis.legal.shape[1]
        rows = max((a.shape[0] for a in self.vectors if 0 <= choices - a.shape[0] <= 1), default=0)
        columns = [leaf for leaf in self.vectors if leaf.shape[0] == rows]
        key = next((leaf for leaf in columns if not _is_board(self.seen[leaf])), None)
        is_large = rows >= _MANY_ROWS and len(columns) > 1
        if not (key and is_large and _uses_up(axis, self.goes_on)):
            return None
        if _waits_first(axis, rows) or self._goes_by_row_number(rows, is_picked=True):
            return None
        reason = "each of these arrays has an entry for each choice"
        others = [leaf for leaf in columns if leaf != key]
        return self._take(FoundSet(key, reason, others, None, [axis.name]))

    def _present(self, leaf: Any) -> Any:
        return np.atleast_3d(self.seen[leaf]).any(axis=2)

    def _may_pick(self, axis: _Axis, values: np.ndarray, present: np.ndarray) -> bool:
        """Without a mask that follows the rows, and so on weaker signs."""
        rows, features = values.shape[1:]
        if _waits_first(axis, rows) or not (axis.legal.all() or _follows(axis, present)):
            return False
        fewest = _MANY_UNMASKED_ROWS if axis.legal.all() else _MANY_ROWS
        is_plausible = rows >= fewest and rows != features and not _first_stands_out(values)
        return is_plausible or _uses_up(axis, self.goes_on)

    def _goes_by_row_number(self, rows: int, is_picked: bool) -> bool:
        by_row_number = project_module("wrapping.sets").by_row_number
        return bool(by_row_number(rows, self.layout.actions, self.layout.leaves, is_picked))

    def _take(self, found: FoundSet) -> FoundSet:
        used = found.key, found.flags, *found.columns
        self.axes = [axis for axis in self.axes if axis.name not in found.pickers]
        self.vectors = [leaf for leaf in self.vectors if leaf not in used]
        return found


def _has_rows(leaf: Any) -> bool:
    is_plain = leaf.kind in ("numbers", "bits") and len(leaf.shape) in (1, 2)
    return is_plain and leaf.shape[0] >= _FEWEST_ROWS


def _axes(actions: Any, steps: Sequence[Step]) -> Iterator[_Axis]:
    """Those that could pick a row."""
    legal = actions.ever_legal(np.array([step.mask for step in steps])) if actions.choices else []
    chosen = np.array([np.ravel(step.action) for step in steps])
    for part, columns in actions.columns.items():
        names = project_module("wrapping.sets").axes_that_can_pick(part)
        for axis, name in enumerate(names, columns.start):
            yield _Axis(name, legal[axis], chosen[:, axis].astype(int))


def _fits(axis: _Axis, rows: int) -> bool:
    """It has a choice for each row, and at most a few more."""
    return 0 <= axis.legal.shape[1] - rows <= max(rows // 2, 1)


def _follows(axis: _Axis, present: np.ndarray) -> bool:
    """No absent row is ever legal."""
    legal = axis.legal[:, : present.shape[1]]
    return bool(legal.any() and not (legal & ~present).any())


def _waits_first(axis: _Axis, rows: int) -> bool:
    """Its further actions come before the rows, where no pick has them."""
    always: Any = axis.legal.all(axis=0)
    return bool(len(always) > rows and always[0] and not always[-1])


def _come_and_go(present: np.ndarray, goes_on: np.ndarray) -> bool:
    counts = present.sum(axis=1)
    at_first = counts[np.append(True, ~goes_on)]
    return bool((np.diff(counts)[goes_on] < 0).any() or np.ptp(at_first))


def _first_stands_out(values: np.ndarray) -> bool:
    """As where the first row is the agent itself."""
    own, others = values[:, 0], values[:, 1:].reshape(-1, values.shape[2])
    spread, gap = others.std(axis=0), np.abs(own.mean(axis=0) - others.mean(axis=0))
    return bool(((own.std(axis=0) < spread / 4) | (gap > 1.5 * spread + 1e-6)).any())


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
