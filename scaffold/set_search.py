"""Which arrays of an observation are tables with interchangeable rows, and which action picks one.

A board or a window of past steps has the shape of a table, and would lose its order as a set. So
an array stays as it is unless random play shows that its order is of no use.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import KeyPath, Leaf
from masked_rnn.spaces.sets import axes_that_can_pick, by_row_number

from . import edge_signs, set_signs
from .list_search import picked_lists
from .pick_offsets import likely_offsets, shifted
from .picks import FoundSet, Pick
from .played import Played, Step, has_rows
from .set_signs import Axis

_MOST_CONTEXT = 64
_MANY_ROWS = 5  # fewer are more likely coordinates, or named things


class _Table(NamedTuple):
    leaf: Leaf
    flags: Leaf | None
    present: np.ndarray
    come_and_go: bool
    has_order: bool  # as a board or a window
    edges: Leaf | None = None


class _Signs(NamedTuple):
    """That an axis picks from a table, the firmest first."""

    follows_rows: bool
    changes_its_row: bool
    fits_closely: bool


def guess_sets(
    layout: Layout,
    episodes: Sequence[Sequence[Step]],
    offset: int | None = None,
    edges: Sequence[KeyPath] = (),
) -> list[FoundSet]:
    """`offset` is env.pick_offset, and `edges` are the matrices of env.edge_keys, if the user gave any."""
    if not episodes:
        return []
    played = Played(layout, episodes)
    lists = list(picked_lists(played, offset))
    search = _Search(played, offset, edges)
    found = [search.as_set(table) for table in search.tables]
    found += [search.columns_for(axis) for axis in search.free_axes()]
    return [*filter(None, found), *lists]


class _Search:
    """Each axis of the action and each vector serves one set at most."""

    def __init__(self, played: Played, offset: int | None, edges: Sequence[KeyPath]) -> None:
        layout, steps, self.axes = played.layout, played.steps, played.axes
        self.layout, self.rewards, self.goes_on = layout, played.rewards, played.goes_on
        self.given_offset, self.given_edges = offset, edges
        self.seen = {
            leaf: np.nan_to_num(
                np.array([step.arrays[index] for step in steps], float), posinf=0, neginf=0
            )
            for index, leaf in enumerate(layout.leaves)
            if (has_rows(leaf) or edge_signs.is_square(leaf)) and leaf not in layout.critic
        }
        small = (
            i for i, leaf in enumerate(layout.leaves) if len(leaf.shape) <= 1 and not leaf.listed
        )
        columns = [np.array([np.ravel(step.arrays[i]) for step in steps], float) for i in small]
        self.context = np.nan_to_num(np.hstack([np.empty((len(steps), 0)), *columns]))[
            :, :_MOST_CONTEXT
        ]
        self.vectors = [a for a in self.seen if has_rows(a) and math.prod(a.shape[1:]) == 1]
        arrays = (
            a for a in self.seen if has_rows(a) and a.kind == "numbers" and a not in self.vectors
        )
        self.tables = self._with_edges(list(map(self._table, arrays)))
        self.picked = self._match()

    def free_axes(self) -> list[Axis]:
        return [axis for axis in self.axes if axis.name not in self.picked]

    def as_set(self, table: _Table) -> FoundSet | None:
        leaf, rows = table.leaf, table.leaf.shape[0]
        picking = [axis for axis in self.axes if self.picked.get(axis.name) == leaf]
        values, picks = (
            self.seen[leaf],
            [self._pick(axis, self._features(table)) for axis in picking],
        )
        pickers = [
            shifted(axis, pick.offsets[0]) for axis, pick in zip(picking, picks, strict=True)
        ]
        if pickers:
            is_set = not any(self._place_matters(axis, values) for axis in pickers)
        elif table.edges:
            fitting = (axis for axis in self.free_axes() if set_signs.fits(axis, rows))
            picks = [self._pick(axis, values)._replace(is_firm=False) for axis in fitting]
            is_set = True
        else:
            is_set = (
                not table.has_order
                and set_signs.is_shuffled(values, table.present, self.goes_on)
                and not any(set_signs.end_row_decides(a, values, self.rewards) for a in self.axes)
            )
        if not is_set or self._goes_by_row_number(rows, bool(picks)):
            return None
        flags = table.flags if table.flags in self.vectors else None
        columns = [a for a in self._beside(leaf) if a != flags and rows >= _MANY_ROWS]
        if sum(other.leaf.shape[0] == rows for other in self.tables) > 1:  # either may own them
            columns = [a for a in columns if any(self._changes(axis, a) for axis in pickers)]
        if not flags:  # or they would make every row present
            columns = [a for a in columns if not (self._present(a) > table.present).any()]
        reason = "the action picks a row" if pickers else "the rows are shuffled from step to step"
        reason = "its rows are the nodes of a graph" if table.edges else reason
        squares = [] if table.edges else self._squares(leaf)
        found = FoundSet(leaf.path, reason, columns, flags, picks, table.edges, squares)
        return self._take(found, leaf)

    def columns_for(self, axis: Axis) -> FoundSet | None:
        """A table that comes as one array for each column."""
        choices = axis.legal.shape[1]
        rows = max((a.shape[0] for a in self.vectors if 0 <= choices - a.shape[0] <= 1), default=0)
        columns = [leaf for leaf in self.vectors if leaf.shape[0] == rows]
        key = next((leaf for leaf in columns if not set_signs.is_board(self.seen[leaf])), None)
        is_large = rows >= _MANY_ROWS and len(columns) > 1
        if not (key and is_large and set_signs.uses_up(axis, self.goes_on)):
            return None
        values = np.dstack([self.seen[leaf] for leaf in columns])
        pick = self._pick(axis, values)
        if self._goes_by_row_number(rows, is_picked=True):
            return None
        if self._place_matters(shifted(axis, pick.offsets[0]), values):
            return None
        reason = "each of these arrays has an entry for each choice"
        others = [leaf for leaf in columns if leaf != key]
        return self._take(FoundSet(key.path, reason, others, None, [pick]), key)

    def _pick(self, axis: Axis, values: np.ndarray) -> Pick:
        offsets = [self.given_offset or 0]
        if self.given_offset is None:
            offsets = likely_offsets(axis, values, self.rewards, self.goes_on)
        first = shifted(axis, offsets[0])
        is_relative = set_signs.pays_by_the_last_pick(first, values, self.rewards, self.goes_on)
        return Pick(axis.name, offsets, True, is_relative)

    def _with_edges(self, tables: list[_Table]) -> list[_Table]:
        """A matrix of edges is no table itself."""
        matrices: set[Leaf] = set()
        for index, table in sorted(
            enumerate(tables), key=lambda each: edge_signs.is_square(each[1].leaf)
        ):
            for square in self._squares(table.leaf) if table.leaf not in matrices else ():
                is_firm = square.path in self.given_edges or edge_signs.are_edges(
                    self.seen[square], table.present
                )
                if is_firm and not (tables[index].edges or square in matrices):
                    tables[index] = table._replace(edges=square, has_order=False)
                    matrices.add(square)
        return [table for table in tables if table.leaf not in matrices]

    def _squares(self, table: Leaf) -> list[Leaf]:
        beside = (a for a in self.seen if a != table and a.shape[0] == table.shape[0])
        return list(filter(edge_signs.is_square, beside))

    def _features(self, table: _Table) -> np.ndarray:
        values = self.seen[table.leaf]
        return edge_signs.with_neighbours(values, self.seen[table.edges]) if table.edges else values

    def _table(self, leaf: Leaf) -> _Table:
        values, flags = self.seen[leaf], self._flags_of(leaf)
        present = self._present(flags or leaf)
        has_order = set_signs.is_board(values) or set_signs.is_window(values, self.goes_on)
        return _Table(leaf, flags, present, set_signs.come_and_go(present, self.goes_on), has_order)

    def _flags_of(self, leaf: Leaf) -> Leaf | None:
        masked = [a for a in self.axes if set_signs.fits(a, leaf.shape[0]) and not a.legal.all()]
        masked += [shifted(a, a.legal.shape[1] - leaf.shape[0]) for a in masked]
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
        axis = shifted(axis, self._pick(axis, self._features(table)).offsets[0])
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
        if not is_open:
            return False
        acts_on_its_row = self._changes(axis, table.leaf) or set_signs.pays_by_its_row(
            axis, self._features(table), self.rewards
        )
        is_plausible = acts_on_its_row and not set_signs.first_stands_out(values)
        return is_plausible or set_signs.uses_up(axis, self.goes_on)

    def _place_matters(self, axis: Axis, values: np.ndarray) -> bool:
        rows, chosen, rewards = values.shape[1], axis.chosen, self.rewards
        places = 0 * chosen, 0 * chosen + rows - 1, chosen - 1, chosen + 1
        return (
            set_signs.pays_by_place(axis, values, rewards)
            or set_signs.head_leaves(axis, values, self.goes_on)
            or set_signs.changes_a_neighbour(axis, values, self.goes_on)
            or set_signs.place_suits_context(axis, rows, self.context, rewards)
            or any(set_signs.pays_by_another_row(at, chosen, values, rewards) for at in places)
        )

    def _goes_by_row_number(self, rows: int, is_picked: bool) -> bool:
        actions, picking = self.layout.actions, [*self.picked]
        picking += (
            axes_that_can_pick(actions.parts[0]) if actions.parts[0].distinct and picking else []
        )
        return bool(by_row_number(rows, actions, self.layout.leaves, is_picked, picking))

    def _take(self, found: FoundSet, key: Leaf) -> FoundSet:
        used = key, found.flags, *found.columns
        self.vectors = [leaf for leaf in self.vectors if leaf not in used]
        return found
