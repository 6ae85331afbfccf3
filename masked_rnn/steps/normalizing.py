"""The scaling of observations and rewards that follows from their statistics.

It is settled before RLlib records a step, so a later change of the statistics cannot make the
learner see other inputs than the sampler saw.
"""

from typing import Any

import numpy as np

from masked_rnn.common.scaling import SCALING, TAIL_WIDTH, standardise
from masked_rnn.settings import EnvSettings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spec import PRESENT

from .packing import Observation
from .statistics import Moments, Statistics

# In deviations. A cue that shows once in 400 steps lies at 20, and must keep its proportions.
_LINEAR_LIMIT = 30.0
_REWARD_LIMIT = 100.0  # only for the first rewards of a new size, before the statistics catch up
_FLOAT32_MAX = np.float64(np.finfo(np.float32).max)


class Normalizer:
    """Fixed at the statistics that it is given."""

    def __init__(self, layout: Layout, settings: EnvSettings, statistics: Statistics) -> None:
        self._bytes = {name for name, leaf in layout.named_leaves.items() if leaf.byte_type}
        self._is_on = settings.normalize_observations
        # By name, the arguments of `standardise`.
        self.scalings = {
            name: _scaling(statistics.observations[name], statistics.clips)
            if self._is_on
            else (np.float64(0), np.float64(1), _FLOAT32_MAX, np.float64(0))
            for name in layout.measured
        }
        self.scalings |= {name: self.scalings[of] for name, (_, of) in layout.prev_rows.items()}
        self._sets, self._prev_rows = layout.flagged, list(layout.prev_rows)
        self._carried = {
            name: np.array([np.broadcast_arrays(*self.scalings[name])], np.float32)
            for name in self._bytes
            if self._is_on
        }
        # The root mean square, since returns that are large and alike have no deviation.
        size = np.sqrt(statistics.returns.variance + statistics.returns.mean**2).item()
        self._reward_unit = (size or 1.0) if settings.normalize_rewards else None

    def observation(self, packed: Observation) -> Observation:
        scaled = dict(packed)
        for name, scaling in self.scalings.items():
            if name not in self._bytes:
                scaled[name] = standardise(packed[name], *scaling).astype(np.float32)
        for name in self._sets:  # padding stays zero
            scaled[name] *= packed[name + PRESENT][..., None]
        for name in self._prev_rows:
            scaled[name] *= packed[name].any(axis=-1, keepdims=True)
        for name, carried in self._carried.items():
            scaled[name + SCALING] = carried.repeat(len(packed[name]), axis=0)
        return scaled

    def rewards(self, rewards: np.ndarray) -> np.ndarray:
        if self._reward_unit is None:
            return rewards
        return np.minimum(np.maximum(rewards / self._reward_unit, -_REWARD_LIMIT), _REWARD_LIMIT)


def _scaling(moments: Moments, clips: bool) -> tuple[Any, ...]:
    rounding, limit, tail = (1e-12, 10.0, 0.0) if clips else (1e-15, _LINEAR_LIMIT, TAIL_WIDTH)
    spread = np.sqrt(moments.variance)
    scale = 1 / np.where(spread > rounding * np.abs(moments.mean), spread, 1.0)
    return moments.mean, scale, np.float64(limit), np.float64(tail)
