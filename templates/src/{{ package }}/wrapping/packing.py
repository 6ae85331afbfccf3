"""Check one step's inputs and copy them into a flat vector, laid out as in `network/spec.py`."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from ..errors import ObservationError, UserError
from .layout import Layout, Leaf, path_name

LARGEST = 1e100  # beyond float32, and its square is still a float64

Report = Callable[[UserError], None]


def raise_fault(fault: UserError) -> NoReturn:
    raise fault


class Packer:
    def __init__(self, layout: Layout, bounded_by: gym.Space | None = None) -> None:
        """With the env's observation space as `bounded_by`, each Box must keep to its bounds."""
        self._layout = layout
        self.slots: list[tuple[Leaf, slice]] = []
        end = 0
        for leaf in layout.leaves:
            self.slots.append((leaf, slice(end, end := end + leaf.size)))
        self.reward_slot = slice(end, end := end + layout.prev_reward)
        axes = len(layout.actions.choices) + len(layout.actions.low)
        self.action_slot = slice(end, end := end + axes * layout.prev_action)
        self.mask_slot = slice(end, end := end + sum(layout.actions.choices))
        self.size = end

        self.low, self.high = np.full(end, -LARGEST), np.full(end, LARGEST)
        for leaf, slot in self.slots:
            low, high = _bounds(leaf, bounded_by)
            self.low[slot] = np.maximum(low, -LARGEST)
            self.high[slot] = np.minimum(high, LARGEST)

    def pack(
        self,
        observation: Any,
        mask: np.ndarray,
        prev_action: Any,
        prev_reward: float,
        report: Report = raise_fault,
    ) -> np.ndarray:
        """A new float64 vector. `prev_action` is in the network's terms, or None at the start."""
        vector = np.zeros(self.size)
        for leaf, slot in self.slots:
            try:
                vector[slot] = _read(observation, leaf)
            except ObservationError as fault:
                report(fault)
                vector[slot] = np.clip(0.0, self.low[slot], self.high[slot])
        # One comparison finds NaN, infinity and values out of bounds.
        inside = (vector >= self.low) & (vector <= self.high)
        if np.count_nonzero(inside) != self.size:
            self._report_values(vector, inside, report)

        self.pack_previous(vector, prev_action, prev_reward)
        vector[self.mask_slot] = mask
        return vector

    def pack_previous(self, vectors: np.ndarray, action: Any, reward: Any) -> None:
        """For one vector, or for rows of them. Zeros stand for the start of an episode."""
        layout = self._layout
        if layout.prev_reward:
            vectors[..., self.reward_slot.start] = reward
        if layout.prev_action and action is not None:
            slot = vectors[..., self.action_slot]
            rows = np.reshape(action, (-1, slot.shape[-1]))
            slot[:] = layout.actions.as_input(rows).reshape(slot.shape)

    def _report_values(self, vector: np.ndarray, inside: np.ndarray, report: Report) -> None:
        for leaf, slot in self.slots:
            outside = slot.start + np.flatnonzero(~inside[slot])
            if not outside.size:
                continue
            index = max(outside, key=lambda i: not math.isfinite(vector[i]))
            value, low, high = vector[index], self.low[index], self.high[index]
            if not abs(value) <= LARGEST:
                message = (
                    f"{leaf.name} is not finite: it holds {_spell(value)}. Fix the env: look for "
                    "a division by zero, or a value that is never set."
                )
            else:
                is_box = leaf.kind in ("numbers", "image")
                message = (
                    f"{leaf.name} is outside its space: it holds {value:g}, and the bounds are "
                    f"{low:g} to {high:g}. Fix the value or widen the observation_space"
                    f"{', or set env.check_bounds = false' if is_box else ''}."
                )
            report(ObservationError(message.replace("1e+100", "inf")))
            vector[outside] = np.clip(0.0, self.low[outside], self.high[outside])


def check_reward(reward: Any) -> float:
    try:
        value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise ObservationError(f"The reward must be one number, not {reward!r:.80}.") from None
    if not abs(value) <= LARGEST:
        raise ObservationError(
            f"The reward is not finite: it is {_spell(value)}. Fix the env: look for a division "
            "by zero, and make penalties finite."
        )
    return value


def _spell(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:g}"


def _read(observation: Any, leaf: Leaf) -> np.ndarray:
    value = observation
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
        array = np.asarray(value)
    except ValueError:  # a ragged list
        array = np.empty(0, object)
    kind = array.dtype.kind
    if kind not in "biuf":
        raise ObservationError(f"{leaf.name} is outside its space: {value!r:.80} is not numeric.")
    if array.shape != leaf.shape:
        if array.squeeze().shape != tuple(side for side in leaf.shape if side != 1):
            raise ObservationError(
                f"{leaf.name} is outside its space: it has shape {array.shape}, and the space "
                f"has shape {leaf.shape}. Fix the value or the observation_space."
            )
        array = array.reshape(leaf.shape)
    if kind == "f" and leaf.kind in ("categories", "bits") and (np.modf(array)[0] ** 2 > 0).any():
        raise ObservationError(
            f"{leaf.name} is outside its space: {value!r:.80} is not whole. Declare it as a Box."
        )
    return _flatten(array, leaf)


def _flatten(array: np.ndarray, leaf: Leaf) -> np.ndarray:
    return (array.transpose(1, 2, 0) if leaf.channels_first else array).ravel()


def _bounds(leaf: Leaf, space: Any) -> tuple[Any, Any]:
    if leaf.kind == "categories":
        return leaf.starts, np.add(leaf.starts, leaf.sizes) - 1
    if leaf.kind == "bits":
        return 0, 1
    if space is None:
        return -np.inf, np.inf
    for key in leaf.path:
        space = space[key]
    low, high = (_flatten(bound, leaf).astype(np.float64) for bound in (space.low, space.high))
    # A float64 value at the bound may lie just beyond that bound as a float32.
    return low - 1e-6 * np.abs(low), high + 1e-6 * np.abs(high)
