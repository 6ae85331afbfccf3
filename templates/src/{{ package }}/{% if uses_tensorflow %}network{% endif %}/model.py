"""The whole network: encode, join, remember, heads, mask."""

import tensorflow as tf
from tf_keras import layers

from .cores import build_core
from .encoders import BranchEncoder, DenseStack, linear
from .heads import GaussianHead
from .masking import apply_mask
from .spec import NetworkSpec

if not tf.executing_eagerly():  # importing RLlib before TensorFlow turns that off
    tf.compat.v1.enable_v2_behavior()


class Network(layers.Layer):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        own_layers = spec.branch_hidden if len(spec.branches) > 1 else ()
        encoders = [BranchEncoder(branch, own_layers, spec.activation) for branch in spec.branches]
        self.branches = encoders
        self.trunk = DenseStack(sum(e.output_size for e in encoders), spec.hidden, spec.activation)
        self.previous = BranchEncoder(spec.previous, (), spec.activation)
        self.core = build_core(spec, self.trunk.output_size + self.previous.output_size)
        if spec.choices:
            # Small weights, so that the first policy is close to uniform.
            self.policy = linear(spec.logits_size, gain=0.01)
        else:
            self.policy = GaussianHead(spec.continuous)
        self.value = linear(1, gain=1.0)
        # Keras makes its variables in the first call.
        self(tf.zeros([1, 1, spec.observation_size]), tf.zeros([1, self.state_size]))

    @property
    def state_size(self) -> int:
        """The state is one vector per episode, and starts as zeros."""
        return self.core.state_size

    def call(self, observation: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """(observation[B,T,F], state[B,S]) -> (logits[B,T,A], value[B,T], state[B,S])

        No step sees a later one, so padding at the end of a sequence changes no real step.
        """
        *branches, previous, mask = tf.split(observation, self.spec.widths, axis=-1)

        encoded = [encode(x) for encode, x in zip(self.branches, branches, strict=True)]
        x = self.trunk(tf.concat(encoded, axis=-1))
        if self.previous.output_size:
            x = tf.concat([x, self.previous(previous)], axis=-1)

        x, state = self.core(x, state)

        logits, value = self.policy(x), self.value(x)[..., 0]
        if self.spec.choices:
            logits = apply_mask(logits, mask)
        return logits, value, state
