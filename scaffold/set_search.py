"""Which arrays of an observation are tables with interchangeable rows, and which action picks one.

A board or a window of past steps has the shape of a table, and would lose its order as a set. So
an array stays as it is unless random play shows that its order is of no use.
"""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.group import EnvGroup
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import Leaf
from masked_rnn.spaces.sets import axes_that_can_pick, by_row_number

from . import set_signs
from .set_signs import Axis

_STEPS, _SECONDS = 1000, 3.0
_FEWEST_ROWS, _MOST_CONTEXT = 3, 64
_MANY_ROWS = 5  # fewer are more likely coordinates, or named things


class Step(NamedTuple):
    arrays: Sequence[np.ndarray]  # one for each leaf of the layout
    mask: np.ndarray
    action: np.ndarray  # the network's, which was taken next
    reward: float  # for that action


class FoundSet(NamedTuple):
    key: Leaf
    reason: str
    columns: list[Leaf]
    flags: Leaf | None
    pickers: list[tuple[str, ...]]  # as env.pick_from names them


class _Table(NamedTuple):
    leaf: Leaf
    flags: Leaf | None
    present: np.ndarray
    come_and_go: bool
    has_order: bool  # as a board or a window


class _Signs(NamedTuple):
    """That an axis picks from a table, the firmest first."""

    follows_rows: bool
    changes_its_row: bool
    fits_closely: bool


def watch(env: CanonicalEnv) -> list[list[Step]]:
    """Episodes of random legal play."""
    if not any(map(_has_rows, env.leaves)):
        return []
    group, rng = EnvGroup([env]), np.random.default_rng(0)
    deadline, over = time.monotonic() + _SECONDS, True
    episodes: list[list[Step]] = []
    for _ in range(_STEPS):
        if over:
            group.reset([None if episodes else 0])
            episodes.append([])
        action = env.layout.actions.random(group.masks[0], rng)
        kept = [array if array.ndim <= 2 else np.empty(0) for array in env.arrays]
        mask, outcome = group.masks[0], group.step(action[None])
        episodes[-1].append(Step(kept, mask, action, outcome.rewards[0]))
        over = outcome.done[0]
        if time.monotonic() > deadline:
            break
    return episodes


def guess_sets(layout: Layout, episodes: Sequence[Sequence[Step]]) -> list[FoundSet]:
    if not episodes:
        return []
    search = _Search(layout, episodes)
    found = [search.as_set(table) for table in search.tables]
    found += [search.columns_for(axis) for axis in search.free_axes()]
    return list(filter(None, found))


class _Search:
    """Each axis of the action and each vector serves one set at most."""

    def __init__(self, layout: Layout, episodes: Sequence[Sequence[Step]]) -> None:
        steps = [step for episode in episodes for step in episode]
        self.layout, self.rewards = layout, np.array([step.reward for step in steps])
        self.goes_on = np.concatenate([np.arange(len(e)) < len(e) - 1 for e in episodes])[:-1]
        self.seen = {
            leaf: np.nan_to_num(
                np.array([step.arrays[index] for step in steps], float), posinf=0, neginf=0
            )
            for index, leaf in enumerate(layout.leaves)
            if _has_rows(leaf) and leaf not in layout.critic
        }
        small = (i for i, leaf in enumerate(layout.leaves) if len(leaf.shape) <= 1)
        columns = [np.array([np.ravel(step.arrays[i]) for step in steps], float) for i in small]
        self.context = np.nan_to_num(np.hstack([np.empty((len(steps), 0)), *columns]))[
            :, :_MOST_CONTEXT
        ]
        self.axes = list(_axes(layout.actions, steps))
        self.vectors = [leaf for leaf in self.seen if math.prod(leaf.shape[1:]) == 1]
        self.tables = [
            self._table(leaf)
            for leaf in self.seen
            if leaf.kind == "numbers" and leaf not in self.vectors
        ]
        self.picked = self._match()

    def free_axes(self) -> list[Axis]:
        return [axis for axis in self.axes if axis.name not in self.picked]

    def as_set(self, table: _Table) -> FoundSet | None:
        leaf, rows = table.leaf, table.leaf.shape[0]
        pickers = [axis for axis in self.axes if self.picked.get(axis.name) == leaf]
        values = self.seen[leaf]
        if pickers:
            is_set = not any(self._place_matters(axis, values) for axis in pickers)
        else:
            is_set = (
                not table.has_order
                and set_signs.is_shuffled(values, table.present, self.goes_on)
                and not any(set_signs.end_row_decides(a, values, self.rewards) for a in self.axes)
            )
        if not is_set or self._goes_by_row_number(rows, bool(pickers)):
            return None
        flags = table.flags if table.flags in self.vectors else None
        columns = [a for a in self._beside(leaf) if a != flags and rows >= _MANY_ROWS]
        if sum(other.leaf.shape[0] == rows for other in self.tables) > 1:  # either may own them
            columns = [a for a in columns if any(self._changes(axis, a) for axis in pickers)]
        if not flags:  # or they would make every row present
            columns = [a for a in columns if not (self._present(a) > table.present).any()]
        reason = "the action picks a row" if pickers else "the rows are shuffled from step to step"
        return self._take(FoundSet(leaf, reason, columns, flags, [axis.name for axis in pickers]))

    def columns_for(self, axis: Axis) -> FoundSet | None:
        """A table that comes as one array for each column."""
        choices = axis.legal.shape[1]
        rows = max((a.shape[0] for a in self.vectors if 0 <= choices - a.shape[0] <= 1), default=0)
        columns = [leaf for leaf in self.vectors if leaf.shape[0] == rows]
        key = next((leaf for leaf in columns if not set_signs.is_board(self.seen[leaf])), None)
        is_large = rows >= _MANY_ROWS and len(columns) > 1
        if not (key and is_large and set_signs.uses_up(axis, self.goes_on)):
            return None
        if set_signs.waits_first(axis, rows) or self._goes_by_row_number(rows, is_picked=True):
            return None
        if self._place_matters(axis, np.dstack([self.seen[leaf] for leaf in columns])):
            return None
        reason = "each of these arrays has an entry for each choice"
        others = [leaf for leaf in columns if leaf != key]
        return self._take(FoundSet(key, reason, others, None, [axis.name]))

    def _table(self, leaf: Leaf) -> _Table:
        values, flags = self.seen[leaf], self._flags_of(leaf)
        present = self._present(flags or leaf)
        has_order = set_signs.is_board(values) or set_signs.is_window(values, self.goes_on)
        return _Table(leaf, flags, present, set_signs.come_and_go(present, self.goes_on), has_order)

    def _flags_of(self, leaf: Leaf) -> Leaf | None:
        masked = [a for a in self.axes if set_signs.fits(a, leaf.shape[0]) and not a.legal.all()]
        for other in self._beside(leaf):
            if not set_signs.are_flags_of(other, self.seen[other], self.seen[leaf]):
                continue
            if not masked or any(set_signs.follows(a, self._present(other)) for a in masked):
                return other
        return None

    def _match(self) -> dict[tuple[str, ...], Leaf]:
        """The table of each axis that picks. A wrong pick cannot be learned, so a tie gives none."""
        pairs = [(self._signs(a, t), a.name, t.leaf) for t in self.tables for a in self.axes]
        picked: dict[tuple[str, ...], Leaf] = {}
        settled: set[object] = set()
        for signs in sorted({signs for signs, *_ in pairs if signs}, reverse=True):
            rivals = [(a, t) for s, a, t in pairs if s == signs and settled.isdisjoint((a, t))]
            for name, leaf in rivals:
                is_alone = sum(a == name or t == leaf for a, t in rivals) == 1
                if signs.follows_rows or signs.changes_its_row or is_alone:
                    picked.setdefault(name, leaf)
            settled.update(*rivals)
        return picked

    def _signs(self, axis: Axis, table: _Table) -> _Signs | None:
        rows = table.leaf.shape[0]
        if not set_signs.fits(axis, rows):
            return None
        if table.come_and_go and not axis.legal.all() and set_signs.follows(axis, table.present):
            return _Signs(True, False, False)  # several may, as where two rows are swapped
        if table.has_order or not self._may_pick(axis, table):
            return None
        return _Signs(False, self._changes(axis, table.leaf), axis.legal.shape[1] - rows <= 1)

    def _changes(self, axis: Axis, leaf: Leaf) -> bool:
        values = np.atleast_3d(self.seen[leaf])
        return set_signs.hits(axis, (values[:-1] != values[1:]).any(axis=2), self.goes_on)

    def _beside(self, leaf: Leaf) -> list[Leaf]:
        return [other for other in self.vectors if other.shape[0] == leaf.shape[0]]

    def _present(self, leaf: Leaf) -> Any:
        return np.atleast_3d(self.seen[leaf]).any(axis=2)

    def _may_pick(self, axis: Axis, table: _Table) -> bool:
        """Without a mask that follows the rows. Sizes that match are no evidence."""
        values = self.seen[table.leaf]
        is_open = axis.legal.all() or set_signs.follows(axis, table.present)
        if set_signs.waits_first(axis, values.shape[1]) or not is_open:
            return False
        acts_on_its_row = self._changes(axis, table.leaf) or set_signs.pays_by_its_row(
            axis, values, self.rewards
        )
        is_plausible = acts_on_its_row and not set_signs.first_stands_out(values)
        return is_plausible or set_signs.uses_up(axis, self.goes_on)

    def _place_matters(self, axis: Axis, values: np.ndarray) -> bool:
        rows, chosen, rewards = values.shape[1], axis.chosen, self.rewards
        places = 0 * chosen, 0 * chosen + rows - 1, chosen - 1, chosen + 1
        return (
            set_signs.pays_by_place(axis, rows, rewards)
            or set_signs.head_leaves(axis, values, self.goes_on)
            or set_signs.changes_a_neighbour(axis, values, self.goes_on)
            or set_signs.place_suits_context(axis, rows, self.context, rewards)
            or any(set_signs.pays_by_another_row(at, chosen, values, rewards) for at in places)
        )

    def _goes_by_row_number(self, rows: int, is_picked: bool) -> bool:
        layout = self.layout
        return bool(by_row_number(rows, layout.actions, layout.leaves, is_picked, self.picked))

    def _take(self, found: FoundSet) -> FoundSet:
        used = found.key, found.flags, *found.columns
        self.vectors = [leaf for leaf in self.vectors if leaf not in used]
        return found


def _has_rows(leaf: Leaf) -> bool:
    is_plain = leaf.kind in ("numbers", "bits") and len(leaf.shape) in (1, 2)
    return is_plain and leaf.shape[0] >= _FEWEST_ROWS


def _axes(actions: Actions, steps: Sequence[Step]) -> Iterator[Axis]:
    """Those that could pick a row."""
    legal = actions.ever_legal(np.array([step.mask for step in steps])) if actions.choices else []
    chosen = np.array([np.ravel(step.action) for step in steps])
    for part, columns in actions.columns.items():
        names = axes_that_can_pick(part)
        for axis, name in enumerate(names, columns.start):
            yield Axis(name, legal[axis], chosen[:, axis].astype(int))
