"""From a mask as the env writes it to the flat copy that `Actions` describes."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from masked_rnn.common.legality import cut
from masked_rnn.errors import MaskError, UserError, did_you_mean

from .action_parts import Part
from .actions import Actions
from .leaves import KeyPath, changed, path_name

INDICES_HINT = 'If it lists the legal actions, set env.mask_format = "indices".'


def flat_mask(mask: Any, actions: Actions, form: str, axes: Sequence[int] = ()) -> np.ndarray:
    """`form` and `axes` are env.mask_format and env.mask_axes."""
    if form == "forbidden":
        mask = _inverted(mask)
    if not actions.is_composite:
        part = covered(actions, axes)
        if part.distinct:
            return np.tile(_shared(mask, part, form), part.axes)
        if part.joint:
            flat = _in_shape(mask, part, part.choices)
        elif form == "indices":
            flat = from_indices(mask, part)
        else:
            flat = from_flags(mask, part, form == "per_axis")
        return _with_free_axes(flat, actions.parts[0], axes) if axes else flat
    masks, pieces = part_masks(mask, actions), []
    for part, shape in actions.mask_shapes.items():
        if (own := masks.pop(part.path, None)) is None:
            own = np.ones(shape, bool)
        elif form == "indices":
            own = from_indices(_one_list(own, part), part)
        pieces.append(_in_shape(own, part, shape))
    for path, own in masks.items():
        if 0 not in shape_of(own):
            raise MaskError(
                f"{path_name(path, 'action')} is a Box, which has no mask. Leave it out."
            )
    return np.concatenate(pieces)


def covered(actions: Actions, axes: Sequence[int]) -> Part:
    """Those axes of a plain action that env.mask_axes names, as an action of their own."""
    part = actions.parts[0]
    if not axes:
        return part
    if actions.is_composite or part.kind != "multi_discrete":
        raise UserError("env.mask_axes is for a MultiDiscrete action. Leave it empty.")
    if len(set(axes)) < len(axes) or max(axes) >= part.axes:
        raise UserError(
            f"env.mask_axes is {list(axes)}, and the action has the axes 0 to {part.axes - 1}. "
            "Name each that the mask covers, once."
        )
    choices, starts = ([own[axis] for axis in axes] for own in (part.choices, part.starts))
    return changed(part, choices=choices, starts=starts)


def _shared(mask: Any, part: Part, form: str) -> np.ndarray:
    """The one mask of distinct choices."""
    if form == "indices":
        return from_indices(mask, changed(part, choices=part.choices[:1], starts=part.starts[:1]))
    flat, size = flatten_mask(mask), part.choices[0]
    if flat.size == sum(part.choices) and (flat.reshape(-1, size) == flat[:size]).all():
        return flat[:size]
    if flat.size != size:
        raise MaskError(
            f"With env.distinct, the action mask needs {size} entries, which all axes share, and it "
            f"has {flat.size}. Fix the mask, or turn that off. {INDICES_HINT}"
        )
    return flat


def _with_free_axes(flat: np.ndarray, part: Part, axes: Sequence[int]) -> np.ndarray:
    sizes = [part.choices[axis] for axis in axes]
    if part.joint:
        grid = flat.reshape(*sizes, *[1] * (part.axes - len(axes)))
        return np.broadcast_to(np.moveaxis(grid, range(len(axes)), axes), part.choices).ravel()
    own = dict(zip(axes, cut(flat, sizes), strict=True))
    return np.concatenate([own.get(i, np.ones(n, flat.dtype)) for i, n in enumerate(part.choices)])


def _inverted(mask: Any) -> Any:
    """Nested as it is. A value other than 0 and 1 stays, to be reported."""
    if mask is None:
        return None
    if isinstance(mask, Mapping):
        return {key: _inverted(inner) for key, inner in mask.items()}
    if isinstance(mask, list | tuple) and _holds_masks(mask):
        return (list if isinstance(mask, list) else tuple)(map(_inverted, mask))
    flags = flatten_mask(mask).reshape(shape_of(mask))
    return np.where(flags == 0, True, flags * (flags != 1))


def _from_bits(may_be_set: np.ndarray) -> np.ndarray:
    """A flag for each bit, along the last axis, to two for each. A bit may always stay 0."""
    pairs = np.stack([np.ones_like(may_be_set), may_be_set], axis=-1)
    return pairs.reshape(*may_be_set.shape[:-1], -1)


def part_masks(mask: Any, actions: Actions, path: KeyPath = ()) -> dict[KeyPath, Any]:
    """By path, those that a mask which is nested like the action holds."""
    if mask is None and path:
        return {}
    if not (keys := actions.keys.get(path)):
        return {path: mask}
    if path in actions.tuples and _holds_masks(mask):
        if len(mask) > len(keys):
            raise MaskError(
                f"{path_name(path, 'action')} has {len(keys)} parts, but its mask has {len(mask)}. "
                "Give a tuple with a mask or None for each part, such as (None, pairs)."
            )
        mask = dict(enumerate(mask))
    if not isinstance(mask, Mapping):
        given = f"one array of the shape {shape}" if (shape := shape_of(mask)) else f"{mask!r:.80}"
        raise MaskError(
            f"The mask of {path_name(path, 'action')} must be nested like it, with one mask for each "
            f"of {keys} that has any, not {given}."
        )
    found: dict[KeyPath, Any] = {}
    for key, inner in mask.items():
        if key not in keys:
            raise MaskError(
                f"The mask has the key {key!r}, but {path_name(path, 'action')} has only {keys}."
                f"{did_you_mean(str(key), map(str, keys))}"
            )
        found |= part_masks(inner, actions, (*path, key))
    return found


def _one_list(mask: Any, part: Part) -> Any:
    if (
        part.axes == 1
        and isinstance(mask, list | tuple | np.ndarray)
        and not all(map(np.isscalar, mask))
    ):
        raise MaskError(
            f'env.mask_format is "indices", so the mask of {part.name} must be one list. For a '
            'mask that depends on an earlier choice, give all the masks as "flags".'
        )
    return mask


def _holds_masks(mask: Any) -> bool:
    is_sequence = isinstance(mask, list | tuple) or getattr(mask, "ndim", 0) > 0
    return is_sequence and not any(map(np.isscalar, mask))


def own_axes(part: Part) -> list[tuple[int, ...]]:
    """The shapes that a part's mask may have after its leading axes."""
    if part.joint:
        return [part.choices]
    return [(sum(part.choices),), *[(part.axes, max(part.choices))] * (part.axes > 1)]


def part_flags(mask: Any, part: Part) -> np.ndarray:
    """A copy in its own shape. Of an array for each axis, their last axes are joined."""
    if isinstance(mask, list | tuple) and part.axes > 1:
        shapes = list(map(shape_of, mask))
        is_array_each = isinstance(mask, tuple) or not shape_of(mask)
        if is_array_each and shapes and shapes == [(*shapes[0][:-1], n) for n in part.choices]:
            mask = np.concatenate(mask, axis=-1)
    return flatten_mask(mask).reshape(shape_of(mask) or -1)


def _in_shape(mask: Any, part: Part, shape: tuple[int, ...]) -> np.ndarray:
    flags = part_flags(mask, part)
    if flags.shape == shape or (part.joint and flags.shape == (math.prod(shape),)):
        return flags.ravel()
    if not part.joint:
        # Without leading axes it is the same, whatever was chosen before.
        for leading, ending in itertools.product([shape[:-1], ()], own_axes(part)):
            if flags.shape == (*leading, *ending):
                if len(ending) > 1:
                    flags = flags[..., np.arange(ending[1]) < np.array(part.choices)[:, None]]
                return np.broadcast_to(flags, shape).ravel()
    for leading in (shape[:-1], ()) if part.kind == "multi_binary" else ():
        if flags.shape == (*leading, *part.shape):
            return np.broadcast_to(_from_bits(flags.reshape(*leading, -1)), shape).ravel()
    reason = "It needs an entry for each combination."
    if not part.joint:
        reason = "It keeps the axes that it had after the first reset()."
    raise MaskError(
        f"The mask of {part.name} has the shape {flags.shape}, but it must be {shape}. {reason}"
        + " It must fit the number of rows in this very observation."
        * bool(any(part.picks) or part.given)
    )


def from_flags(mask: Any, part: Part, is_per_axis: bool = False) -> np.ndarray:
    flat, choices = flatten_mask(mask), part.choices
    if flat.size == sum(choices):
        is_one_each = isinstance(mask, list | tuple) and len(mask) == len(choices) > 1
        if is_one_each and (sizes := tuple(map(np.size, mask))) != choices:
            raise MaskError(
                f"The action mask has parts of the lengths {list(sizes)}, and the action has the "
                f"axes {list(choices)}. Give one part for each axis, in their order."
            )
        return flat
    if part.kind == "multi_binary" and flat.size == part.axes:
        return _from_bits(flat)
    shape = shape_of(mask)
    if len(choices) > 1 and shape == choices and not is_per_axis:
        may_be_padded = shape == (len(choices), max(choices))
        raise MaskError(
            f"The action mask has the shape {shape}. If it is one over combinations of choices, "
            'set env.mask_format = "joint".'
            + ' If it is a row per axis, padded, set env.mask_format = "per_axis".'
            * may_be_padded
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
        "multi_binary": "whether 0 and whether 1 is legal, for each bit; or one flag for each",
    }.get(part.kind, "one per action")
    if part.kind == "multi_discrete" and len(choices) > 1:
        layout += f"; or the shape {choices}, for a mask over their combinations"
        layout += ', which may be flat with env.mask_format = "joint"'
        layout += "; or fewer, if env.mask_axes names the axes that it covers"
        layout += f"; or {choices[0]} with env.distinct = true, if no choice may repeat" * (
            set(choices) == {flat.size}
        )
    size = f"the shape {shape}" if len(shape) > 1 else f"length {flat.size}"
    raise MaskError(
        f"The action mask has {size}, but the action space needs {sum(choices)} "
        f"({layout}). Fix the mask or the env's action_space. {INDICES_HINT}"
    )


def from_indices(mask: Any, part: Part) -> np.ndarray:
    """The env's own actions, with a list for each axis. Where -1 is none of them, it pads."""
    if isinstance(mask, np.ndarray) and mask.dtype == bool:  # these can only be flags
        return from_flags(mask, part)
    axes = [mask] if len(part.choices) == 1 else mask
    if not hasattr(axes, "__len__") or len(axes) != len(part.choices):
        raise MaskError(
            f'env.mask_format is "indices", so the mask needs a list of legal choices for each of '
            f"{len(part.choices)} axes, not {mask!r:.80}."
        )
    legal, offset = np.zeros(sum(part.choices), bool), 0
    for axis, size, start in zip(axes, part.choices, part.starts, strict=True):
        listed = flatten_mask(list(axis) if isinstance(axis, Set | Iterator) else axis)
        is_action = (listed >= start) & (listed < start + size) & (listed == np.floor(listed))
        if (strange := listed[(~is_action & (listed != -1)) | (listed.dtype == bool)]).size:
            raise MaskError(
                f'env.mask_format is "indices", but the mask lists {strange[0]}, and the actions '
                f'are {start} to {start + size - 1}. Fix the list; for 0 and 1 as flags, use "flags".'
            )
        legal[listed[is_action].astype(int) - start + offset] = True
        offset += size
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


def shape_of(mask: Any) -> tuple[int, ...]:
    try:
        return np.shape(mask)
    except ValueError:  # its rows differ in length
        return ()
