"""A TensorFlow config for `doctor`. PATIENT is its mode, and the share of the mean that it mixes in."""

import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402
import tf_keras  # noqa: E402
from ray.rllib.models.tf.recurrent_net import RecurrentNetwork  # noqa: E402

from gallery.cookbook.toys import old_stack  # noqa: E402

MODE, SHARE = os.environ["PATIENT"].split()


class Mixes(RecurrentNetwork):
    def __init__(self, *args):
        super().__init__(*args)
        x, state = tf_keras.Input((None, 4)), tf_keras.Input((8,))
        mixed = x + float(SHARE) * (tf.reduce_mean(x, 1, keepdims=True) - x)
        y, after = tf_keras.layers.GRU(8, return_sequences=True, return_state=True)(mixed, state)
        logits, value = tf_keras.layers.Dense(2)(y), tf_keras.layers.Dense(1)(y)
        self.layers = tf_keras.Model([x, state], [logits, value, after])

    def get_initial_state(self):
        return [np.zeros(8, np.float32)]

    def forward_rnn(self, inputs, state, seq_lens):
        logits, self._value, after = self.layers([inputs, *state])
        return logits, [after]

    def value_function(self):
        return tf.reshape(self._value, [-1])


def config():
    return old_stack("CartPole-v1", framework=MODE, custom_model=Mixes)
