"""Broken: use_lstm wraps a masking model whose width happens to equal the number of actions."""

from typing import Any

import torch
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import Tensor, nn

from ..toys import Recall, learn, old_stack


class Model(TorchModelV2, nn.Module):
    def __init__(self, *args: Any) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, *args)
        self.dense, self.num_outputs = nn.Linear(4, 4), 4

    def forward(self, batch: Any, state: list[Tensor], seq_lens: Any) -> tuple[Tensor, list]:
        logits = self.dense(batch["obs"]["observations"])
        return torch.where(batch["obs"]["action_mask"] > 0, logits, -1e9), state


learn(old_stack(Recall, custom_model=Model, use_lstm=True))
