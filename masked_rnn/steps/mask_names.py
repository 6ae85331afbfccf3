"""What in an env is named like a mask."""

import re
from collections.abc import Iterator, Mapping, Set
from enum import IntEnum
from typing import Any

from masked_rnn.spaces.leaves import ABSENT, KeyPath

_OF_ACTIONS = {"action", "act", "move"}
_LEGAL = {"legal", "valid", "avail", "available", "allowed", "feasible", "admissible", "possible"}
_LEGAL |= {"permitted", "permissible", "eligible", "enabled"}
_ILLEGAL = {"illegal", "invalid", "unavailable", "disallowed", "infeasible", "forbidden", "blocked"}
_ILLEGAL |= {"banned", "prohibited", "impossible", "disabled", "masked"}
_NEGATIONS = {"not", "no", "non", "inv", "inverse", "inverted", "neg", "negative"}
_FILLERS = {"get", "is", "current", "all", "list", "flag", "flags", "the", "of", "compute"}
_FORWARDED = (
    "action_masks",
    "action_mask",
    "get_action_mask",
    "valid_action_mask",
    "legal_actions",
)


class Likeness(IntEnum):
    """How much a name suggests the action mask. The least is the most."""

    USUAL = 0  # action_mask
    CLEAR = 1  # legal_moves, mask
    VAGUE = 2  # job_mask, is_valid_row
    NEGATED = 3  # invalid_actions
    NONE = 4


def likeness(name: Any) -> Likeness:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z])(?=mask|action|(?<!re)move)", " ", str(name))
    words = {word.removesuffix("s") for word in {*re.findall("[a-z]+", spaced.lower())} - _FILLERS}
    if words & _OF_ACTIONS:
        words -= {"agent", "player"}
    if words == {"action", "mask"}:
        return Likeness.USUAL
    suggestive = words & {"mask", *_LEGAL}
    if words & _ILLEGAL or (suggestive and words & _NEGATIONS):
        is_about_actions = words & {"mask", *_OF_ACTIONS} or words <= _ILLEGAL | _NEGATIONS | _LEGAL
        return Likeness.NEGATED if is_about_actions else Likeness.NONE
    if suggestive and words <= suggestive | _OF_ACTIONS:
        return Likeness.CLEAR
    return Likeness.VAGUE if suggestive else Likeness.NONE


def names_actions(name: Any) -> bool:
    return bool(re.search("action|move|legal", str(name), re.IGNORECASE))


def likeness_of_path(path: KeyPath) -> Likeness:
    """The keys above it may take the meaning from a name, as in jobs.mask and invalid.action_mask."""
    own = likeness(path[-1])
    if own < Likeness.NONE and Likeness.NEGATED in map(likeness, path[:-1]):
        return Likeness.NEGATED
    is_under_a_name = any(isinstance(key, str) for key in path[:-1])
    if own == Likeness.CLEAR and is_under_a_name and not any(map(names_actions, path)):
        return Likeness.VAGUE
    return own


def mask_like_parts(holder: Any, path: KeyPath = ()) -> Iterator[tuple[Likeness, KeyPath, Any]]:
    """Each array or dict in nested dicts and tuples, with its path."""
    if isinstance(holder, tuple) and (not path or any(isinstance(x, Mapping) for x in holder)):
        holder = dict(enumerate(holder))
    for key, value in holder.items() if isinstance(holder, Mapping) else ():
        if is_collection(value):
            yield likeness_of_path((*path, key)), (*path, key), value
        yield from mask_like_parts(value, (*path, key))


def is_collection(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple | Set | range) or getattr(value, "ndim", 0) > 0


def suggests_a_mask(*holders: Any) -> bool:
    return any(part[0] < Likeness.NONE for holder in holders for part in mask_like_parts(holder))


def attribute_of(env: Any, name: str) -> Any:
    """`ABSENT` if the env has none. Gymnasium's wrappers do not pass attributes on."""
    for layer in _layers(env):
        if (found := getattr(layer, name, ABSENT)) is not ABSENT:
            return found
    return ABSENT


def mask_like_attributes(env: Any) -> list[str]:
    """The likeliest first. None is called."""
    names = dict.fromkeys(name for layer in _layers(env) for name in dir(layer))
    if any(hasattr(type(layer), "__getattr__") for layer in _layers(env)):  # which dir() misses
        names |= {name: None for name in _FORWARDED if attribute_of(env, name) is not ABSENT}
    found = [name for name in names if likeness(name) < Likeness.NONE]
    return sorted(found, key=lambda name: (likeness(name), name.startswith("_")))


def _layers(env: Any) -> Iterator[Any]:
    while env is not None:
        yield env
        env = getattr(env, "__dict__", {}).get("env")
