"""Running statistics, and the scaling of observations and rewards that follows from them.

Scaling happens before RLlib records a step, so a later change of the statistics cannot make the
learner see other inputs than the sampler saw.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..settings import EnvSettings
from .layout import Layout
from .packing import Packer

OBSERVATION_LIMIT = 10.0  # deviations
_REWARD_LIMIT = 100.0  # only for the first rewards of a new size, before the statistics catch up


@dataclass(frozen=True)
class Moments:
    count: float = 0.0
    mean: Any = 0.0
    variance: Any = 0.0

    @classmethod
    def of(cls, chunks: list[Any]) -> Self:
        """Over the rows of all the chunks."""
        rows = np.concatenate(chunks or [[]])
        return cls(len(rows), rows.mean(axis=0), rows.var(axis=0)) if len(rows) else cls()

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        share, gap = other.count / count, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        return Moments(count, self.mean + share * gap, variance)


@dataclass(frozen=True)
class Statistics:
    observations: Moments = field(default_factory=Moments)  # of packed vectors
    returns: Moments = field(default_factory=Moments)  # of the discounted sum of rewards so far

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.observations + other.observations, self.returns + other.returns)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            f"{group}.{name}": np.array(value, np.float64)
            for group, moments in vars(self).items()
            for name, value in vars(moments).items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        def moments(group: str) -> Moments:
            count, mean, variance = (arrays[f"{group}.{name}"] for name in vars(Moments()))
            return Moments(count.item(), mean, variance)

        return cls(moments("observations"), moments("returns"))


class Normalizer:
    """Fixed at the statistics that it is given."""

    def __init__(self, layout: Layout, settings: EnvSettings, statistics: Statistics) -> None:
        packer = Packer(layout)
        self.shift, self.scale = np.zeros(packer.size), np.ones(packer.size)
        self.limit = np.full(packer.size, float(np.finfo(np.float32).max))
        mean = np.broadcast_to(statistics.observations.mean, packer.size)
        variance = np.broadcast_to(statistics.observations.variance, packer.size)

        def standardise(slot: slice, channels: int) -> None:
            # The pixels of an image share their channel's statistics.
            means = mean[slot].reshape(-1, channels)
            centre = means.mean(axis=0)
            spread = np.sqrt(variance[slot].reshape(-1, channels).mean(axis=0) + means.var(axis=0))
            varies = spread > 1e-12 * np.abs(centre)  # more than by rounding
            self.shift[slot] = np.tile(centre, len(means))
            self.scale[slot] = np.tile(1 / np.where(varies, spread, 1.0), len(means))
            self.limit[slot] = OBSERVATION_LIMIT

        for leaf, slot in packer.slots:
            if leaf.kind == "categories":
                self.shift[slot] = leaf.starts
            elif leaf.kind != "bits" and settings.normalize_observations:
                standardise(slot, leaf.image_shape[-1] if leaf.kind == "image" else leaf.size)
        if layout.prev_reward and settings.normalize_observations:
            standardise(packer.reward_slot, 1)
        self._floor = -self.limit

        # The root mean square, since returns that are large and alike have no deviation.
        size = np.sqrt(statistics.returns.variance + statistics.returns.mean**2).item()
        self._reward_unit = (size or 1.0) if settings.normalize_rewards else None

    def observation(self, vector: np.ndarray) -> np.ndarray:
        scaled = (vector - self.shift) * self.scale
        return np.minimum(np.maximum(scaled, self._floor), self.limit).astype(np.float32)

    def reward(self, reward: Any) -> Any:
        """One reward, or an array of them."""
        if self._reward_unit is None:
            return reward
        return np.minimum(np.maximum(reward / self._reward_unit, -_REWARD_LIMIT), _REWARD_LIMIT)


class StatisticsRecorder:
    """Gathers statistics a step at a time, in bounded memory."""

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma
        self._return: Any = 0.0
        self._vectors: list[np.ndarray] = []
        self._returns: list[Any] = []
        self._folded = Statistics()

    def record(self, vector: np.ndarray, reward: float | None) -> None:
        """`reward` is None at the start of an episode."""
        self._return = 0.0 if reward is None else self._gamma * self._return + reward
        self._keep(vector[None], [] if reward is None else [self._return])

    def record_many(self, vectors: np.ndarray, rewards: np.ndarray, stepped: np.ndarray) -> None:
        """A row for each of a fixed set of envs. Those that have not `stepped` have been reset."""
        self._return = stepped * (self._gamma * self._return + rewards)
        self._keep(vectors, self._return[stepped])

    def drain(self) -> Statistics:
        """All that was recorded since the last call."""
        total = self._folded + Statistics(Moments.of(self._vectors), Moments.of(self._returns))
        self._vectors, self._returns, self._folded = [], [], Statistics()
        return total

    def _keep(self, vectors: np.ndarray, returns: Any) -> None:
        self._vectors.append(vectors)
        self._returns.append(returns)
        if len(self._vectors) * vectors.size > 2**16:
            self._folded = self.drain()
