"""Broken: the input is drawn from RLlib's flattened space, so the mask can be negative."""

from typing import Any

import torch
from torch import Tensor

from ..old_stack_lstm import LSTMModel
from ..toys import MultiRecall, old_stack


class Model(LSTMModel):
    def forward(self, batch: Any, state: list[Tensor], seq_lens: Any) -> tuple[Tensor, list]:
        logits, state = super().forward(batch, state, seq_lens)
        return logits + torch.log(batch["obs"]["action_mask"]).clamp(min=-1e9), state


algorithm = old_stack(MultiRecall, custom_model=Model).build_algo()
policy, env = algorithm.get_policy(), MultiRecall()
policy.observation_space.seed(0)
for episode in range(20):
    observation = env.reset(seed=episode)[0]
    state, over = policy.get_initial_state(), False
    while not over:
        action, state, _ = policy.compute_single_action(policy.observation_space.sample(), state)
        observation, _, over = env.step(action)[:3]
print("played 20 episodes")
