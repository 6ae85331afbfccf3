"""From a mask as the env writes it to a flat copy, with an entry for each choice of each axis."""

from collections.abc import Set
from typing import Any

import numpy as np

from ..errors import MaskError
from .actions import Actions

INDICES_HINT = 'If it lists the legal actions, set env.mask_format = "indices".'


def from_flags(mask: Any, actions: Actions, is_per_axis: bool = False) -> np.ndarray:
    flat, choices = flatten_mask(mask), actions.choices
    if flat.size == actions.offsets[-1] + choices[-1]:
        return flat
    shape = _shape(mask)
    if len(choices) > 1 and shape == choices and not is_per_axis:
        may_be_padded = shape == (len(choices), max(choices))
        raise MaskError(
            f"The action mask has the shape {shape}, like one over combinations of choices, which "
            "is not supported. "
            + 'If it is a row per axis, padded, set env.mask_format = "per_axis". ' * may_be_padded
            + "For combinations, use a Discrete action with a choice for each."
        )
    if (
        len(choices) > 1
        and len(shape) == 2
        and shape[0] == len(choices)
        and shape[1] >= max(choices)
    ):
        return flat.reshape(shape)[np.arange(shape[1]) < np.array(choices)[:, None]]
    layout = {
        "multi_discrete": f"the axes {list(choices)}, one after the other",
        "multi_binary": "two per bit: whether 0 is legal, then whether 1 is",
    }.get(actions.kind, "one per action")
    raise MaskError(
        f"The action mask has length {flat.size}, but the action space needs {sum(choices)} "
        f"({layout}). Fix the mask or the env's action_space. {INDICES_HINT}"
    )


def from_indices(mask: Any, actions: Actions) -> np.ndarray:
    """The env's own actions, with a list for each axis. Where -1 is none of them, it pads."""
    if isinstance(mask, np.ndarray) and mask.dtype == bool:  # these can only be flags
        return from_flags(mask, actions)
    axes = [mask] if len(actions.choices) == 1 else mask
    if not hasattr(axes, "__len__") or len(axes) != len(actions.choices):
        raise MaskError(
            f'env.mask_format is "indices", so the mask needs a list of legal choices for each of '
            f"{len(actions.choices)} axes, not {mask!r:.80}."
        )
    legal = np.zeros(sum(actions.choices), bool)
    for axis, size, start, offset in zip(
        axes, actions.choices, actions.starts, actions.offsets, strict=True
    ):
        listed = flatten_mask(list(axis) if isinstance(axis, Set) else axis)
        is_action = (listed >= start) & (listed < start + size) & (listed == np.floor(listed))
        if (strange := listed[(~is_action & (listed != -1)) | (listed.dtype == bool)]).size:
            raise MaskError(
                f'env.mask_format is "indices", but the mask lists {strange[0]}, and the actions '
                f'are {start} to {start + size - 1}. Fix the list; for 0 and 1 as flags, use "flags".'
            )
        legal[listed[is_action].astype(int) - start + offset] = True
    return legal


def flatten_mask(mask: Any) -> np.ndarray:
    try:
        if isinstance(mask, (list, tuple)) and mask and np.ndim(mask[0]):
            mask = np.concatenate([np.ravel(axis) for axis in mask])
        flat = np.asarray(mask).flatten()
    except (TypeError, ValueError):
        flat = np.empty(0, object)
    if flat.dtype.kind not in "biuf":
        raise MaskError(f"The action mask must be an array or list of 0 and 1, not {mask!r:.80}.")
    return flat


def _shape(mask: Any) -> tuple[int, ...]:
    try:
        return np.shape(mask)
    except ValueError:  # its rows differ in length
        return ()
