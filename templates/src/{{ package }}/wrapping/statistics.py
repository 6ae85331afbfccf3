"""Running statistics of observations and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..network.spec import PRESENT
from .group import Outcome
from .layout import Layout

_OBSERVATIONS, _RETURNS = "observations.", "returns"


@dataclass(frozen=True)
class Moments:
    count: float = 0.0
    mean: Any = 0.0
    variance: Any = 0.0

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        if not len(rows):
            return cls()
        # From the first row, so that a constant has no variance and a small gap survives.
        gaps = np.subtract(rows, rows[0], dtype=np.float64)
        mean, square = gaps.mean(axis=0), np.einsum("i...,i...->...", gaps, gaps) / len(rows)
        return cls(len(rows), rows[0] + mean, np.maximum(square - mean**2, 0.0))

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

    def __add__(self, other: "Statistics") -> "Statistics":
        observations = dict(self.observations)
        for name, moments in other.observations.items():
            observations[name] = observations.get(name, Moments()) + moments
        return Statistics(observations, self.returns + other.returns, self.clips or other.clips)

    def to_arrays(self) -> dict[str, np.ndarray]:
        groups = {_OBSERVATIONS + name: moments for name, moments in self.observations.items()}
        return {"clips": np.array(self.clips)} | {
            f"{group}.{name}": np.array(value, np.float64)
            for group, moments in {**groups, _RETURNS: self.returns}.items()
            for name, value in vars(moments).items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], layout: Layout) -> Self:
        def moments(group: str) -> Moments:
            count, mean, variance = (arrays[f"{group}.{name}"] for name in vars(Moments()))
            return Moments(count.item(), mean, variance)

        observations = {name: moments(_OBSERVATIONS + name) for name in layout.measured}
        return cls(observations, moments(_RETURNS), bool(arrays["clips"]))


class StatisticsRecorder:
    """Gathers statistics a tick at a time, in bounded memory."""

    def __init__(self, layout: Layout) -> None:
        self._measured = layout.measured
        self._outcomes: list[Outcome] = []
        self._folded = Statistics()

    def record(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        if len(self._outcomes) * sum(a.size for a in outcome.observation.values()) > 2**16:
            self._folded = self.drain()

    def drain(self) -> Statistics:
        """All that was recorded since the last call."""
        outcomes, total = self._outcomes, self._folded
        self._outcomes, self._folded = [], Statistics()
        if not outcomes:
            return total
        observations = {
            name: Moments.of(np.concatenate([_rows(o, name) for o in outcomes])).pooled(axes)
            for name, axes in self._measured.items()
        }
        returns = np.concatenate([outcome.discounted[outcome.stepped] for outcome in outcomes])
        return total + Statistics(observations, Moments.of(returns))


def _rows(outcome: Outcome, name: str) -> np.ndarray:
    """One for each env, or of a set each that is present."""
    array, present = outcome.observation[name], outcome.observation.get(name + PRESENT)
    return array if present is None else array[present > 0]
