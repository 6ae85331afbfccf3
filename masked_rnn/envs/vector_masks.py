"""The masks of all rows of a vector env, read at once."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from masked_rnn.errors import MaskError
from masked_rnn.settings import EnvSettings
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.leaves import ABSENT, as_path, look_up
from masked_rnn.spaces.mask_formats import flat_mask, shape_of
from masked_rnn.steps.masks import MaskReader

from .vector_api import VectorAPI, row_of


class VectorMasks(MaskReader):
    def __init__(self, settings: EnvSettings, actions: Actions, vector: VectorAPI) -> None:
        super().__init__(settings, actions, vector.env)
        self._vector = vector
        self._places: dict[Any, np.ndarray] = {}  # by the shapes of a mask's arrays

    def of_rows(self, observation: Any, info: Any, due: np.ndarray) -> np.ndarray:
        """[N,mask_size], not yet checked. Rows that are not `due` to act have only legal actions."""
        if not (self._sources and due.any()):
            return np.ones((len(due), self.all_legal.size), bool)
        batch = self.as_given(observation, info)
        if self.source == "info":
            *parents, key = as_path(self._settings.mask_key)
            flags = look_up(info, (*parents, f"_{key}"))
            if flags is not ABSENT and (due & ~np.asarray(flags)).any():
                raise MaskError(
                    f"A row of the vector env has no {key!r} in its info. Give it at each step."
                )
            batch = _without_flags(batch)
        masks = self._flat(batch, due)
        return masks if due.all() else np.where(due[:, None], masks, True)

    def _at(self, source: str, observation: Any, info: Any) -> Any:
        if source != "method":
            return super()._at(source, observation, info)
        found = self._vector.attribute(self._settings.mask_attribute)
        return found() if callable(found) else found

    def _flat(self, batch: Any, due: np.ndarray) -> np.ndarray:
        if isinstance(batch, list) and shape_of(batch)[1:] == self._plain:
            batch = np.array(batch)
        arrays = [x if isinstance(x, list) else np.asarray(x) for x in _arrays_in(batch)]
        for array in arrays:
            if (len(array) if isinstance(array, list) or array.ndim else 0) != len(due):
                raise MaskError(
                    f"The vector env has {len(due)} rows, and its mask has the shape {shape_of(array)}. "
                    "Give a mask for each row, on the first axis."
                )
        is_numeric = all(isinstance(x, np.ndarray) and x.dtype.kind in "biuf" for x in arrays)
        if self._format == "indices" or not is_numeric:  # each row is an object of its own
            rows = enumerate(due.tolist())
            return np.array([self.copy(row_of(batch, r)) if d else self.all_legal for r, d in rows])
        shapes = tuple(map(np.shape, arrays))
        if not isinstance(batch, Mapping | tuple) and shapes[0][1:] == self._plain:
            return np.asarray(batch)
        if shapes not in self._places:
            form = self._format.replace("forbidden", "flags")
            numbers = _numbered(batch, [2])
            self._places[shapes] = flat_mask(numbers, self._actions, form, self._settings.mask_axes)
        flags = np.concatenate([np.reshape(x, (len(due), -1)) for x in arrays], axis=1)
        if self._format == "forbidden":  # a value other than 0 and 1 stays, to be reported
            flags = np.where(flags == 0, True, flags * (flags != 1))
        always = np.ones((len(due), 2), flags.dtype)
        return np.concatenate([always, flags], axis=1)[:, self._places[shapes].astype(np.intp)]


def _arrays_in(batch: Any) -> Iterator[Any]:
    if isinstance(batch, Mapping | tuple):
        for inner in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _arrays_in(inner)
    elif batch is not None:
        yield batch


def _numbered(batch: Any, first: list[int]) -> Any:
    """One row whose entries are their own places. Read as a mask, it tells where each one goes."""
    if isinstance(batch, Mapping):
        return {key: _numbered(inner, first) for key, inner in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_numbered(inner, first) for inner in batch)
    if batch is None:
        return None
    row = np.asarray(batch)[0]
    first[0] += row.size
    return np.arange(first[0] - row.size, first[0]).reshape(row.shape)


def _without_flags(batch: Any) -> Any:
    """Gymnasium adds `_KEY` at each level of a nested info."""
    if not isinstance(batch, Mapping):
        return batch
    flags = {f"_{key}" for key in batch}
    return {key: _without_flags(inner) for key, inner in batch.items() if key not in flags}
