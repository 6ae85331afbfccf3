"""Fixed: the space's keys are in alphabetical order."""

from typing import Any

from gymnasium import spaces

from ..old_stack_lstm import MaskedLSTMModel
from ..toys import Recall, learn, old_stack


class Env(Recall):
    def __init__(self, config: Any = None) -> None:
        super().__init__()
        flags = spaces.Box(0.0, 1.0, (4,))
        self.observation_space = spaces.Dict(action_mask=flags, observations=flags)


learn(old_stack(Env, custom_model=MaskedLSTMModel))
