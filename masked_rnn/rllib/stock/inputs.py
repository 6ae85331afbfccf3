"""From an observation as RLlib delivers it to the network's named arrays, in either framework."""

import math
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from masked_rnn.common.legality import cut
from masked_rnn.errors import MaskError, ObservationError
from masked_rnn.settings import EnvSettings
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import (
    ABSENT,
    KeyPath,
    Leaf,
    as_path,
    look_up,
    part_at,
    path_name,
    walk,
)
from masked_rnn.spaces.mask_formats import flat_mask
from masked_rnn.spec import MASK, PRESENT

_FIRST_NUMBER = 2  # `flat_mask` gives 1 for a choice that the mask does not cover
NOT_FLAGS = (
    "The action mask holds a value other than 0 and 1. Keep filters and connectors off it, and "
    "give the model an observation from the env, not a sample of a space."
)
NOT_NUMBERS = (
    "The policy's output is NaN. Look for NaN or infinity in the observations and rewards. If "
    "they have none, training has diverged: scale them, or lower the learning rate."
)


class Framework(NamedTuple):
    """What torch and TensorFlow spell differently. `module` has the rest."""

    module: ModuleType
    floats: Callable[[Any], Any]
    columns: Callable[[Any, np.ndarray], Any]  # x[:, indices]


def numbered_mask(space: gym.Space, actions: Actions, settings: EnvSettings) -> Any:
    """A mask whose entries are numbered, so that `flat_mask` shows where each goes."""
    if settings.mask == "none" or not actions.choices:
        return None
    arrays, first = [], _FIRST_NUMBER
    for _, part in _mask_parts(space, settings):
        arrays.append(first + np.arange(math.prod(part.shape or ())).reshape(part.shape or ()))
        first += arrays[-1].size
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def _mask_parts(space: gym.Space, settings: EnvSettings) -> list[tuple[KeyPath, gym.Space]]:
    path = as_path(settings.mask_key)
    try:
        part = part_at(space, path, "mask_key")
    except ValueError as fault:
        raise MaskError(
            f"{fault} A model sees only the observation, so the mask must be in it. To train "
            'with no mask, add the option "mask": "none".'
        ) from None
    parts = list(walk(part, path))
    kinds = spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete
    if isinstance(part, spaces.Dict) or not all(isinstance(own, kinds) for _, own in parts):
        raise MaskError(
            f"{path_name(path)} is {part!s:.80}. A mask is a Box or MultiBinary of flags, or a "
            "Tuple with one for each axis."
        )
    return parts


class Inputs:
    def __init__(
        self,
        layout: Layout,
        space: gym.Space,
        settings: EnvSettings,
        framework: Framework,
        is_one_hot: bool = False,
    ) -> None:
        """The old stack's preprocessor makes categories one-hot."""
        self._layout, self._settings = layout, settings
        self._spaces = {leaf: part_at(space, leaf.path, "") for leaf in layout.leaves}
        self._scales = {
            leaf: float(np.abs([part.low, part.high], dtype=float).max() or 1)
            for leaf, part in self._spaces.items()
            if leaf.byte_type and isinstance(part, spaces.Box)
        }
        self._is_one_hot, self._floats, self._columns = is_one_hot, *framework[1:]
        self._module_name = framework.module.__name__  # a module cannot be copied or pickled
        self._mask_parts: list[tuple[KeyPath, gym.Space]] = []
        self._places = np.ones(layout.actions.mask_size, np.int64)
        if (numbers := numbered_mask(space, layout.actions, settings)) is not None:
            self._mask_parts = _mask_parts(space, settings)
            form = settings.mask_format.replace("forbidden", "flags")
            self._places = flat_mask(numbers, layout.actions, form, settings.mask_axes)

    @property
    def _ops(self) -> Any:
        return sys.modules[self._module_name]

    def parts_of(self, observation: Any) -> dict[KeyPath, Any]:
        """Those that the network needs."""
        paths = [*(leaf.path for leaf in self._layout.leaves), *dict(self._mask_parts)]
        parts = {path: look_up(observation, path) for path in paths}
        for path in (path for path in paths if parts[path] is ABSENT):
            raise ObservationError(
                f"{path_name(path)} is missing. Give every key that the observation_space "
                "declares, and use no connector that flattens the observation."
            )
        return parts

    def __call__(self, parts: dict[KeyPath, Any], steps: Sequence[Any]) -> dict[str, Any]:
        """Floats, each of the shape [B,T,...]. `steps` is [B,T], however the arrays have them."""
        layout, ops = self._layout, self._ops
        rows = {leaf: self._leaf(parts[leaf.path], leaf) for leaf in layout.leaves}
        arrays = {
            layout.names[leaf]: ops.reshape(rows[leaf], [*steps, *leaf.shape])
            for leaf in layout.plain_leaves
        }
        for name, table in layout.named_sets.items():
            by_row = {
                a: ops.reshape(rows[a], [*steps, a.shape[0], math.prod(a.shape[1:])])
                for a in table.leaves
            }
            arrays[name] = ops.concat([by_row[column] for column in table.columns], -1)
            arrays[name + PRESENT] = (by_row[table.flags] if table.flags else arrays[name]).any(-1)
        if layout.actions.choices:
            one = ops.ones_like(next(iter(rows.values()))[:, :1])
            flags = [self._flags(parts[path], part) for path, part in self._mask_parts]
            mask = self._columns(ops.concat([one, one, *flags], 1), self._places)
            arrays[MASK] = ops.reshape(mask, [*steps, len(self._places)])
        return arrays

    def _leaf(self, array: Any, leaf: Leaf) -> Any:
        """[N,size]"""
        x = self._rows(array, self._spaces[leaf])
        return x / self._scales[leaf] if leaf in self._scales else x

    def _flags(self, array: Any, part: gym.Space) -> Any:
        flags = self._rows(array, part)
        return 1 - flags if self._settings.mask_format == "forbidden" else flags

    def _rows(self, array: Any, part: gym.Space) -> Any:
        """[N,size]. A category is its index from 0."""
        ops, x = self._ops, self._floats(array)
        if not isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
            return ops.reshape(x, [-1, math.prod(part.shape or ())])
        sizes = np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec).tolist()
        if self._is_one_hot:
            pieces = cut(ops.reshape(x, [-1, sum(sizes)]), sizes)
            return self._floats(ops.stack([ops.argmax(piece, 1) for piece in pieces], 1))
        x, starts = ops.reshape(x, [-1, len(sizes)]), np.ravel(part.start).tolist()
        return ops.stack([x[:, i] - s for i, s in enumerate(starts)], 1) if any(starts) else x
