"""The shortest round trip through cities that lie at random in a unit square."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Tour(gym.Env):
    """A row holds x, y, and whether that city is visited, the current one, and the first."""

    def __init__(self, cities: int = 20) -> None:
        self.count, self.action_space = cities, spaces.Discrete(cities)
        self.observation_space = spaces.Dict(
            cities=spaces.Box(0, 1, (cities, 5)), action_mask=spaces.MultiBinary(cities)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.places = self.np_random.random((self.count, 2), np.float32)
        self.distances = np.linalg.norm(self.places[:, None] - self.places, axis=-1).astype(float)
        self.rows = np.pad(self.places, [(0, 0), (0, 3)])
        self.rows[0, 2:], self.order, self.length = 1, [0], 0.0
        return self.observe(), {}

    def step(self, city: int) -> tuple[Any, float, bool, bool, dict]:
        here = self.order[-1]
        self.order.append(city)
        self.rows[here, 3], self.rows[city, 2:4] = 0, 1
        is_over = len(self.order) == self.count
        way = float(self.distances[here, city] + is_over * self.distances[city, 0])
        self.length += way
        info = {"length": self.length, "route": self.places[self.order]} if is_over else {}
        return self.observe(), -way, is_over, False, info

    def observe(self) -> dict[str, np.ndarray]:
        return {"cities": self.rows.copy(), "action_mask": (self.rows[:, 2] == 0).astype(np.int8)}
