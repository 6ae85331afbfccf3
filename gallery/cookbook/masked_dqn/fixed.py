"""Fixed: the masked scores are the action values, and an illegal one is FLOAT_MIN."""

from typing import Any

import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.utils.replay_buffers import MultiAgentReplayBuffer
from ray.rllib.utils.torch_utils import FLOAT_MIN
from torch import Tensor, nn

from ..toys import ShownRecall, learn, small


class Model(TorchModelV2, nn.Module):
    def __init__(self, *args: Any, **options: Any) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, args[0], args[1], 4, *args[3:])
        self.scores = nn.Linear(4, 4)

    def forward(self, batch: Any, state: list[Tensor], seq_lens: Any) -> tuple[Tensor, list]:
        scores = self.scores(batch["obs"]["observations"])
        return torch.where(batch["obs"]["action_mask"] > 0, scores, FLOAT_MIN), state


config = small(DQNConfig(), ShownRecall).training(model={"custom_model": Model})
config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
config.training(replay_buffer_config={"type": MultiAgentReplayBuffer})
config.training(hiddens=[], dueling=False)
learn(config)
