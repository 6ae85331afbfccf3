"""Policy heads. Each is `(x[B,T,F], observation) -> masked logits[B,T,A]`."""

import tensorflow as tf
from tf_keras import initializers, layers

from masked_rnn.spec import MASK, NetworkSpec

from .encoders import linear, orthogonal
from .inputs import Observation
from .logits import ApplyMask


def policy_head(spec: NetworkSpec, apply_mask: ApplyMask) -> layers.Layer:
    if spec.choices:
        return ChoiceHead(spec.logits_size, apply_mask)
    return GaussianHead(spec.continuous)


class ChoiceHead(layers.Dense):
    def __init__(self, choices: int, apply_mask: ApplyMask) -> None:
        # Small weights, so that the first policy is close to uniform.
        super().__init__(choices, kernel_initializer=orthogonal(0.01))
        self.apply_mask = apply_mask

    def call(self, x: tf.Tensor, observation: Observation) -> tf.Tensor:
        return self.apply_mask(super().call(x), observation[MASK])


class GaussianHead(layers.Layer):
    """x[B,T,F] -> [B,T,2A]: the means, then the logarithms of the deviations.

    Its unit is half of the action's range. `Part.to_env` clips and rescales to the bounds.
    """

    def __init__(self, axes: int) -> None:
        super().__init__()
        self.mean = linear(axes, gain=0.01)
        self.log_std = self.add_weight("log_std", [axes], initializer=initializers.Constant(-0.5))

    def call(self, x: tf.Tensor, observation: Observation) -> tf.Tensor:
        mean = self.mean(x)
        # Clipped actions make a wide Gaussian free, so the entropy bonus would grow it for ever.
        log_std = tf.clip_by_value(self.log_std, -5.0, 1.0)
        return tf.concat([mean, tf.zeros_like(mean) + log_std], axis=-1)
