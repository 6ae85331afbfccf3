"""Broken: a mask of [B*T,A] is added to logits of [B,T,A]."""

import os
from typing import Any

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tensorflow as tf
from ray.rllib.models.tf.tf_modelv2 import TFModelV2
from ray.rllib.policy.rnn_sequencing import add_time_dimension

from ..toys import Recall, learn, old_stack


class Model(TFModelV2):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        layers = tf.keras.layers
        x, hidden, cell = layers.Input((None, 4)), layers.Input((32,)), layers.Input((32,))
        y, *after = layers.LSTM(32, return_sequences=True, return_state=True)(x, [hidden, cell])
        heads = [layers.Dense(self.num_outputs)(y), layers.Dense(1)(y)]
        self.network = tf.keras.Model([x, hidden, cell], [*heads, *after])

    def get_initial_state(self) -> list[np.ndarray]:
        return [np.zeros(32, np.float32), np.zeros(32, np.float32)]

    def forward(self, batch: Any, state: list, seq_lens: Any) -> tuple[tf.Tensor, list]:
        x = add_time_dimension(batch["obs"]["observations"], seq_lens=seq_lens, framework="tf")
        logits, self.values, *state = self.network([x, *state])  # logits: [B,T,A]
        mask = batch["obs"]["action_mask"]  # [B*T,A]
        logits += tf.maximum(tf.math.log(mask), -1e9)
        return tf.reshape(logits, [-1, self.num_outputs]), state

    def value_function(self) -> tf.Tensor:
        return tf.reshape(self.values, [-1])


learn(old_stack(Recall, "tf", custom_model=Model))
