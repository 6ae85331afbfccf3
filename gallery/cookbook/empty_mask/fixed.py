"""Fixed: the episode ends at a dead end."""

from typing import Any

from ..new_stack_lstm import MaskedLSTMModule
from ..toys import Recall, learn, new_stack


class Env(Recall):
    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        observation, reward, terminated, truncated, info = super().step(action)
        if self.steps == 5:
            self.mask[:] = 0  # a dead end
        terminated = terminated or not self.mask.any()
        return observation, reward, terminated, truncated, info


learn(new_stack(Env, MaskedLSTMModule))
