"""Four slot machines, of which one pays. Only the reward tells which."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

MACHINES = 4
STEPS = 50


class SlotMachines(gym.Env):
    def __init__(self) -> None:
        self.action_space = spaces.Discrete(MACHINES)
        hall = spaces.Dict(busy=spaces.Discrete(MACHINES), clock=spaces.Box(0.0, 1.0, (1,)))
        self.observation_space = spaces.Dict(
            observation=spaces.Dict(hall=hall, first_pull=spaces.MultiBinary(1)),
            mask=spaces.MultiBinary(MACHINES),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.paying, self.steps = self.np_random.integers(MACHINES), 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        if action == self.busy:
            raise ValueError(f"illegal action: machine {action} is busy")
        self.steps += 1
        return self._observe(), float(action == self.paying) / STEPS, self.steps == STEPS, False, {}

    def _observe(self) -> dict[str, Any]:
        self.busy = self.np_random.integers(MACHINES)
        hall = {"busy": self.busy, "clock": np.array([self.steps / STEPS], np.float32)}
        return {
            "observation": {"hall": hall, "first_pull": np.array([self.steps == 0], np.int8)},
            "mask": (np.arange(MACHINES) != self.busy).astype(np.int8),
        }
