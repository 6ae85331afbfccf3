"""An order names a shelf and a bin, once. Each later step picks from a shelf that is not blocked."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SHELVES, BINS = 3, 2
PICKS = 5


class OrderPicking(gym.Env):
    def __init__(self) -> None:
        self.action_space = spaces.MultiDiscrete([SHELVES, BINS])
        self.observation_space = spaces.Dict(
            observations=spaces.Box(0.0, 1.0, (SHELVES + BINS,)),
            action_mask=spaces.MultiBinary(SHELVES + BINS),  # the shelves, then the bins
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.order, self.steps = self.np_random.integers([SHELVES, BINS]), 0
        observation = self._observe()
        observation["observations"][[self.order[0], SHELVES + self.order[1]]] = 1.0
        return observation, {}

    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        if action[0] == self.blocked:
            raise ValueError(f"illegal action: shelf {action[0]} is blocked")
        # The first step only reads the order.
        reward = float(np.mean(action == self.order)) / PICKS if self.steps else 0.0
        self.steps += 1
        return self._observe(), reward, self.steps > PICKS, False, {}

    def _observe(self) -> dict[str, np.ndarray]:
        self.blocked = self.np_random.integers(SHELVES)
        return {
            "observations": np.zeros(SHELVES + BINS, np.float32),
            "action_mask": (np.arange(SHELVES + BINS) != self.blocked).astype(np.int8),
        }
