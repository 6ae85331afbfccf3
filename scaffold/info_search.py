"""Which numbers of an env's `info` are worth reporting."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

_MOST_KEYS = 8

Numbers = dict[tuple[Any, ...], float]


def numbers_in(info: Any, path: tuple[str, ...] = ()) -> Numbers:
    found: Numbers = {}
    for key, value in info.items() if isinstance(info, Mapping) else ():
        if isinstance(key, str) and key:
            found |= numbers_in(value, (*path, key))
            if isinstance(value, Real | np.bool_) and math.isfinite(value):
                found[*path, key] = float(value)
    return found


def worth_reporting(endings: Sequence[Numbers]) -> list[Any]:
    """Those that every episode ends with. If they are too many, those that vary come first."""
    paths = [path for path in endings[0] if all(path in e for e in endings)] if endings else []
    paths.sort(key=lambda path: len({ending[path] for ending in endings}) == 1)
    return [path[0] if len(path) == 1 else list(path) for path in paths[:_MOST_KEYS]]
