"""The values that one array of an observation may hold."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from masked_rnn.errors import BoundsError, ObservationError, Report
from masked_rnn.spaces.leaves import Leaf
from masked_rnn.spaces.table import space_of

LARGEST = 1e100  # beyond float32, and its square is still a float64


class Bounds:
    def __init__(self, leaf: Leaf, spaces: Sequence[Any]) -> None:
        """`spaces` has each row's observation space, which may differ. Without, a Box is open."""
        self._leaf, self._is_whole = leaf, leaf.kind in ("categories", "bits")
        pairs = [bounds_of(leaf, space) for space in spaces or [None]]
        self._low, self._high = map(np.array, zip(*pairs, strict=True))
        self._tightest = self._low.max(), self._high.min()

    def check(self, array: np.ndarray, report: Report, present: Any = None) -> np.ndarray:
        """Gives the rows back, with harmless values wherever a fault was reported.

        Of a set's column, only the rows that are `present` count.
        """
        may_be_fractional = self._is_whole and array.dtype.kind == "f"
        # The usual case needs no array of flags. NaN fails each comparison.
        floor, ceiling = self._tightest
        if floor <= array.min() and array.max() <= ceiling and not may_be_fractional:
            return array
        inside = (array >= self._low) & (array <= self._high)
        if may_be_fractional:
            inside &= array == np.floor(array)
        if present is not None:
            inside |= ~present.reshape(*present.shape, *[1] * (array.ndim - present.ndim))
        if inside.all():
            return array
        low, high = (np.broadcast_to(bound, array.shape) for bound in (self._low, self._high))
        for row in np.flatnonzero(~inside.reshape(len(array), -1).all(axis=1)).tolist():
            places = [(row, *place) for place in np.argwhere(~inside[row])]
            worst = min(places, key=lambda place: bool(np.isfinite(array[place])))
            report(self._fault(*(float(x[worst]) for x in (array, low, high))), row)
        return np.where(inside, array, np.clip(0.0, low, high))

    def _fault(self, value: float, low: float, high: float) -> ObservationError:
        name = self._leaf.name
        if not abs(value) <= LARGEST:
            return ObservationError(
                f"{name} is not finite: it holds {spell(value)}. Fix the env: look for a "
                "division by zero, or a value that is never set.",
                topic=(name, "not finite"),
            )
        if low <= value <= high:
            return ObservationError(
                f"{name} is outside its space: {value:g} is not whole. Declare it as a Box.",
                topic=(name, "not whole"),
            )
        bounds = f"{low:g} to {high:g}".replace("1e+100", "inf")
        what = (
            f"{name} is outside its space: it holds {value:g}, and the bounds are {bounds}. Fix "
            "the value or widen the observation_space"
        )
        if self._is_whole:
            return ObservationError(f"{what}.", topic=(name, "bounds"))
        return BoundsError(f"{what}, or set env.check_bounds = false.", topic=name)


def bounds_of(leaf: Leaf, space: Any) -> tuple[np.ndarray, np.ndarray]:
    shape = leaf.unit
    if leaf.kind == "categories":
        first = np.reshape(leaf.starts, shape)
        return first, first + np.reshape(leaf.sizes, shape) - 1
    if leaf.kind == "bits":
        return np.zeros(shape), np.ones(shape)
    if space is None or (leaf.listed and leaf.listed.role == "links"):
        return np.full(shape, -LARGEST), np.full(shape, LARGEST)
    space = space_of(leaf, space)
    low, high = (
        bound.astype(np.float64).reshape(shape).clip(-LARGEST, LARGEST)
        for bound in (space.low, space.high)
    )
    # A float64 value at the bound may lie just beyond that bound as a float32.
    return low - 1e-6 * np.abs(low), high + 1e-6 * np.abs(high)


def spell(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:g}"
