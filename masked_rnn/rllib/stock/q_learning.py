"""The network's outputs as DQN's action values. An illegal action's is -inf, as RLlib expects."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from gymnasium import Space, spaces
from ray.rllib.utils.schedules.scheduler import Scheduler
from torch import Tensor

from masked_rnn.errors import UserError

NEEDS_SEQUENCES = """\
DQN replays single steps, from which no memory can be learned. Add these lines. Or, as a \
multi-agent DQN must, do without a memory: "core": "none", and no prev_action.
    config.training(replay_buffer_config={"type": "EpisodeReplayBuffer"})
    config.rl_module(model_config={"max_seq_len": 16})  # DQN reads it here, and not in the spec"""


class QLearning:
    def __init__(self, model_config: Mapping[str, Any], action_space: Space) -> None:
        if not isinstance(action_space, spaces.Discrete):
            raise UserError(f"DQN needs a Discrete action, not {action_space}. Use PPO.")
        if model_config["num_atoms"] != 1:
            raise UserError("It has no distributional head. Leave DQN's num_atoms at 1.")
        self._is_dueling = model_config["dueling"]
        self._epsilon = Scheduler(
            fixed_value_or_schedule=model_config["epsilon"], framework="torch"
        )

    def values(self, logits: Tensor, value: Tensor, mask: Tensor) -> Tensor:
        legal = mask > 0
        q = torch.where(legal, logits, 0.0)
        if self._is_dueling:
            q = q - q.sum(-1, keepdim=True) / legal.sum(-1, keepdim=True) + value[..., None]
        return torch.where(legal, q, -math.inf)

    def explore(self, q: Tensor, step: int) -> Tensor:
        """Epsilon-greedy, among the legal actions."""
        drawn = torch.where(q > -math.inf, torch.rand_like(q), -1.0).argmax(-1)
        is_random = torch.rand_like(q[..., 0]) < self._epsilon.update(step)
        return torch.where(is_random, drawn, q.argmax(-1))
