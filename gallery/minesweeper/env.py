"""POPGym's Minesweeper with one action per cell, and a mask that forbids the opened cells.

POPGym's own action is a row and a column, and a mask on each of those cannot forbid one cell.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from popgym.envs.minesweeper import MineSweeperEasy


class OneActionPerCell(gym.Wrapper):
    def __init__(self, env: MineSweeperEasy) -> None:
        super().__init__(env)
        rows, self.columns = env.dims
        self.action_space = gym.spaces.Discrete(rows * self.columns)
        self.closed = np.ones(rows * self.columns, bool)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self.closed[:] = True
        observation, _ = self.env.reset(seed=seed, options=options)
        return observation, {"action_mask": self.closed.copy()}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        self.closed[action] = False
        observation, reward, terminated, truncated, _ = self.env.step(divmod(action, self.columns))
        return observation, reward, terminated, truncated, {"action_mask": self.closed.copy()}


def make_env() -> gym.Env:
    return OneActionPerCell(MineSweeperEasy())
