"""Fixed: an illegal action's value is -inf."""

from typing import Any

import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.core.rl_module import RLModuleSpec

from ..toys import ShownRecall, learn, small


class Module(DefaultDQNTorchRLModule):
    def __init__(self, *, observation_space: Any, **options: Any) -> None:
        super().__init__(observation_space=observation_space["observations"], **options)

    def _qf_forward_helper(self, batch: Any, encoder: Any, head: Any) -> dict[str, Any]:
        """Both the network and its target pass through here."""
        seen, mask = batch["obs"]["observations"], batch["obs"]["action_mask"]
        values = super()._qf_forward_helper({"obs": seen}, encoder, head)["qf_preds"]
        return {"qf_preds": torch.where(mask > 0, values, -torch.inf)}


config = small(DQNConfig(), ShownRecall).training(epsilon=[(0, 1.0), (1000, 0.02)])
learn(config.rl_module(rl_module_spec=RLModuleSpec(Module)))
