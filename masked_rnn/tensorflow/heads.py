"""The policy head for continuous actions. Discrete ones need only a linear layer."""

import tensorflow as tf
from tf_keras import initializers, layers

from .encoders import linear


class GaussianHead(layers.Layer):
    """x[B,T,F] -> [B,T,2A]: the means, then the logarithms of the deviations.

    Its unit is half of the action's range. `wrapping/actions.py` clips and rescales to the bounds.
    """

    def __init__(self, axes: int) -> None:
        super().__init__()
        self.mean = linear(axes, gain=0.01)
        self.log_std = self.add_weight("log_std", [axes], initializer=initializers.Constant(-0.5))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        mean = self.mean(x)
        # Clipped actions make a wide Gaussian free, so the entropy bonus would grow it for ever.
        log_std = tf.clip_by_value(self.log_std, -5.0, 1.0)
        return tf.concat([mean, tf.zeros_like(mean) + log_std], axis=-1)
