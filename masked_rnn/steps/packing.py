"""From what envs give to a batch of named arrays, as `spec.py` describes them.

`copy_array` takes one env's array before another env steps. `Packer.pack` does the rest, for
training on every runner, `check`, `evaluate` and `Agent`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from masked_rnn.errors import ObservationError, Report, raise_fault
from masked_rnn.spaces.layout import PREV_ACTION, PREV_AMOUNTS, PREV_REWARD, Layout
from masked_rnn.spaces.leaves import Leaf, look_up, path_name
from masked_rnn.spaces.mask_formats import shape_of
from masked_rnn.spec import MASK, PRESENT

from .bounds import LARGEST, Bounds, spell

Observation = dict[str, np.ndarray]


class Packer:
    def __init__(self, layout: Layout, bounded_by: Sequence[gym.Space] = ()) -> None:
        """With each row's observation space in `bounded_by`, each Box must keep to its bounds."""
        self._layout = layout
        self._bounds = {
            name: Bounds(leaf, bounded_by) for name, leaf in layout.named_leaves.items()
        }
        self._sets = {
            name: (
                [layout.names[leaf] for leaf in table.columns],
                table.flags and layout.names[table.flags],
            )
            for name, table in layout.named_sets.items()
        }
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
        stacked = list(map(np.array, zip(*copies, strict=True)))
        previous = self._previous(prev_actions, prev_sets) if self._layout.prev_action else {}
        return self.pack_stacked(stacked, masks, previous, prev_rewards, report)

    def pack_stacked(
        self,
        stacked: Sequence[np.ndarray],
        masks: np.ndarray,
        previous: Observation,
        prev_rewards: np.ndarray,
        report: Report,
    ) -> Observation:
        """`stacked` has an array for each of the layout's leaves, with a row per env."""
        layout, packed = self._layout, {}
        arrays = dict(zip(layout.named_leaves, stacked, strict=True))
        for name, leaf in layout.named_leaves.items():
            if name in self._plain:
                packed[name] = _compact(self._bounds[name].check(arrays[name], report), leaf)
        for name in self._sets:
            packed[name], packed[name + PRESENT] = self._join(name, arrays, report)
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
                rows, choices = before[picked], indices[:, axis] - 1
                envs = np.flatnonzero(taken & (choices < rows.shape[1]))
                packed[name][envs] = rows[envs, choices[envs]]
                indices[:, axis] = taken * np.maximum(choices - rows.shape[1] + 2, 1)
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

    def _join(
        self, name: str, arrays: Observation, report: Report
    ) -> tuple[np.ndarray, np.ndarray]:
        """A set's rows, with zeros for those that are absent, and a flag for each."""
        columns, flags = self._sets[name]

        def joined(parts: Iterable[np.ndarray]) -> Any:
            return np.concatenate([np.atleast_3d(part) for part in parts], axis=-1)

        if flags:
            present = joined([self._bounds[flags].check(arrays[flags], report)]).any(axis=-1)
        else:
            present = joined(arrays[column] for column in columns).any(axis=-1)
        rows = joined(self._bounds[c].check(arrays[c], report, present) for c in columns)
        return np.where(present[..., None], rows, 0.0), present.view(np.uint8)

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
                "that the observation_space declares.",
                topic=leaf.path[: depth + 1],
            ) from None
    try:
        array = np.asarray(value).copy()
    except ValueError:  # a ragged list
        array = np.empty(0, object)
    if array.dtype.kind not in "biuf":
        raise ObservationError(
            f"{leaf.name} is outside its space: {value!r:.80} is not numeric.", topic=(leaf, "type")
        )
    if array.shape == leaf.shape:
        return array
    if array.shape[:1] == (0,):
        raise ObservationError(
            f"{leaf.name} is empty. For a set with no rows, give one that is absent.",
            topic=(leaf, "empty"),
        )
    if array.squeeze().shape != tuple(side for side in leaf.shape if side != 1):
        raise ObservationError(
            f"{leaf.name} is outside its space: it has shape {array.shape}, and the space has "
            f"shape {leaf.shape}. Fix the value or the observation_space.",
            topic=(leaf, "shape"),
        )
    return array.reshape(leaf.shape)


def count_rows(observation: Any, layout: Layout) -> tuple[int, ...]:
    """Of each set. Where that makes no sense, the layout's, so that `copy_array` says why."""
    if not layout.sets:
        return ()
    shapes = [(t.key.shape, shape_of(look_up(observation, t.key.path))) for t in layout.sets]
    return tuple(
        given[0] if given and given[0] and given[1:] == declared[1:] else declared[0]
        for declared, given in shapes
    )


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
