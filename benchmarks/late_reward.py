"""A task that a short horizon gets wrong."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class LateReward(gym.Env):
    """In each of the first 20 steps, take 1 now or 5 at the end. Random play gets 60, and the best 100."""

    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(2)

    def __init__(self, length: int = 200) -> None:
        self.length = length

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.clock = self.saved = 0
        return np.zeros(2, np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        is_offered, self.clock = self.clock < 20, self.clock + 1
        self.saved += int(is_offered and action == 1)
        is_over = self.clock == self.length
        reward = float(is_offered and action == 0) + 5.0 * self.saved * is_over
        seen = np.array([self.clock / self.length, self.saved / 20], np.float32)
        return seen, reward, is_over, False, {}
