"""What all layers know of masking. The mask itself is applied by the project's own `apply_mask`."""

from collections.abc import Callable

import tensorflow as tf

ApplyMask = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def illegal_logit(dtype: tf.DType) -> tf.Tensor:
    """Low enough for a probability of exactly 0, with room left for sums and differences.

    Not -inf: padding has all-zero masks, and the softmax of a row of -inf is NaN.
    """
    return tf.constant(max(float(dtype.min) / 2, -1e18), dtype)
