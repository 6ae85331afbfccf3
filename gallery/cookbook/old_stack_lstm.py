"""A small, correct LSTM for RLlib's old API stack, without and with a mask."""

from typing import Any

import torch
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import Tensor, nn

SIZE = 32


class LSTMModel(TorchModelV2, nn.Module):
    def __init__(self, *args: Any) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, *args)
        obs_space, _, num_outputs, *_ = args
        inputs = obs_space.original_space["observations"].shape[0]
        self.core = nn.LSTM(inputs, SIZE, batch_first=True)
        self.policy, self.value = nn.Linear(SIZE, num_outputs), nn.Linear(SIZE, 1)

    def get_initial_state(self) -> list[Tensor]:
        return [torch.zeros(SIZE), torch.zeros(SIZE)]

    def forward(self, batch: Any, state: list[Tensor], seq_lens: Any) -> tuple[Tensor, list]:
        x = batch["obs"]["observations"].unflatten(0, (len(seq_lens), -1))  # [B*T,F] -> [B,T,F]
        y, (hidden, cell) = self.core(x, (state[0][None], state[1][None]))
        self.features = y.flatten(0, 1)
        return self.policy(self.features), [hidden[0], cell[0]]

    def value_function(self) -> Tensor:
        return self.value(self.features)[:, 0]


class MaskedLSTMModel(LSTMModel):
    def forward(self, batch: Any, state: list[Tensor], seq_lens: Any) -> tuple[Tensor, list]:
        logits, state = super().forward(batch, state, seq_lens)
        return torch.where(batch["obs"]["action_mask"] > 0, logits, -1e9), state
