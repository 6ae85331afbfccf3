"""A small, correct LSTM for RLlib's new API stack, without and with a mask."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import flatdim
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

SIZE = 32


class Network(nn.Module):
    def __init__(self, inputs: int, choices: int) -> None:
        super().__init__()
        self.core = nn.LSTM(inputs, SIZE, batch_first=True)
        self.policy, self.value = nn.Linear(SIZE, choices), nn.Linear(SIZE, 1)

    def forward(self, batch: dict) -> tuple[Tensor, Tensor, dict]:
        """Gives logits[B,T,A], values[B,T] and the next state."""
        before = batch["state_in"]["hidden"][None], batch["state_in"]["cell"][None]
        y, (hidden, cell) = self.core(batch["obs"]["observations"], before)
        return self.policy(y), self.value(y)[..., 0], {"hidden": hidden[0], "cell": cell[0]}


class LSTMModule(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        inputs = self.observation_space["observations"].shape[0]
        self.network = Network(inputs, flatdim(self.action_space))

    def get_initial_state(self) -> dict[str, np.ndarray]:
        return {"hidden": np.zeros(SIZE, np.float32), "cell": np.zeros(SIZE, np.float32)}

    def _forward(self, batch: dict, **kwargs: Any) -> dict:
        logits, _, state = self.network(batch)
        return {"action_dist_inputs": logits, "state_out": state}

    def compute_values(self, batch: dict, embeddings: Any = None) -> Tensor:
        return self.network(batch)[1]


class MaskedLSTMModule(LSTMModule):
    def _forward(self, batch: dict, **kwargs: Any) -> dict:
        output = super()._forward(batch)
        legal = batch["obs"]["action_mask"] > 0
        output["action_dist_inputs"] = torch.where(legal, output["action_dist_inputs"], -1e9)
        return output
