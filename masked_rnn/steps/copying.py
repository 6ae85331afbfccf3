"""Take one array out of one observation, before another env steps. Only its form is checked here."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np

from masked_rnn.errors import ObservationError
from masked_rnn.spaces.leaves import KeyPath, Leaf, Listed, path_name

from .ragged import padded


class Copied:
    """An observation whose arrays have been copied already."""

    def __init__(self, leaves: Sequence[Leaf], arrays: Sequence[np.ndarray]) -> None:
        self.arrays = {(a.path, a.listed): x for a, x in zip(leaves, arrays, strict=True)}


def copy_array(value: Any, leaf: Leaf) -> np.ndarray:
    """In the shape of its space. That of a list is padded to at least so many rows."""
    if type(value) is Copied:
        return value.arrays[leaf.path, leaf.listed]
    if leaf.listed:
        return padded(_of_list(_at(value, leaf.listed.path), leaf, leaf.listed), leaf.shape[0], 0)
    return _in_shape(_at(value, leaf.path), leaf, leaf.shape)


def length_of_list(observation: Any, flags: Leaf) -> int:
    assert flags.listed
    return len(_of_list(_at(observation, flags.listed.path), flags, flags.listed))


def _at(value: Any, path: KeyPath, root: KeyPath = ()) -> Any:
    for depth, key in enumerate(path):
        try:
            value = value[key]
        except (KeyError, IndexError, TypeError):
            is_dict = isinstance(value, Mapping)
            found = f"its keys are {list(value)}" if is_dict else f"it is {value!r:.80}"
            raise ObservationError(
                f"{path_name((*root, *path[:depth]))} has no key {key!r}: {found}. Give every key "
                "that the observation_space declares.",
                topic=(*root, *path[: depth + 1]),
            ) from None
    return value


def _in_shape(value: Any, leaf: Leaf, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(value).copy()
    except ValueError:  # a ragged list
        array = np.empty(0, object)
    if array.dtype.kind not in "biuf":
        raise ObservationError(
            f"{leaf.name} is outside its space: {value!r:.80} is not numeric.", topic=(leaf, "type")
        )
    if array.shape == shape:
        return array
    if array.shape[:1] == (0,) and not leaf.listed:
        raise ObservationError(
            f"{leaf.name} is empty. For a set with no rows, give one that is absent.",
            topic=(leaf, "empty"),
        )
    if array.squeeze().shape != tuple(side for side in shape if side != 1):
        raise ObservationError(
            f"{leaf.name} is outside its space: it has shape {array.shape}, and the space has "
            f"shape {shape}. Fix the value or the observation_space.",
            topic=(leaf, "shape"),
        )
    return array.reshape(shape)


def _of_list(value: Any, leaf: Leaf, listed: Listed) -> np.ndarray:
    if listed.form == "graph":
        return _of_graph(value, leaf, listed)
    inner = listed.first if listed.role == "present" else leaf.path[len(listed.path) :]
    rows = _at(value, inner, listed.path) if listed.form == "stacked" else value
    if listed.role == "present":
        return np.ones(_length(rows, leaf), bool)
    if listed.form == "stacked":
        return _rows(rows, leaf, _length(_at(value, listed.first, listed.path), leaf))
    count = _length(rows, leaf)
    return _rows([_at(item, inner, listed.path) for item in rows] if inner else rows, leaf, count)


def _of_graph(graph: Any, leaf: Leaf, listed: Listed) -> np.ndarray:
    if not (isinstance(graph, tuple) and len(graph) == 3):
        raise ObservationError(
            f"{path_name(listed.path)} is outside its space: it is {graph!r:.80}. Give a "
            "GraphInstance(nodes, edges, edge_links).",
            topic=(listed.path, "type"),
        )
    nodes, edges, links = (() if each is None else each for each in graph)
    if listed.role == "present":
        return np.ones(_length(nodes, leaf), bool)
    if listed.role == "column":
        return _rows(nodes, leaf, _length(nodes, leaf))
    if listed.role == "edges":
        return _rows(edges, leaf, _length(links, leaf))
    ends = _rows(links, leaf, _length(links, leaf))
    if (strange := ends[~((ends >= 0) & (ends < _length(nodes, leaf)) & (ends % 1 == 0))]).size:
        raise ObservationError(
            f"{leaf.name} names the node {strange[0]}, and the graph has {len(nodes)} nodes. Give a "
            "row (from, to) for each edge, with nodes counted from 0.",
            topic=(leaf, "bounds"),
        )
    return ends.astype(np.int32) + 1  # 0 pads


def _rows(value: Any, leaf: Leaf, count: int) -> np.ndarray:
    if not (count or _length(value, leaf)):
        return np.zeros((0, *leaf.shape[1:]), leaf.dtype)
    return _in_shape(value, leaf, (count, *leaf.shape[1:]))


def _length(value: Any, leaf: Leaf) -> int:
    if (
        not isinstance(value, Sized)
        or isinstance(value, Mapping | str)
        or getattr(value, "ndim", 1) == 0
    ):
        raise ObservationError(
            f"{leaf.name} is outside its space: {value!r:.80} is no list.",
            topic=(leaf.listed, "type"),
        )
    return len(value)
