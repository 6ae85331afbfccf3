"""What is known of a finished episode: its return, its length, and `env.info_keys`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from masked_rnn.errors import ObservationError, did_you_mean, warn_once

Figures = dict[str, Any]  # each a number, text, or None if it is unknown


def read_info(info: Any, paths: Mapping[str, tuple[Any, ...]]) -> Figures:
    return {name: _read(info, path, name) for name, path in paths.items()}


def numbers(episodes: Sequence[Figures], name: str) -> list[float]:
    return [e[name] for e in episodes if isinstance(e.get(name), int | float)]


def means(episodes: Sequence[Figures], info_names: Sequence[str]) -> Figures:
    """Each over the episodes that have a number for it."""
    names = {"return_mean": "return", "length_mean": "length"} | {n: n for n in info_names}
    columns = {title: numbers(episodes, name) for title, name in names.items()}
    return {title: float(np.mean(values)) if values else None for title, values in columns.items()}


def _read(value: Any, path: tuple[Any, ...], name: str) -> float | str | None:
    for key in path:
        if not (isinstance(value, Mapping) and key in value):
            known = list(map(str, value)) if isinstance(value, Mapping) else []
            warn_once(
                f"An episode ended without {name} of env.info_keys, so its mean leaves such "
                f"episodes out. The keys there are {known}.{did_you_mean(str(key), known)}"
            )
            return None
        value = value[key]
    if isinstance(value, str):
        return str(value)
    try:
        number = math.nan if value is None else float(np.asarray(value).item())
    except (TypeError, ValueError):
        raise ObservationError(
            f"{name} of env.info_keys must be one number, or text, not {value!r:.80}. Name a "
            'number within a dict by its path, as in [["costs", "fuel"]].',
            topic=name,
        ) from None
    if not math.isfinite(number):
        warn_once(f"An episode ended with {name} = {value}, so its mean leaves such episodes out.")
        return None
    return number
