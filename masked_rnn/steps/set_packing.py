"""Join the arrays of a set into its rows and its edges, each with flags for what is present."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from masked_rnn.errors import ObservationError, Report, UserError
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import Leaf, look_up, path_name
from masked_rnn.spaces.mask_formats import flatten_mask, part_masks, shape_of
from masked_rnn.spaces.table import Table
from masked_rnn.spec import EDGES, LINKS, PRESENT

from .bounds import Bounds
from .copying import Copied, length_of_list
from .ragged import padded

Arrays = Mapping[str, np.ndarray]


class SetPacker:
    def __init__(self, layout: Layout, name: str, bounds: Mapping[str, Bounds]) -> None:
        self._name, self._table, self._bounds = name, (table := layout.named_sets[name]), bounds
        self._columns = {layout.names[leaf]: leaf for leaf in table.columns}
        self._flags, self._edges, self._links = (
            layout.names[leaf] if leaf else "" for leaf in (table.flags, table.edges, table.links)
        )
        self._is_bounded = bool(table.key.listed) and name in layout.picked

    def pack(self, arrays: Arrays, report: Report) -> dict[str, np.ndarray]:
        """What is absent holds zeros."""
        if self._table.key.listed:
            arrays = self._equally_long(arrays, report)
        if self._flags:
            present = _any(self._bounds[self._flags].check(arrays[self._flags], report), 2)
        else:
            present = np.logical_or.reduce([_any(arrays[name], 2) for name in self._columns])
        columns = [self._features(n, a, arrays, present, report) for n, a in self._columns.items()]
        packed = _flagged(self._name, np.concatenate(columns, axis=-1), present)
        if self._links:
            packed |= self._listed_edges(arrays, report)
        elif self._table.edges:
            between = present[:, :, None] & present[:, None]
            linked = between & _any(arrays[self._edges], 3)
            edges = self._features(self._edges, self._table.edges, arrays, linked, report)
            packed |= _flagged(self._name + EDGES, edges, linked)
        return packed

    def _listed_edges(self, arrays: Arrays, report: Report) -> dict[str, np.ndarray]:
        links = arrays[self._links].astype(np.int32, copy=False)
        linked, edges = links[..., 0] > 0, np.ones((*links.shape[:2], 1))
        if leaf := self._table.edges:
            own = {self._edges: padded(arrays[self._edges], links.shape[1])[:, : links.shape[1]]}
            edges = self._features(self._edges, leaf, own, linked, report)
        return _flagged(self._name + EDGES, edges, linked) | {self._name + LINKS: links}

    def _equally_long(self, arrays: Arrays, report: Report) -> Arrays:
        """They are, unless a fault has been reported."""
        length, most = arrays[self._flags].shape[1], self._table.shape[0]
        if self._is_bounded and length > most:
            counts = arrays[self._flags].sum(axis=1)
            fault = ObservationError(
                f"{path_name(self._table.path)} has {counts.max()} rows, and the action can pick only "
                f"{most}. Give the action and its mask a choice for each row.",
                topic=(self._name, "rows"),
            )
            report(fault, int(counts.argmax()))
            length = most
            if self._links:
                links = arrays[self._links]
                arrays = {**arrays, self._links: links * (links <= most).all(-1, keepdims=True)}
        own = (*self._columns, self._flags)
        return {**arrays, **{name: padded(arrays[name], length)[:, :length] for name in own}}

    def _features(
        self, name: str, leaf: Leaf, arrays: Arrays, present: np.ndarray, report: Report
    ) -> np.ndarray:
        values = self._bounds[name].check(arrays[name], report, present).reshape(*present.shape, -1)
        if not leaf.sizes:
            return values
        axes = zip(np.moveaxis(values - leaf.starts, -1, 0), leaf.sizes, strict=True)
        return np.concatenate([x[..., None] == np.arange(size) for x, size in axes], axis=-1)


def _any(array: np.ndarray, leading_axes: int) -> Any:
    return array.reshape(*array.shape[:leading_axes], -1).any(axis=-1)


def _flagged(name: str, values: np.ndarray, present: np.ndarray) -> dict[str, np.ndarray]:
    return {name: np.where(present[..., None], values, 0.0), name + PRESENT: present.view(np.uint8)}


def count_rows(observation: Any, flags: Any, layout: Layout) -> tuple[int, ...]:
    """Of each set. Where that makes no sense, the layout's, so that packing says why.

    `flags` is the mask as the env gave it, or None. A picked list has a row for each of its choices.
    """
    counts = []
    for name, table in layout.named_sets.items():
        count = 0
        if table.key.listed and name not in layout.picked:
            pass  # packing pads it as it comes
        elif type(observation) is Copied:
            count = len(observation.arrays[table.key.path, table.key.listed])
        elif table.key.listed:
            with suppress(UserError, KeyError):
                count = _rows_of_list(observation, flags, layout, name, table)
        elif (given := shape_of(look_up(observation, table.key.path))) and given[
            1:
        ] == table.key.shape[1:]:
            count = given[0]
        counts.append(count if count > 0 else table.shape[0])
    return tuple(counts)


def _rows_of_list(observation: Any, flags: Any, layout: Layout, name: str, table: Table) -> int:
    assert table.flags
    part, rows = layout.picked[name], table.shape[0]
    if flags is None or (own := part_masks(flags, layout.actions).get(part.path)) is None:
        return max(rows, length_of_list(observation, table.flags))
    shape, size = shape_of(own), flatten_mask(own).size
    if part.joint and len(shape) >= part.axes:
        axis = part.picks.index(name)
        return rows + shape[axis - part.axes] - part.choices[axis]
    if part.axes == 1 or (part.distinct and size != sum(part.choices)):
        return rows + (shape[-1] if part.given and shape else size) - part.choices[0]
    return rows + (size - sum(part.choices)) // part.picks.count(name)
