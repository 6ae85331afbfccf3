"""`--vary`: lists and ranges of settings, and the trials that are drawn from them."""

import itertools
import logging
import math
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter
from scipy.stats import qmc

from masked_rnn.errors import UserError

from .reader import parse_override, parse_toml
from .schema import Real, Settings

MOST_TRIALS = 1000
_TRIALS_OF_A_RANGE = 10

logger = logging.getLogger(__name__)

Trial = dict[str, Any]  # its settings, by dotted name


class Range(NamedTuple):
    low: float
    high: float
    is_whole: bool

    def at(self, share: float) -> float:
        """One that spans a factor of ten is drawn by its logarithm. Three digits are enough."""
        low, high = self.low - self.is_whole / 2, self.high + self.is_whole / 2
        if self.low > 0 and self.high / self.low > 9.999:
            value = size = low * (high / low) ** share
        else:
            value, size = low + (high - low) * share, high - low
        value = round(value, 0 if self.is_whole else 2 - math.floor(math.log10(size)))
        value = min(max(value, self.low), self.high)
        return int(value) if self.is_whole else value


Variations = dict[str, list[Any] | Range]


def parse_variations(options: Sequence[str], settings: Settings) -> Variations:
    found: Variations = {}
    for option in options:
        name, equals, text = (part.strip() for part in option.partition("="))
        if not (equals and text and "." in name):
            raise UserError(
                "--vary takes section.key=A,B or section.key=LOW..HIGH, such as "
                f"model.core=lstm,gru or train.lr=1e-4..1e-2, not {option!r}."
            )
        if name in found:
            raise UserError(f"--vary names {name} twice. Give all its values at once.")
        found[name] = _values(name, text, settings)
    return found


def extremes(variations: Variations) -> list[Trial]:
    """Each end of each range, which no draw may happen to meet."""
    ranges = {name: x for name, x in variations.items() if isinstance(x, Range)}
    return [{name: x.at(end)} for name, x in ranges.items() for end in (0.0, 1.0)]


def draw_trials(variations: Variations, count: int | None, seed: int) -> list[Trial]:
    """The lists' combinations take turns, and each range is covered evenly.

    Each draw is tried with every seed, so that their means compare.
    """
    if isinstance(seeds := variations.get("train.seed"), Range):
        raise UserError("Give --vary train.seed a list, such as 0,1,2.")
    others = {name: x for name, x in variations.items() if name != "train.seed"}
    drawn = _draw(others, count, seed)
    if count and len(drawn) < count:
        logger.warning(f"There are only {len(drawn)} different settings to try, not {count}.")
    trials = [trial | {"train.seed": each} for trial in drawn for each in seeds] if seeds else drawn
    _require_count(len(trials))
    return trials


def _require_count(count: int) -> None:
    if not 1 <= count <= MOST_TRIALS:
        raise UserError(f"A search has 1 to {MOST_TRIALS:,} trials, not {count:,}. Set --trials.")


def _draw(variations: Variations, count: int | None, seed: int) -> list[Trial]:
    lists = {name: x for name, x in variations.items() if isinstance(x, list)}
    ranges = {name: x for name, x in variations.items() if isinstance(x, Range)}
    size = math.prod(map(len, lists.values()))
    if count is None:
        count = size * math.ceil(_TRIALS_OF_A_RANGE / size) if ranges else size
    _require_count(count)
    rng = np.random.default_rng(seed)
    places = sorted(rng.choice(size, count, replace=False)) if count < size else range(size)
    shares = qmc.LatinHypercube(len(ranges), seed=rng).random(count)
    trials: list[Trial] = []
    for place, row in zip(itertools.cycle(places), shares.tolist(), strict=False):
        indices = np.unravel_index(place, [*map(len, lists.values()), 1])
        trial = {name: x[i] for (name, x), i in zip(lists.items(), indices, strict=False)}
        trial |= {name: x.at(share) for (name, x), share in zip(ranges.items(), row, strict=True)}
        if trial not in trials:
            trials.append({name: trial[name] for name in variations})
    return trials


def _values(name: str, text: str, settings: Settings) -> list[Any] | Range:
    with suppress(tomllib.TOMLDecodeError):  # whose items may have commas of their own
        return _several(name, parse_toml(f"values = [{text}]", f"--vary {name}")["values"])
    if ".." in text and "/" not in text:
        return _range(name, text, settings)
    words = (word for word in text.split(",") if word.strip())
    return _several(name, [parse_override(f"{name}={word}")[1] for word in words])


def _several(name: str, values: list[Any]) -> list[Any]:
    distinct = [value for index, value in enumerate(values) if value not in values[:index]]
    if len(distinct) < 2:
        raise UserError(
            f"--vary {name} needs two values or more, as A,B, or a range, as LOW..HIGH. For one "
            "value, use --set."
        )
    return distinct


def _range(name: str, text: str, settings: Settings) -> Range:
    try:
        low, high = map(TypeAdapter(Real).validate_python, text.split(".."))
        if low >= high or "..." in text:
            raise ValueError
    except ValueError:
        raise UserError(
            f"--vary {name}={text} is no range. Give two numbers, the lower first, as in 1e-4..1e-2."
        ) from None
    section, _, key = name.partition(".")
    present = getattr(getattr(settings, section, None), key, None)
    if isinstance(present, bool | str | tuple | dict):
        raise UserError(f"{name} is no number, so it has no range. List its values, as A,B.")
    looks_whole = "." not in text.replace("..", " ") and low.is_integer() and high.is_integer()
    is_whole = looks_whole if present is None else isinstance(present, int)
    if is_whole and not (low.is_integer() and high.is_integer()):
        raise UserError(f"{name} is a whole number, so the ends of its range must be too: {text}.")
    if is_whole and present is None:
        logger.warning(f"{name} gets whole numbers. For others, write {low}..{high}.")
    return Range(low, high, is_whole)
