"""Broken: a model with an LSTM of its own is also given use_lstm=True."""

from typing import Any

from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import Tensor, nn

from ..toys import BoxRecall, learn, old_stack


class Model(TorchModelV2, nn.Module):
    def __init__(self, *args: Any) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, *args)
        self.dense = nn.Sequential(nn.Linear(12, 128), nn.Tanh(), nn.Linear(128, 64), nn.Tanh())
        self.lstm = nn.LSTM(64, 32, batch_first=True)
        self.head = nn.Linear(32, 4)

    def forward(self, batch: Any, state: list[Tensor], seq_lens: Any) -> tuple[Tensor, list]:
        features, _ = self.lstm(self.dense(batch["obs"])[:, None])
        return self.head(features[:, 0]), state


flags: dict[str, Any] = {
    "use_lstm": True,
    "lstm_use_prev_action": True,
    "lstm_use_prev_reward": True,
}
learn(old_stack(BoxRecall, custom_model=Model, lstm_cell_size=32, **flags))
