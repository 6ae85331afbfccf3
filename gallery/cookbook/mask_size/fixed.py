"""Fixed: the model has its own LSTM, and masks the logits after it."""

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
        self.core = nn.LSTM(64, 32, batch_first=True)
        self.policy, self.value = nn.Linear(32, 4), nn.Linear(32, 1)

    def get_initial_state(self) -> list[Tensor]:
        return [torch.zeros(32), torch.zeros(32)]

    def value_function(self) -> Tensor:
        return self.value(self.features)[:, 0]

    def forward(self, batch: Any, state: list[Tensor], seq_lens: Any) -> tuple[Tensor, list]:
        parts = batch["obs"]
        branches = [self.cnn(parts["observations"]), self.tasks(parts["tasks"])]
        x = self.trunk(torch.cat(branches, dim=-1))  # [B*T,64]
        y, after = self.core(x.unflatten(0, (len(seq_lens), -1)), [part[None] for part in state])
        self.features = y.flatten(0, 1)
        logits = torch.where(parts["action_mask"] > 0, self.policy(self.features), -1e9)
        return logits, [part[0] for part in after]


learn(old_stack(BranchedRecall, custom_model=Model))
