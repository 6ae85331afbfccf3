"""An env that costs nearly nothing, so that a benchmark measures the trainer."""

import functools
import time
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

VECTOR = spaces.Box(-1.0, 1.0, (16,))
FRAME = spaces.Box(0, 255, (84, 84, 4), np.uint8)
_TABLE_ROWS = 128


@functools.cache
def _table(frames: bool, actions: int) -> list[tuple[np.ndarray, np.ndarray]]:
    rng, space = np.random.default_rng(0), FRAME if frames else VECTOR
    return [
        (
            rng.uniform(space.low, space.high).astype(space.dtype),
            rng.permutation(actions) < actions // 2,
        )
        for _ in range(_TABLE_ROWS)
    ]


class CheapEnv(gym.Env):
    """Replays a table of random steps, in episodes of 20 to 80. Half the actions are legal."""

    def __init__(self, frames: bool = False, actions: int = 8, masked: bool = False) -> None:
        self._table, self._masked = _table(frames, actions), masked
        self.action_space = spaces.Discrete(actions)
        features = FRAME if frames else VECTOR
        parts = {"observations": features, "action_mask": spaces.MultiBinary(actions)}
        self.observation_space = spaces.Dict(parts) if masked else features

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._row = int(self.np_random.integers(_TABLE_ROWS - 81))
        self._last_row = self._row + self._length()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self._row += 1
        return self._observe(), float(action == 0), self._row == self._last_row, False, {}

    def _length(self) -> int:
        return int(self.np_random.integers(20, 81))

    def _observe(self) -> Any:
        features, mask = self._table[self._row]
        return {"observations": features, "action_mask": mask} if self._masked else features


class UnevenEnv(CheapEnv):
    """One episode in 50 lasts 40 steps, and the rest one. Padded, a batch would be 20 times as large."""

    def _length(self) -> int:
        return 1 if self.np_random.random() > 0.02 else 40


class SlowEnv(CheapEnv):
    """Each step computes for that many seconds."""

    def __init__(self, seconds: float = 0.005, **options: Any) -> None:
        super().__init__(**options)
        self._seconds = seconds

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        end = time.thread_time() + self._seconds
        while time.thread_time() < end:
            pass
        return super().step(action)


def cart_poles(num_envs: int) -> gym.vector.VectorEnv:
    return gym.make_vec("CartPole-v1", num_envs, "vector_entry_point")


class CheapGame:
    """Two players take turns in one `CheapEnv`, as in RLlib's MultiAgentEnv."""

    possible_agents = (0, 1)

    def __init__(self, **options: Any) -> None:
        self._env = CheapEnv(**options)
        self.observation_spaces = dict.fromkeys(self.possible_agents, self._env.observation_space)
        self.action_spaces = dict.fromkeys(self.possible_agents, self._env.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        return {0: self._env.reset(seed=seed)[0]}, {}

    def step(self, actions: dict[int, Any]) -> tuple[dict, dict, dict, dict, dict]:
        ((mover, action),) = actions.items()
        observation, reward, is_over, _, _ = self._env.step(action)
        rewards = {mover: reward, 1 - mover: -reward}
        return {1 - mover: observation}, rewards, {"__all__": is_over}, {}, {}
