"""An env that costs nearly nothing, so that a benchmark measures the trainer."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

FEATURES = 16
_TABLE_ROWS = 1024


class CheapEnv(gym.Env):
    """Replays a table of random steps, in episodes of 20 to 80. Half the actions are legal."""

    def __init__(self, config: Any = None, actions: int = 8, masked: bool = False) -> None:
        rng = np.random.default_rng(0)
        self._features = rng.uniform(-1, 1, (_TABLE_ROWS, FEATURES)).astype(np.float32)
        self._masks = rng.random((_TABLE_ROWS, actions)).argsort(axis=1) < actions // 2
        self._masked = masked
        self.action_space = spaces.Discrete(actions)
        features = spaces.Box(-1.0, 1.0, (FEATURES,))
        parts = {"observations": features, "action_mask": spaces.MultiBinary(actions)}
        self.observation_space = spaces.Dict(parts) if masked else features

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._row = int(self.np_random.integers(_TABLE_ROWS - 81))
        self._last_row = self._row + int(self.np_random.integers(20, 81))
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self._row += 1
        return self._observe(), float(action == 0), self._row == self._last_row, False, {}

    def _observe(self) -> Any:
        if self._masked:
            return {
                "observations": self._features[self._row],
                "action_mask": self._masks[self._row],
            }
        return self._features[self._row]


class CheapGame:
    """Two players take turns in one `CheapEnv`, as in RLlib's MultiAgentEnv."""

    possible_agents = (0, 1)

    def __init__(self, masked: bool = True) -> None:
        self._env = CheapEnv(masked=masked)
        self.observation_spaces = dict.fromkeys(self.possible_agents, self._env.observation_space)
        self.action_spaces = dict.fromkeys(self.possible_agents, self._env.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        return {0: self._env.reset(seed=seed)[0]}, {}

    def step(self, actions: dict[int, Any]) -> tuple[dict, dict, dict, dict, dict]:
        ((mover, action),) = actions.items()
        observation, reward, is_over, _, _ = self._env.step(action)
        rewards = {mover: reward, 1 - mover: -reward}
        return {1 - mover: observation}, rewards, {"__all__": is_over}, {}, {}


class Frames(gym.Env):
    """Random 84x84x4 frames. If `uneven`, one episode in 50 lasts 40 steps, and the rest one."""

    observation_space = spaces.Box(0, 255, (84, 84, 4), np.uint8)
    action_space = spaces.Discrete(2)

    def __init__(self, masked: bool = False, uneven: bool = False) -> None:
        self._frames = np.random.default_rng(0).integers(256, size=(40, 84, 84, 4), dtype=np.uint8)
        self._uneven, self._info = uneven, {"action_mask": [1, 1]}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._left = 1 if self._uneven and self.np_random.random() > 0.02 else 40
        return self._frames[0], self._info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self._left -= 1
        return self._frames[self._left], float(action), self._left == 0, False, self._info
