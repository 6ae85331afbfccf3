"""From a policy to the actions of many tries at once."""

from typing import Any

import numpy as np

from masked_rnn.agent import load_network
from masked_rnn.errors import UserError
from masked_rnn.spaces.actions import Actions
from masked_rnn.spec import NOISE
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.steps.packing import Observation
from masked_rnn.storage.policy import StoredPolicy


class Decoder:
    """Unlike an `Agent`, it takes observations that are packed already."""

    def __init__(self, policy: StoredPolicy) -> None:
        self.network = load_network(policy)
        self._forward = policy.settings.project.framework.numpy_forward(self.network)
        layout = policy.layout.for_acting()
        self.normalizer = Normalizer(layout, policy.settings.env, policy.statistics)

    def step(
        self, packed: Observation, memory: np.ndarray, actions: Actions, noise: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's action, logits and next memory. Without `noise` it takes the likeliest."""
        step = self.normalizer.observation(packed) | ({} if noise is None else {NOISE: noise})
        logits, _, memory = self._forward({name: x[:, None] for name, x in step.items()}, memory)
        if np.isnan(logits).any():
            raise UserError("The policy's output is NaN: its weights are damaged or diverged.")
        return actions.choose(logits[:, 0], noise), logits[:, 0], memory

    def first_memory(self, count: int) -> np.ndarray:
        return np.zeros((count, self.network.state_size), np.float32)
