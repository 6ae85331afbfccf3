"""Broken: the space's keys are not in alphabetical order."""

from typing import Any

from gymnasium import spaces

from ..old_stack_lstm import MaskedLSTMModel
from ..toys import Recall, learn, old_stack


class Env(Recall):
    def __init__(self, config: Any = None) -> None:
        super().__init__()
        flags = spaces.Box(0.0, 1.0, (4,))
        self.observation_space = spaces.Dict(observations=flags, action_mask=flags)


learn(old_stack(Env, custom_model=MaskedLSTMModel))
