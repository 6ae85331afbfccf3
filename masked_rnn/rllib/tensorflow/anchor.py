"""A loss that keeps what the policy is sure of.

A sure action gives PPO next to no gradient, so nothing holds it while the value and the entropy
move the shared layers. Once it has slipped, PPO's pull on it shrinks with its probability.
"""

import math

import tensorflow as tf

_SURE = math.log(0.8)
_FREE_SLIP = -math.log(0.8)  # as much as PPO's clip allows


def mean_slip(sampled_logp: tf.Tensor, logp: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """`lengths` are the sequences'. Padding must not be sure."""
    slips = tf.nn.relu(sampled_logp - logp - _FREE_SLIP) * tf.cast(sampled_logp > _SURE, tf.float32)
    return tf.reduce_sum(slips) / tf.cast(tf.reduce_sum(lengths), tf.float32)
