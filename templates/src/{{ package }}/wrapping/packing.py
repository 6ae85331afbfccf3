"""From what envs give to a batch of named arrays, as `network/spec.py` describes them.

`copy_array` takes one env's array before another env steps. `Packer.pack` does the rest, for
training on every runner, `check`, `evaluate` and `Agent`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ..errors import ObservationError, Report, raise_fault
from ..network.spec import MASK
from .bounds import LARGEST, Bounds, spell
from .layout import PREV_ACTION, PREV_REWARD, Layout
from .leaves import Leaf, path_name

Observation = dict[str, np.ndarray]


class Packer:
    def __init__(self, layout: Layout, bounded_by: Sequence[gym.Space] = ()) -> None:
        """With each row's observation space in `bounded_by`, each Box must keep to its bounds."""
        self._layout = layout
        self._bounds = [Bounds(leaf, bounded_by) for leaf in layout.leaves]

    def pack(
        self,
        copies: Sequence[Sequence[np.ndarray]],
        masks: np.ndarray,
        prev_actions: Sequence[Any],
        prev_rewards: np.ndarray,
        report: Report = raise_fault,
    ) -> Observation:
        """Each argument has a row per env. A previous action is the network's, or None at first."""
        layout, packed = self._layout, {}
        for column, (name, leaf) in enumerate(layout.named_leaves.items()):
            array = np.array([copy[column] for copy in copies])
            packed[name] = _compact(self._bounds[column].check(array, report), leaf)
        if layout.prev_reward:
            packed[PREV_REWARD] = prev_rewards[:, None]
        if layout.prev_action:
            packed[PREV_ACTION] = layout.actions.as_input(prev_actions)
        if layout.actions.choices:
            packed[MASK] = masks.view(np.uint8)
        return packed


def _compact(array: np.ndarray, leaf: Leaf) -> np.ndarray:
    if leaf.kind == "categories":
        return (array - np.reshape(leaf.starts, leaf.shape)).astype(np.int32)
    if leaf.kind == "bits":
        return array.astype(np.uint8)
    if leaf.byte_type is None or array.dtype == leaf.byte_type:
        return array
    # Some envs declare bytes and give fractions, which must not be rounded away.
    floats = array.astype(np.float64).clip(-1e30, 1e30).astype(np.float32)
    as_bytes = floats.clip(-128, 255).astype(np.int16).astype(leaf.byte_type)
    return as_bytes if np.array_equal(as_bytes, floats) else floats


def copy_array(value: Any, leaf: Leaf) -> np.ndarray:
    """One array of one observation, in the shape of its space."""
    for depth, key in enumerate(leaf.path):
        try:
            value = value[key]
        except (KeyError, IndexError, TypeError):
            is_dict = isinstance(value, Mapping)
            found = f"its keys are {list(value)}" if is_dict else f"it is {value!r:.80}"
            raise ObservationError(
                f"{path_name(leaf.path[:depth])} has no key {key!r}: {found}. Give every key "
                "that the observation_space declares."
            ) from None
    try:
        array = np.asarray(value).copy()
    except ValueError:  # a ragged list
        array = np.empty(0, object)
    if array.dtype.kind not in "biuf":
        raise ObservationError(f"{leaf.name} is outside its space: {value!r:.80} is not numeric.")
    if array.shape == leaf.shape:
        return array
    if array.squeeze().shape != tuple(side for side in leaf.shape if side != 1):
        raise ObservationError(
            f"{leaf.name} is outside its space: it has shape {array.shape}, and the space has "
            f"shape {leaf.shape}. Fix the value or the observation_space."
        )
    return array.reshape(leaf.shape)


def check_reward(reward: Any) -> float:
    try:
        value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise ObservationError(f"The reward must be one number, not {reward!r:.80}.") from None
    if not abs(value) <= LARGEST:
        raise ObservationError(
            f"The reward is not finite: it is {spell(value)}. Fix the env: look for a division "
            "by zero, and make penalties finite."
        )
    return value
