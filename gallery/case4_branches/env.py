"""A task names a colour, once. Each step then shows a tray, and pays for picking that colour."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

COLOURS, SLOTS = 3, 4  # one slot is empty
PICKS = 6
ITEMS = 255 * np.eye(SLOTS, COLOURS, dtype=np.uint8)  # red, green, blue and nothing


class Sorting(gym.Env):
    def __init__(self) -> None:
        self.action_space = spaces.Discrete(SLOTS)
        self.observation_space = spaces.Dict(
            observations=spaces.Box(0, 255, (4, 4, COLOURS), np.uint8),
            tasks=spaces.Box(0.0, 1.0, (COLOURS,)),
            action_mask=spaces.MultiBinary(SLOTS),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.colour, self.steps = self.np_random.integers(COLOURS), 0
        observation = self._observe()
        observation["tasks"][self.colour] = 1.0
        return observation, {}

    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        """An empty slot costs a point and is no error, so that the mask can be switched off."""
        item = self.tray[action]
        points = -1.0 if item == COLOURS else float(item == self.colour)
        self.steps += 1
        return self._observe(), points / PICKS, self.steps == PICKS, False, {}

    def _observe(self) -> dict[str, np.ndarray]:
        self.tray = self.np_random.permutation(SLOTS)
        return {
            "observations": ITEMS[self.tray].reshape(2, 2, COLOURS).repeat(2, 0).repeat(2, 1),
            "tasks": np.zeros(COLOURS, np.float32),
            "action_mask": (self.tray != COLOURS).astype(np.int8),
        }
