"""Broken: illegal logits are -inf, and RLlib's padding has no legal action."""

from typing import Any

import torch
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import TARGET_NETWORK_ACTION_DIST_INPUTS, TargetNetworkAPI
from torch import Tensor

from ..new_stack_lstm import LSTMModule
from ..toys import Recall, learn, new_stack


def masked(logits: Tensor, batch: dict) -> Tensor:
    return torch.where(batch["obs"]["action_mask"] > 0, logits, -torch.inf)


class Module(LSTMModule, TargetNetworkAPI):
    def _forward(self, batch: dict, **kwargs: Any) -> dict:
        logits, _, state = self.network(batch)
        return {"action_dist_inputs": masked(logits, batch), "state_out": state}

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.network)

    def get_target_network_pairs(self) -> list[tuple]:
        return [(self.network, self.target)]

    def forward_target(self, batch: dict) -> dict:
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: masked(self.target(batch)[0], batch)}


config = new_stack(Recall, Module, APPOConfig())
config.env_runners(rollout_fragment_length=32).learners(num_learners=0)
config.training(train_batch_size_per_learner=96).reporting(min_sample_timesteps_per_iteration=384)
learn(config).stop()
