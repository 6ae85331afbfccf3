"""From an observation as it is stored and sent to the tensors that encoders read."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from masked_rnn.spec import ArraySpec

Observation = Mapping[str, tf.Tensor]  # each is [B,T,*shape]


def split(vector: tf.Tensor, arrays: Sequence[ArraySpec]) -> Observation:
    """Undoes `scaling.as_vector`. Categories become int32."""
    observation = {}
    for array, x in zip(arrays, tf.split(vector, [a.size for a in arrays], axis=-1), strict=True):
        x = per_step(x, array.image_shape if array.channels_first else array.shape, like=vector)
        x = tf.transpose(x, [0, 1, 4, 2, 3]) if array.channels_first else x
        observation[array.name] = tf.cast(x, tf.int32) if array.kind == "categories" else x
    return observation


def per_step(x: tf.Tensor, shape: Sequence[int], like: tf.Tensor) -> tf.Tensor:
    """As [B,T,*shape], with the B and T of `like`. A T of 1 stays known, for the cores."""
    return tf.reshape(x, [-1, like.shape[1] or tf.shape(like)[1], *shape])
