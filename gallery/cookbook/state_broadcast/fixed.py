"""Fixed: a mask around RLlib's own use_lstm and use_attention, in torch."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.policy.view_requirement import ViewRequirement
from torch import Tensor, nn

from ..toys import TupleRecall, learn, old_stack

LSTM = {"use_lstm": True, "lstm_cell_size": 32, "lstm_use_prev_reward": True}
ATTENTION = {"use_attention": True, "attention_num_transformer_units": 1, "attention_dim": 64}


class MaskOutside(TorchModelV2, nn.Module):
    def __init__(self, *args: Any, **flags: Any) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, *args)
        obs_space, action_space, num_outputs, model_config, _ = args
        width = spaces.flatdim(obs_space.original_space["real_obs"])
        space = spaces.Box(-np.inf, np.inf, (width,))
        # Only the catalog applies the flags. They come as custom_model_config, or it would wrap us.
        config = model_config | flags | {"custom_model": None, "custom_model_config": {}}
        self.inner = ModelCatalog.get_model_v2(
            space, action_space, num_outputs, config, framework="torch", name="inner"
        )
        self.view_requirements = self.inner.view_requirements | {
            "obs": ViewRequirement(space=obs_space)
        }

    def get_initial_state(self) -> list[Tensor]:
        return self.inner.get_initial_state()

    def forward(self, batch: Any, state: list[Tensor], seq_lens: Any) -> tuple[Tensor, list]:
        inputs = {key: batch[key] for key in self.inner.view_requirements if "prev_" in key}
        inputs["obs"] = torch.cat([part.flatten(1) for part in batch["obs"]["real_obs"]], dim=1)
        logits, state = self.inner(inputs, state, seq_lens)
        return torch.where(batch["obs"]["action_mask"] > 0, logits, -1e9), state

    def value_function(self) -> Tensor:
        return self.inner.value_function()


def configure(flags: dict[str, Any], env: type = TupleRecall) -> Any:
    return old_stack(env, custom_model=MaskOutside, custom_model_config=flags, fcnet_hiddens=[32])


if __name__ == "__main__":
    for flags in (ATTENTION, LSTM):
        learn(configure(flags))
