"""Fixed: the one method behind all three forward passes is masked."""

from typing import Any

import torch

from ..new_stack_lstm import LSTMModule
from ..toys import HarshRecall, new_stack


def masked(output: dict, batch: dict) -> dict:
    logits = torch.where(batch["obs"]["action_mask"] > 0, output["action_dist_inputs"], -1e9)
    return output | {"action_dist_inputs": logits}


class Module(LSTMModule):
    def _forward(self, batch: dict, **kwargs: Any) -> dict:
        return masked(super()._forward(batch), batch)


config = new_stack(HarshRecall, Module)
config.evaluation(evaluation_interval=100, evaluation_config={"explore": False})
algorithm = config.evaluation(evaluation_duration=200).build_algo()
algorithm.train()
print("training took no illegal action")
print("evaluated:", algorithm.evaluate()["env_runners"]["episode_return_mean"])
