"""Play the note that sounded one step ago, or two if the pedal is down. One key is always jammed."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

NOTES = 4
ANSWERS = 8
DELAY = 2  # at most


class Echo(gym.Env):
    def __init__(self) -> None:
        self.action_space = spaces.Discrete(NOTES)
        self.observation_space = spaces.Dict(
            real_obs=spaces.Tuple([spaces.Discrete(NOTES), spaces.Box(0.0, 1.0, (1,))]),
            action_mask=spaces.MultiBinary(NOTES),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.notes = self.np_random.integers(NOTES, size=DELAY + ANSWERS + 1)
        self.pedal, self.steps = self.np_random.integers(2), 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        if action == self.jammed:
            raise ValueError(f"illegal action: key {action} is jammed")
        reward = float(self.steps >= DELAY and action == self.answer) / ANSWERS
        self.steps += 1
        return self._observe(), reward, self.steps == DELAY + ANSWERS, False, {}

    def _observe(self) -> dict[str, Any]:
        self.answer = self.notes[self.steps - 1 - self.pedal]
        self.jammed = (self.answer + self.np_random.integers(1, NOTES)) % NOTES
        return {
            "real_obs": (self.notes[self.steps], np.array([self.pedal], np.float32)),
            "action_mask": (np.arange(NOTES) != self.jammed).astype(np.int8),
        }
