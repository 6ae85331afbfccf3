"""The arrays that make up one set."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict

from masked_rnn.errors import UserError

from .leaves import KeyPath, Leaf, Listed, changed, is_list, is_text, leaf_of, path_name, walk

_FEWEST_ROWS = 2  # that a list is padded to. ONNX would take a side of 1 as fixed
_MOST_CATEGORIES = 1024  # of a column, each of which is a feature of every row


class Table(BaseModel):
    model_config = ConfigDict(frozen=True)

    columns: tuple[Leaf, ...]  # each is [N,...]; the first is the key of env.set_keys
    flags: Leaf | None = None  # without, a row of zeros is absent
    edges: Leaf | None = None  # a matrix [N,N,...], or a Graph's [E,...]
    links: Leaf | None = None  # of a Graph

    @property
    def key(self) -> Leaf:
        return self.columns[0]

    @property
    def path(self) -> KeyPath:
        """By which the settings name it."""
        return self.key.listed.path if self.key.listed else self.key.path

    @property
    def name(self) -> str:
        return path_name(self.path)

    @property
    def row_leaves(self) -> tuple[Leaf, ...]:
        return (*self.columns, self.flags) if self.flags else self.columns

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return (*self.row_leaves, *filter(None, (self.edges, self.links)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.key.shape[0], sum(_width(leaf, 1) for leaf in self.columns)

    @property
    def edge_shape(self) -> tuple[int, ...]:
        """As the network gets them. An edge with no features has one, which is 1."""
        if self.links:
            return self.links.shape[0], _width(self.edges, 1) if self.edges else 1
        return (*self.edges.shape[:2], _width(self.edges, 2)) if self.edges else ()

    def resized(self, rows: int) -> dict[Leaf, Leaf]:
        """What becomes of each leaf that has an axis for the rows."""
        axes = dict.fromkeys(self.row_leaves, 1)
        axes |= {self.edges: 2} if self.edges and not self.links else {}
        return {a: changed(a, shape=(*[rows] * n, *a.shape[n:])) for a, n in axes.items()}


def table_of_list(path: KeyPath, space: Any) -> Table:
    """Of a Sequence, a Repeated or a Graph. Each array of an item is a column."""
    if isinstance(space, spaces.Graph):
        listed = Listed(path=path, form="graph")
        columns = tuple(_columns(listed, (*path, "nodes"), space.node_space))
        of_edges = changed(listed, role="edges")
        edges = (
            None
            if space.edge_space is None
            else next(_columns(of_edges, (*path, "edges"), space.edge_space), None)
        )
        links = _own(changed(listed, role="links"), "edge_links", "numbers", "int64", 2)
    else:
        listed = Listed(path=path, form="stacked" if getattr(space, "stack", False) else "items")
        columns, edges, links = tuple(_columns(listed, path, _item_of(space))), None, None
    if not columns:
        raise UserError(
            f"{path_name(path)} holds no numbers for the network to read: it is {space!s:.80}. Add it "
            "to env.ignore_keys."
        )
    listed = changed(listed, first=columns[0].path[len(path) :])
    columns = tuple(changed(column, listed=listed) for column in columns)
    flags = _own(changed(listed, role="present"), "present", "bits", "bool")
    return Table(columns=columns, flags=flags, edges=edges, links=links)


def space_of(leaf: Leaf, space: Any) -> Any:
    """Within the observation's. For a column of a list, that of one row."""
    outer = leaf.listed.path if leaf.listed else leaf.path
    space = functools.reduce(operator.getitem, outer, space)
    if isinstance(space, spaces.Graph):
        return space.node_space if leaf.path[-1] == "nodes" else space.edge_space
    item = _item_of(space) if leaf.listed else space
    return functools.reduce(operator.getitem, leaf.path[len(outer) :], item)


def _item_of(space: Any) -> Any:
    return space.feature_space if isinstance(space, spaces.Sequence) else space.child_space


def _columns(listed: Listed, root: KeyPath, item: gym.Space) -> Iterator[Leaf]:
    for path, part in walk(item, root):
        if is_list(part):
            raise UserError(
                f"{path_name(listed.path)} is a list of lists, which is not supported. Pad the inner "
                "ones into a Box, or add it to env.ignore_keys."
            )
        if is_text(part) or not all((leaf := leaf_of(path, part)).shape):
            continue
        if sum(leaf.sizes) > _MOST_CATEGORIES:
            raise UserError(
                f"{leaf.name} has {sum(leaf.sizes):,} categories, and in a list the limit is "
                f"{_MOST_CATEGORIES:,}. Declare it as a Box if it is a quantity."
            )
        kind = leaf.kind.replace("image", "numbers")
        yield changed(leaf, kind=kind, shape=(_FEWEST_ROWS, *leaf.shape), listed=listed)


def _own(listed: Listed, key: str, kind: Any, dtype: str, *shape: int) -> Leaf:
    path = (*listed.path, key)
    return Leaf(path=path, kind=kind, shape=(_FEWEST_ROWS, *shape), dtype=dtype, listed=listed)


def _width(leaf: Leaf, leading_axes: int) -> int:
    """Categories are one-hot."""
    return sum(leaf.sizes) or math.prod(leaf.shape[leading_axes:])
