"""Fixed: the keys are in alphabetical order at every level."""

from typing import Any

from gymnasium import spaces

from ..old_stack_lstm import MaskedLSTMModel
from ..toys import Recall, learn, old_stack


class Env(Recall):
    def __init__(self, config: Any = None) -> None:
        super().__init__()
        flags = spaces.Box(0.0, 1.0, (4,))
        extras = spaces.Dict(step=spaces.Discrete(7))
        self.observation_space = spaces.Dict(action_mask=flags, extras=extras, observations=flags)

    def observe(self) -> dict[str, Any]:
        return super().observe() | {"extras": {"step": self.steps}}


learn(old_stack(Env, custom_model=MaskedLSTMModel))
