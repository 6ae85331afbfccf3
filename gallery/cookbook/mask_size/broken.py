"""Broken: under use_lstm the model's output is the LSTM's input, and the mask is added to that."""

from typing import Any

import torch
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import Tensor, nn

from ..toys import BranchedRecall, learn, old_stack


class Model(TorchModelV2, nn.Module):
    def __init__(self, *args: Any) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, *args)
        self.cnn = nn.Sequential(nn.Conv2d(3, 2, 3), nn.ReLU(), nn.Flatten())
        self.tasks = nn.Sequential(nn.Linear(4, 32), nn.Tanh())
        self.trunk = nn.Sequential(nn.Linear(18 + 32, 64), nn.Tanh())
        self.num_outputs = 64

    def forward(self, batch: Any, state: list[Tensor], seq_lens: Any) -> tuple[Tensor, list]:
        parts = batch["obs"]
        branches = [self.cnn(parts["observations"]), self.tasks(parts["tasks"])]
        x = self.trunk(torch.cat(branches, dim=-1))  # [B*T,64]
        return x + torch.log(parts["action_mask"]).clamp(min=-1e9), state


learn(old_stack(BranchedRecall, custom_model=Model, use_lstm=True))
