"""What the user should know of how the network takes their env."""

from collections.abc import Iterator, Sequence

import gymnasium as gym
import numpy as np

from masked_rnn.settings import Settings
from masked_rnn.settings.questions import as_toml
from masked_rnn.spaces.action_order import describe_mask
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import (
    as_key,
    as_path,
    entries,
    is_ignored,
    is_text,
    path_name,
    walk,
)
from masked_rnn.spaces.own_encoders import unused_encoders
from masked_rnn.spaces.sets import axes_that_can_pick, by_row_number, pick_setting
from masked_rnn.spec import EMBEDDING_SIZE, MASK, PRESENT
from masked_rnn.steps.mask_names import Likeness, likeness
from masked_rnn.steps.packing import Observation

_MANY_CATEGORIES = 50_000
_PLACES = {
    "observation": "in the observation, under {key!r}",
    "info": "in info, under {key!r}",
    "method": "from the env's {attribute}",
}


def notices(layout: Layout, space: gym.Space, settings: Settings) -> Iterator[str]:
    """Of what goes unused, and of what the network may well read in the wrong way."""
    read = [leaf.path for leaf in layout.leaves]
    for path, part in walk(space, ()):
        if is_text(part) and not is_ignored(path, settings.env):
            yield f"{path_name(path)} is left out: the network does not read text."
    yield from unused_encoders(layout.own_encoders, read, settings)

    env = settings.env
    for name in (as_path(env.mask_key)[-1], env.mask_attribute) if env.mask != "none" else ():
        if likeness(name) == Likeness.NEGATED and env.mask_format != "forbidden":
            yield (
                f"The mask {name} is read as what is legal. If its flags mark what is illegal, set "
                'env.mask_format = "forbidden".'
            )

    picking = [axis for axis, key in entries(settings.env.pick_from) if key]
    picking += axes_that_can_pick(layout.actions.parts[0]) if env.distinct and picking else []
    if settings.model.set_relative and not layout.picked:
        yield "model.set_relative has no effect: no action picks a row."
    for name, table in layout.for_acting().named_sets.items():
        rows, is_picked = table.shape[0], any(name in part.picks for part in layout.actions.parts)
        other = by_row_number(rows, layout.actions, layout.leaves, is_picked, picking)
        if rows > 2 and other:
            yield (
                f"{other} may go by the row numbers of {table.name}, which the network cannot "
                "see in a set. If so, use env.pick_from or a feature of each row, or no set."
            )

    built_in = layout.built_in("categories", settings)
    if (count := sum(sum(leaf.sizes) for leaf in built_in)) > _MANY_CATEGORIES:
        largest = max(built_in, key=lambda leaf: sum(leaf.sizes))
        yield (
            f"The observation has {count:,} categories, most of all in {largest.name}. Each "
            f"is learned by itself, which takes {count * EMBEDDING_SIZE:,} weights. Declare "
            "quantities, such as counts or times, as a Box."
        )


def describe_source(source: str, layout: Layout, settings: Settings) -> str:
    if place := _PLACES.get(source):
        key, name = settings.env.mask_key, settings.env.mask_attribute
        return place.format(key=key if isinstance(key, str) else list(key), attribute=name)
    if not layout.actions.choices:
        return "none: a Box action space has no mask"
    return "none: env.mask turns it off" if settings.env.mask == "none" else "not found"


def describe_choices(layout: Layout, settings: Settings) -> Iterator[str]:
    """A line for each part of an action that is chosen in stages."""
    by_path = {part.path: part for part in layout.actions.parts}
    for number, part in enumerate(layout.actions.parts if layout.actions.is_staged else (), 1):
        rows = [path_name(layout.named_sets[name].path) for name in part.picks if name]
        after = f" from choice {part.offset} on" * bool(part.offset)
        picks = (
            f" picks a row of {' and of '.join(dict.fromkeys(rows))}{after}, and" if rows else ""
        )
        mask = "no mask" if part.choices else "no mask: it is a Box"
        if part.choices and settings.env.mask != "none":
            shape = part.choices[:1] if part.distinct else layout.actions.mask_shapes[part]
            mask = f"a mask {shape}, {describe_mask(part, by_path)}"
        yield f"{f'{number}. ' * layout.actions.is_composite}{part.name}{picks} has {mask}"


def legal_absent_rows(layout: Layout, observations: Sequence[Observation]) -> Iterator[str]:
    """From packed steps at which an action was due."""
    picks = [
        name for part in layout.actions.parts for name in part.picks or [""] * len(part.choices)
    ]
    if not (observations and any(picks)):
        return
    masks = np.concatenate([each[MASK] for each in observations])
    for name, legal in zip(picks, layout.actions.ever_legal(masks), strict=True):
        if not name:
            continue
        present = np.concatenate([each[name + PRESENT] for each in observations])
        absent = legal[:, layout.picked[name].offset :][:, : present.shape[1]] > present
        # Beyond a list's end, one such action can be learned, and may well mean waiting.
        if absent.sum(axis=1).max() > bool(layout.named_sets[name].key.listed):
            yield (
                f"The mask allows rows of {layout.named_sets[name].name} that are absent, and "
                "the network cannot tell those apart. Check that env.pick_offset counts the actions "
                "before the rows, and that env.present_keys marks the rows to consider."
            )


def flattened_tables(layout: Layout, settings: Settings) -> Iterator[str]:
    branches = layout.network_spec(settings).branches
    for array in (array for branch in branches for array in branch.built_in("numbers")):
        if len(array.shape) != 2 or min(array.shape) == 1:
            continue
        leaf = layout.named_leaves[array.name]
        key = as_key(leaf.path or as_path(settings.env.obs_key))
        fix = f"env.set_keys = [{as_toml(key)}]"
        parts = [p for p in layout.actions.parts if p.kind == "discrete" and not p.picks]
        if pickers := [part for part in parts if part.choices[0] >= leaf.shape[0]]:
            picker = min(pickers, key=lambda part: part.choices)
            fix += f", and if the first actions pick its rows, {pick_setting(picker.path, key)}"
        yield (
            f"{leaf.name} has the shape {leaf.shape}, and is flattened. If it is a table whose "
            f"rows are interchangeable, set {fix}."
        )
