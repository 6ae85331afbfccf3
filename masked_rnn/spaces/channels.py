"""Which end of an image holds its channels: as `env.channels_first` says, or else by its shape."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from masked_rnn.errors import UserError
from masked_rnn.settings import EnvSettings
from masked_rnn.settings.questions import Question

from .leaves import Leaf, Names, as_path, entries

# For so many channels, how long both other sides must be to rule out a stack of narrow planes.
_LEAST_SIDE = {1: 2, 2: 4, 3: 6, 4: 16}


def oriented(leaves: Sequence[Leaf], settings: EnvSettings) -> dict[Leaf, Leaf]:
    """Each leaf, with `channels_first` filled in."""
    images = {
        leaf: _names(leaf, settings)
        for leaf in leaves
        if len(leaf.shape) == 3 and leaf.kind == "image"
    }
    for entry, _ in entries(settings.channels_first):
        if entry and not any(_applies(entry, names) for names in images.values()):
            known = ", ".join(map(".".join, images.values())) or "none"
            raise UserError(
                f"env.channels_first names {'.'.join(entry)}, which is no image with three axes. "
                f"The network reads these: {known}."
            )
    found = {leaf: leaf for leaf in leaves}
    for leaf in images:
        said = _said(leaf, settings)
        first = _guess(*leaf.shape)[0] if said is None else said
        found[leaf] = leaf.model_copy(update={"channels_first": first})
    return found


def doubts(leaves: Sequence[Leaf], settings: EnvSettings) -> Iterator[Question]:
    for leaf in leaves:
        is_guessed = leaf.kind == "image" and len(leaf.shape) == 3 and _said(leaf, settings) is None
        if is_guessed and not _guess(*leaf.shape)[1]:
            (a, b, c), names = leaf.shape, _names(leaf, settings)
            meanings = {f"{a} planes of {b} by {c}": True, f"{a} by {b}, with {c} channels": False}
            yield Question.of(
                f"{leaf.name} has the shape {leaf.shape}, so either end may hold its channels.",
                {
                    meaning: {"env.channels_first": _with(settings.channels_first, names, first)}
                    for meaning, first in meanings.items()
                },
            )


def _with(table: Any, names: Names, value: bool) -> Any:
    return table | {names[0]: _with(table.get(names[0], {}), names[1:], value)} if names else value


def _guess(first: int, middle: int, last: int) -> tuple[bool, bool]:
    """Whether the channels come first, and whether the shape settles that."""
    if (first == middle) != (middle == last):  # a square board or picture
        return middle == last, True
    if first == last:  # unlike pictures, stacks of planes mostly come channels first
        return first != middle, False
    return first < last, min(middle, max(first, last)) >= _LEAST_SIDE.get(
        min(first, last), math.inf
    )


def _said(leaf: Leaf, settings: EnvSettings) -> bool | None:
    said, names = entries(settings.channels_first), _names(leaf, settings)
    return next((first for entry, first in said if _applies(entry, names)), None)


def _names(leaf: Leaf, settings: EnvSettings) -> Names:
    """An observation that is one array goes by env.obs_key."""
    return tuple(map(str, leaf.path or as_path(settings.obs_key)))


def _applies(entry: Names, names: Names) -> bool:
    """An entry is the start of an image's path, or its end."""
    return entry in (names[: len(entry)], names[-len(entry) :])
