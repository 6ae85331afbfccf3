"""Running statistics of observations and returns."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.roles import join_roles, of_role
from masked_rnn.spec import PRESENT

from .packing import Observation

_OBSERVATIONS, _RETURNS = "observations.", "returns"


@dataclass(frozen=True)
class Moments:
    count: float = 0.0
    mean: Any = 0.0
    variance: Any = 0.0

    @classmethod
    def of(cls, rows: np.ndarray, shared_axes: tuple[int, ...] = ()) -> "Moments":
        if not len(rows):
            return cls()
        if shared_axes and rows.dtype == np.uint8:
            return cls._of_bytes(rows, shared_axes)
        # From the first row, so that a constant has no variance and a small gap survives.
        gaps = np.subtract(rows, rows[0], dtype=np.float64)
        mean, square = gaps.mean(axis=0), np.einsum("i...,i...->...", gaps, gaps) / len(rows)
        return cls(len(rows), rows[0] + mean, np.maximum(square - mean**2, 0.0)).pooled(shared_axes)

    @classmethod
    def _of_bytes(cls, images: np.ndarray, axes: tuple[int, ...]) -> Self:
        """Sums of whole numbers are exact, and need no copy as float64."""
        count = len(images) * math.prod(images.shape[1 + axis] for axis in axes)
        total_type = np.min_scalar_type(len(images) * 255**2)
        mean, square = (
            x.sum(axis=0, dtype=total_type).sum(axes, np.float64, keepdims=True) / count
            for x in (images, np.square(images, dtype=np.uint16))
        )
        return cls(len(images), mean, np.maximum(square - mean**2, 0.0))

    def pooled(self, axes: tuple[int, ...]) -> "Moments":
        if not axes:
            return self
        within, between = (
            self.variance.mean(axes, keepdims=True),
            self.mean.var(axes, keepdims=True),
        )
        return Moments(self.count, self.mean.mean(axes, keepdims=True), within + between)

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        share, gap = other.count / count, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        return Moments(count, self.mean + share * gap, variance)


@dataclass(frozen=True)
class Statistics:
    observations: Mapping[str, Moments] = field(default_factory=dict)  # by the array's name
    returns: Moments = field(default_factory=Moments)  # of the discounted sum of rewards so far
    clips: bool = False  # a run begun in format version 1 keeps its clip at 10 deviations
    others: tuple["Statistics", ...] = ()  # as in `Layout`

    @property
    def roles(self) -> tuple["Statistics", ...]:
        return replace(self, others=()), *self.others

    @staticmethod
    def of_roles(roles: Sequence["Statistics"]) -> "Statistics":
        return replace(roles[0], others=tuple(roles[1:]))

    def __add__(self, other: "Statistics") -> "Statistics":
        observations = dict(self.observations)
        for name, moments in other.observations.items():
            observations[name] = observations.get(name, Moments()) + moments
        returns, clips = self.returns + other.returns, self.clips or other.clips
        others = tuple(map(operator.add, self.others, other.others))
        return Statistics(observations, returns, clips, others)

    def for_a_new_task(self) -> "Statistics":
        """Its rewards may have another size. The old one holds only until the first is seen."""
        others = tuple(other.for_a_new_task() for other in self.others)
        return replace(self, returns=replace(self.returns, count=0.0), others=others)

    def to_arrays(self) -> dict[str, np.ndarray]:
        groups = {_OBSERVATIONS + name: moments for name, moments in self.observations.items()}
        own = {"clips": np.array(self.clips)} | {
            f"{group}.{name}": np.array(value, np.float64)
            for group, moments in {**groups, _RETURNS: self.returns}.items()
            for name, value in vars(moments).items()
        }
        return join_roles([own, *(other.to_arrays() for other in self.others)])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], layout: Layout) -> Self:
        def moments(group: str) -> Moments:
            count, mean, variance = (arrays[f"{group}.{name}"] for name in vars(Moments()))
            return Moments(count.item(), mean, variance)

        observations = {name: moments(_OBSERVATIONS + name) for name in layout.measured}
        others = (cls.from_arrays(of_role(arrays, i), r) for i, r in enumerate(layout.others, 1))
        return cls(observations, moments(_RETURNS), bool(arrays["clips"]), tuple(others))


class StatisticsRecorder:
    """Gathers statistics a tick at a time, in bounded memory."""

    def __init__(self, layout: Layout) -> None:
        self._measured = layout.measured
        self._ticks: list[tuple[Observation, np.ndarray]] = []
        self._numbers, self._folded = 0, Statistics()

    def record(self, observation: Observation, discounted_returns: np.ndarray) -> None:
        self._ticks.append((observation, discounted_returns))
        self._numbers += sum(array.size for array in observation.values())
        if self._numbers > 2**16:
            self._folded = self.drain()

    def drain(self) -> Statistics:
        """All that was recorded since the last call."""
        ticks, total = self._ticks, self._folded
        self._ticks, self._numbers, self._folded = [], 0, Statistics()
        if not ticks:
            return total
        seen, returns = zip(*ticks, strict=True)
        observations = {
            name: Moments.of(np.concatenate([_rows(each, name) for each in seen]), axes)
            for name, axes in self._measured.items()
        }
        return total + Statistics(observations, Moments.of(np.concatenate(returns)))


def _rows(observation: Observation, name: str) -> np.ndarray:
    """One for each env, or of a set each that is present."""
    array, present = observation[name], observation.get(name + PRESENT)
    return array if present is None else array[present > 0]
