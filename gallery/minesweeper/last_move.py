"""For the baselines: the same game, with the cell just opened as part of the observation.

A generated network hands the previous action to its core. Without that core, it must come this way.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from env import make_env as make_game


class WithLastMove(gym.Wrapper):
    """The count and the cell, both one-hot."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.counts = gym.spaces.flatdim(env.observation_space)
        self.width = self.counts + gym.spaces.flatdim(env.action_space)
        self.observation_space = gym.spaces.Box(0.0, 1.0, (self.width,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        count, info = self.env.reset(seed=seed, options=options)
        return self._ones_at([count]), info

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict]:
        count, reward, terminated, truncated, info = self.env.step(action)
        return self._ones_at([count, self.counts + action]), reward, terminated, truncated, info

    def _ones_at(self, places: list[int]) -> np.ndarray:
        observation = np.zeros(self.width, np.float32)
        observation[places] = 1.0
        return observation


def make_env() -> gym.Env:
    return WithLastMove(make_game())
