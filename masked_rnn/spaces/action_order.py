"""From the shapes of an env's masks: what each depends on, and so the order of choosing."""

import graphlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from masked_rnn.errors import MaskError, UserError
from masked_rnn.settings import EnvSettings
from masked_rnn.settings.questions import as_toml

from .action_parts import Part
from .actions import Actions
from .leaves import KeyPath, as_key, as_path, changed, suggest_path
from .mask_formats import covered, own_axes, part_flags, part_masks, shape_of

_MOST_ENTRIES = 2**22  # of the masks that bear on one choice, taken together
_MOST_READINGS = 10_000


def arranged(actions: Actions, mask: Any, settings: EnvSettings) -> Actions:
    """`mask` is one that the env has given, or None."""
    if settings.distinct:
        return _distinct(actions, settings)
    order, under_mask = _given_order(actions, settings), covered(actions, settings.mask_axes)
    form = settings.mask_format.replace("forbidden", "flags")  # whose shapes are the same
    parts = [changed(p, joint=form == "joint" and may_be_joint(p)) for p in order or actions.parts]
    if mask is not None and not actions.is_composite:
        # Either could be a mask per axis too: padded, or with the axes one after the other.
        sizes = under_mask.choices
        is_unclear = sizes == own_axes(under_mask)[-1] or math.prod(sizes) == sum(sizes)
        parts = [changed(parts[0], joint=shape_of(mask) == sizes and not is_unclear)]
    elif mask is not None:
        masks = part_masks(mask, actions)
        readings = [
            _readings(part, masks.get(part.path), parts[:i] if order else parts, form, bool(order))
            for i, part in enumerate(parts)
        ]
        parts = _settle(readings)
    _require_room(actions := changed(actions, parts=tuple(parts)))
    return actions


def arranged_like(actions: Actions, model: Actions) -> Actions:
    """As `model` was, whose sets may have had other numbers of rows."""
    own = {part.path: part for part in actions.parts}
    if own.keys() != {part.path for part in model.parts}:
        return actions
    if any(len(own[p.path].choices) != len(p.choices) for p in model.parts):
        return actions
    parts = (
        changed(own[p.path], given=p.given, joint=p.joint, has_mask=p.has_mask, distinct=p.distinct)
        for p in model.parts
    )
    return changed(actions, parts=tuple(parts))


def may_be_joint(part: Part) -> bool:
    return part.kind == "multi_discrete" and part.axes > 1


def shapes_matter(actions: Actions, settings: EnvSettings) -> bool:
    if settings.mask_format == "indices" or settings.distinct:
        return False
    if actions.is_composite:
        return bool(actions.choices)
    return (
        may_be_joint(actions.parts[0])
        and settings.mask_format in ("flags", "forbidden")
        and settings.mask != "none"
    )


def may_be_distinct(actions: Actions) -> bool:
    part = actions.parts[0]
    is_even = len(set(zip(part.choices, part.starts, strict=True))) == 1
    return (
        not actions.is_composite and may_be_joint(part) and is_even and part.axes <= part.choices[0]
    )


def _distinct(actions: Actions, settings: EnvSettings) -> Actions:
    if not may_be_distinct(actions):
        raise UserError(
            "env.distinct is for a MultiDiscrete action whose axes all have the same choices, and "
            "no fewer choices than axes, such as MultiDiscrete([10, 10, 10]). Turn it off."
        )
    if settings.mask_axes or settings.mask_format in ("joint", "per_axis"):
        raise UserError(
            "With env.distinct, one mask serves all axes. Leave env.mask_axes empty, and set "
            'env.mask_format to "flags", "forbidden" or "indices".'
        )
    return changed(actions, parts=(changed(actions.parts[0], distinct=True),))


def _given_order(actions: Actions, settings: EnvSettings) -> list[Part]:
    """An entry may stand for all the parts within it. Those that none names come last."""
    order: list[Part] = []
    for key in settings.action_order:
        names = tuple(map(str, as_path(key)))
        named = [p for p in actions.parts if tuple(map(str, p.path[: len(names)])) == names]
        if not actions.is_composite:
            raise UserError("env.action_order is for a Dict or Tuple action. Leave it empty.")
        if not named:
            known = [part.path for part in actions.parts]
            raise UserError(
                f"env.action_order names {'.'.join(names)}, and the action's parts are "
                f"{as_toml(list(map(as_key, known)))}.{suggest_path(names, known)}"
            )
        order += named
    return list(dict.fromkeys([*order, *actions.parts])) if order else []


def _readings(
    part: Part, mask: Any, others: Sequence[Part], form: str, is_ordered: bool
) -> list[Part]:
    """Each way to take the shape of a part's mask. Of parts in a given order, the nearest count."""
    if mask is None or not part.choices:
        return [part]
    shape, part = part_flags(mask, part).shape, changed(part, has_mask=True)
    others = [other for other in others if other.kind == "discrete" and other.path != part.path]
    joints = [False, True] if form == "flags" and may_be_joint(part) else [part.joint]
    endings = [(end, joint) for joint in joints for end in own_axes(changed(part, joint=joint))]
    found: dict[Part, None] = {}
    for number, (ending, joint) in enumerate([*endings, (part.shape, False)]):
        if number == len(endings) and (found or part.kind != "multi_binary"):
            break  # one flag for each bit is the last resort
        leading = shape[: len(shape) - len(ending)]
        if (*leading, *ending) == shape and not (joint and form == "flags" and ending == (2, 2)):
            candidates = list(_with_sizes(leading, others, is_ordered))
            for given in candidates[-1:] if is_ordered else candidates:
                found[changed(part, given=given, joint=joint)] = None
    if not found:
        raise _fits_nothing(part, shape, [end for end, _ in endings], others, is_ordered)
    return list(found)


def _with_sizes(
    sizes: Sequence[int], parts: Sequence[Part], in_order: bool
) -> Iterator[tuple[KeyPath, ...]]:
    fitting = [[i for i, part in enumerate(parts) if part.choices == (size,)] for size in sizes]
    for places in itertools.islice(itertools.product(*fitting), _MOST_READINGS):
        if len(set(places)) == len(places) and (not in_order or list(places) == sorted(places)):
            yield tuple(parts[place].path for place in places)


def _settle(readings: Sequence[Sequence[Part]]) -> list[Part]:
    """The one reading of them all in which no part waits for itself."""
    tried = itertools.islice(itertools.product(*readings), _MOST_READINGS)
    orders = list(itertools.islice(filter(None, map(_in_order, tried)), 2))
    if not orders:
        names = ", ".join(each[0].name for each in readings if each[0].given)
        raise MaskError(
            f"By their shapes, the masks of {names} depend on one another in a circle. Give each a "
            "leading axis only for parts that are chosen before it, in their order."
        )
    if len(orders) > 1:
        one = next(part for part in orders[0] if part not in orders[1])
        other = next(part for part in orders[1] if part.path == one.path)
        by_path = {part.path: part for part in orders[0]}
        fix = "Set env.action_order: of parts of equal size, the nearest one before it counts."
        if one.joint != other.joint:
            fix = 'Set env.mask_format to "joint" or "per_axis".'
        raise MaskError(
            f"By its shape, the mask of {one.name} may be {describe_mask(one, by_path)}, or "
            f"{describe_mask(other, by_path)}. {fix}"
        )
    return orders[0]


def _in_order(parts: Sequence[Part]) -> list[Part]:
    """As little changed as can be. Empty if there is no order."""
    sorter: graphlib.TopologicalSorter[KeyPath] = graphlib.TopologicalSorter(
        {p.path: [] for p in parts}
    )
    for part in parts:
        for before, after in itertools.pairwise((*part.given, part.path)):
            sorter.add(after, before)
    try:
        sorter.prepare()
    except graphlib.CycleError:
        return []
    order, ready = [], set[KeyPath]()
    while sorter.is_active():
        ready.update(sorter.get_ready())
        order.append(next(part for part in parts if part.path in ready))
        ready.remove(order[-1].path)
        sorter.done(order[-1].path)
    return order


def describe_mask(part: Part, by_path: Mapping[KeyPath, Part]) -> str:
    if part.distinct:
        return f"for {part.axes} distinct choices"
    kind = (
        "over combinations" if part.joint else "per axis" if part.axes > 1 else "over its choices"
    )
    given = " and ".join(by_path[path].name for path in part.given)
    return f"{kind}, for each {given}" if given else kind


def _fits_nothing(
    part: Part,
    shape: tuple[int, ...],
    endings: Sequence[tuple[int, ...]],
    others: Sequence[Part],
    is_ordered: bool,
) -> MaskError:
    shapes = [*map(str, dict.fromkeys(endings))]
    shapes += [f"{(*other.choices, *endings[0])} to depend on {other.name}" for other in others]
    several = " For several, give a leading axis to each, in the order of choosing." * (
        len(others) > 1
    )
    later = " To depend on a part, it must come after that in env.action_order." * is_ordered
    return MaskError(
        f"The mask of {part.name} has the shape {shape}, which fits nothing. These would: "
        f"{'; '.join(shapes)}.{several}{later}"
    )


def _require_room(actions: Actions) -> None:
    """As `options_of` would join the masks, but without any arrays."""
    stages = actions.stages
    given = [set(stage.given) for stage in stages]
    for index in reversed(range(len(stages))):
        if given[index]:
            *earlier, last = sorted(given[index])
            given[last].update(earlier)
            entries = math.prod(sum(stages[i].choices) for i in (*given[index], index))
            if entries > _MOST_ENTRIES:
                raise MaskError(
                    f"The masks tie {entries:,} combinations of choices together, and the limit is "
                    f"{_MOST_ENTRIES:,}. Let each depend on fewer parts, or split the action over "
                    "several steps."
                )
