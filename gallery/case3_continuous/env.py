"""Sail with a wind that twelve noisy vanes barely show. The reward shows it far better."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

VANES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
SIGNAL = 0.2  # against noise with a deviation of 1


class Sailing(gym.Env):
    def __init__(self) -> None:
        self.action_space = spaces.Box(-1.0, 1.0, (2,))
        self.observation_space = spaces.Box(-np.inf, np.inf, VANES.shape)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.wind = self.np_random.uniform(0, 2 * np.pi)
        self.length, self.steps = int(self.np_random.integers(8, 25)), 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        heading = action / max(1.0, float(np.hypot(*action)))
        speed = heading[0] * np.cos(self.wind) + heading[1] * np.sin(self.wind)
        self.steps += 1
        return self._observe(), float(speed) / self.length, self.steps == self.length, False, {}

    def _observe(self) -> np.ndarray:
        noise = self.np_random.normal(size=VANES.shape)
        return (SIGNAL * np.cos(VANES - self.wind) + noise).astype(np.float32)
