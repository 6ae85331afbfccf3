"""From what envs give to a batch of named arrays, as `spec.py` describes them.

`copy_array` takes one env's array before another env steps. `Packer.pack` does the rest, for
training on every runner, `check`, `evaluate` and `Agent`.
"""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from masked_rnn.errors import ObservationError, Report, raise_fault
from masked_rnn.spaces.layout import PREV_ACTION, PREV_AMOUNTS, PREV_REWARD, Layout
from masked_rnn.spaces.leaves import Leaf
from masked_rnn.spec import MASK

from .bounds import LARGEST, Bounds, spell
from .ragged import stacked
from .set_packing import SetPacker

Observation = dict[str, np.ndarray]


class Packer:
    def __init__(self, layout: Layout, bounded_by: Sequence[gym.Space] = ()) -> None:
        """With each row's observation space in `bounded_by`, each Box must keep to its bounds."""
        self._layout = layout
        self._bounds = {
            name: Bounds(leaf, bounded_by) for name, leaf in layout.named_leaves.items()
        }
        self._sets = {name: SetPacker(layout, name, self._bounds) for name in layout.named_sets}
        self._plain = {layout.names[leaf] for leaf in layout.plain_leaves}

    def pack(
        self,
        copies: Sequence[Sequence[np.ndarray]],
        masks: np.ndarray,
        prev_actions: Sequence[Any],
        prev_rewards: np.ndarray,
        report: Report = raise_fault,
        prev_sets: Sequence[Observation] = (),
    ) -> Observation:
        """Each argument has a row per env. A previous action is the network's, or None at first.

        `prev_sets` are the `picked_sets` of the step at which that action was chosen.
        """
        arrays = list(map(stacked, zip(*copies, strict=True)))
        previous = self._previous(prev_actions, prev_sets) if self._layout.prev_action else {}
        return self.pack_stacked(arrays, masks, previous, prev_rewards, report)

    def pack_stacked(
        self,
        leaves: Sequence[np.ndarray],
        masks: np.ndarray,
        previous: Observation,
        prev_rewards: np.ndarray,
        report: Report,
    ) -> Observation:
        """`leaves` has an array for each of the layout's leaves, with a row per env."""
        layout, packed = self._layout, {}
        arrays = dict(zip(layout.named_leaves, leaves, strict=True))
        for name, leaf in layout.named_leaves.items():
            if name in self._plain:
                packed[name] = _compact(self._bounds[name].check(arrays[name], report), leaf)
        for each in self._sets.values():
            packed |= each.pack(arrays, report)
        if layout.prev_reward:
            packed[PREV_REWARD] = prev_rewards[:, None]
        packed |= previous
        if layout.actions.choices:
            packed[MASK] = masks.view(np.uint8)
        return packed

    def previous_of(
        self, actions: np.ndarray, taken: np.ndarray, before: Observation
    ) -> Observation:
        """The arrays of the previous action, where one was `taken`, at the packed step `before`."""
        layout, packed = self._layout, {}
        if not layout.prev_action:
            return {}
        indices, amounts = layout.actions.as_input(actions, taken)
        for name, (axis, picked) in layout.prev_rows.items():
            packed[name] = np.zeros((len(actions), layout.named_sets[picked].shape[1]))
            if taken.any():
                rows, offset = before[picked], layout.picked[picked].offset
                choices, count = indices[:, axis] - 1, rows.shape[1]
                is_row = taken & (choices >= offset) & (choices < offset + count)
                packed[name][is_row] = rows[is_row, choices[is_row] - offset]
                ordinary = np.where(choices < offset, choices, choices - count)
                indices[:, axis] = taken * np.where(is_row, 1, ordinary + 2)
        if indices.size:
            packed[PREV_ACTION] = indices
        if amounts.size:
            packed[PREV_AMOUNTS if indices.size else PREV_ACTION] = amounts
        return packed

    def picked_sets(self, packed: Observation) -> list[Observation]:
        """For each env, what the next step's previous action needs of this one."""
        names = [name for _, name in self._layout.prev_rows.values()]
        count = len(packed[names[0]]) if names else 0
        return [{name: packed[name][env].copy() for name in names} for env in range(count)]

    def _previous(self, actions: Sequence[Any], sets: Sequence[Observation]) -> Observation:
        taken = np.array([action is not None for action in actions])
        none = np.zeros(self._layout.actions.network_shape)
        rows = np.array([np.ravel(none if action is None else action) for action in actions], float)
        if not self._layout.prev_rows:
            return self.previous_of(rows, taken, {})
        # Each episode's set may have had another number of rows.
        each = [
            self.previous_of(
                rows[[env]],
                taken[[env]],
                {n: x[None] for n, x in sets[env].items()} if taken[env] else {},
            )
            for env in range(len(rows))
        ]
        return {name: np.concatenate([own[name] for own in each]) for name in each[0]}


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


def check_reward(reward: Any) -> float:
    if type(reward) is float and -LARGEST <= reward <= LARGEST:
        return reward
    try:
        value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        fix = (
            " If each is one player's, make observation_space and action_space Tuples with a place "
            "for each player, or use PettingZoo's API. Otherwise add them up, in the env or in "
            "wrap_env of custom.py."
        ) * isinstance(reward, list | tuple | np.ndarray | dict)
        raise ObservationError(
            f"The reward must be one number, not {reward!r:.80}.{fix}", topic="reward"
        ) from None
    if not abs(value) <= LARGEST:
        raise ObservationError(
            f"The reward is not finite: it is {spell(value)}. Fix the env: look for a division "
            "by zero, and make penalties finite.",
            topic="infinite reward",
        )
    return value
