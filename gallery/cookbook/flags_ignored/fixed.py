"""Fixed: a mask around RLlib's own use_lstm and use_attention, in TensorFlow."""

import os
from typing import Any

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tensorflow as tf
from gymnasium import spaces
from ray.rllib.models import ModelCatalog
from ray.rllib.models.tf.tf_modelv2 import TFModelV2
from ray.rllib.policy.view_requirement import ViewRequirement

from ..toys import TupleRecall, learn, old_stack

LSTM = {"use_lstm": True, "lstm_cell_size": 32, "lstm_use_prev_reward": True}
ATTENTION = {"use_attention": True, "attention_num_transformer_units": 1, "attention_dim": 64}


class MaskOutside(TFModelV2):
    def __init__(self, *args: Any, **flags: Any) -> None:
        super().__init__(*args)
        obs_space, action_space, num_outputs, model_config, _ = args
        width = spaces.flatdim(obs_space.original_space["real_obs"])
        space = spaces.Box(-np.inf, np.inf, (width,))
        # The flags come as custom_model_config, or RLlib would wrap this model, mask and all.
        config = model_config | flags | {"custom_model": None, "custom_model_config": {}}
        self.inner = ModelCatalog.get_model_v2(
            space, action_space, num_outputs, config, framework="tf", name="inner"
        )
        self.view_requirements = self.inner.view_requirements | {
            "obs": ViewRequirement(space=obs_space)
        }

    def get_initial_state(self) -> list[np.ndarray]:
        return self.inner.get_initial_state()

    def forward(self, batch: Any, state: list, seq_lens: Any) -> tuple[tf.Tensor, list]:
        inputs = {key: batch[key] for key in self.inner.view_requirements if "prev_" in key}
        inputs["obs"] = tf.concat(batch["obs"]["real_obs"], axis=1)
        logits, state = self.inner(inputs, state, seq_lens)
        return tf.where(batch["obs"]["action_mask"] > 0, logits, -1e9), state

    def value_function(self) -> tf.Tensor:
        return self.inner.value_function()


def configure(flags: dict[str, Any]) -> Any:
    model = {"custom_model": MaskOutside, "custom_model_config": flags, "fcnet_hiddens": [32]}
    return old_stack(TupleRecall, "tf", **model)


if __name__ == "__main__":
    for flags in (ATTENTION, LSTM):
        learn(configure(flags))
