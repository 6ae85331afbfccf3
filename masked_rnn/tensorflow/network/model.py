"""The whole network: encode, join, remember, heads, mask."""

from collections.abc import Mapping

import tensorflow as tf
from tf_keras import layers

from .cores import build_core
from .encoders import BranchEncoder, DenseStack, linear
from .heads import GaussianHead
from .inputs import Observation, split
from .masking import apply_mask
from .own import check_state
from .spec import MASK, NetworkSpec

if not tf.executing_eagerly():  # importing RLlib before TensorFlow turns that off
    tf.compat.v1.enable_v2_behavior()


class Network(layers.Layer):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        own_layers = spec.branch_hidden if len(spec.branches) > 1 else ()
        encoders = [BranchEncoder(branch, own_layers, spec) for branch in spec.branches]
        self.branches = encoders
        self.trunk = DenseStack(sum(e.output_size for e in encoders), spec.hidden, spec.activation)
        self.previous = BranchEncoder(spec.previous, (), spec)
        self.core = build_core(spec, self.trunk.output_size + self.previous.output_size)
        if spec.choices:
            # Small weights, so that the first policy is close to uniform.
            self.policy = linear(spec.logits_size, gain=0.01)
        else:
            self.policy = GaussianHead(spec.continuous)
        self.critic = BranchEncoder(spec.critic, (), spec)
        joined = self.core.output_size + self.critic.output_size
        critic_layers = spec.hidden if spec.critic.arrays else ()
        self.critic_trunk = DenseStack(joined, critic_layers, spec.activation)
        self.value = linear(1, gain=1.0)
        # Keras makes its variables in the first call.
        *_, state = self(tf.zeros([1, 1, spec.observation_size]), tf.zeros([1, self.state_size]))
        check_state(self.core, state.shape)

    @property
    def state_size(self) -> int:
        """The state is one vector per episode, and starts as zeros."""
        return self.core.state_size

    def call(self, observation: Observation | tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """(observation, state[B,S]) -> (logits[B,T,A], value[B,T], state[B,S])

        The observation is named arrays, or one vector [B,T,F] of them all. No step sees a later
        one, so padding at the end of a sequence changes no real step.
        """
        if not isinstance(observation, Mapping):
            observation = split(observation, self.spec.arrays)

        x = self.trunk(tf.concat([encode(observation) for encode in self.branches], axis=-1))
        if self.previous.output_size:
            x = tf.concat([x, self.previous(observation)], axis=-1)

        x, state = self.core(x, state)

        logits, value = self.policy(x), self._value(x, observation)
        if self.spec.choices:
            logits = apply_mask(logits, observation[MASK])
        return logits, value, state

    def _value(self, x: tf.Tensor, observation: Observation) -> tf.Tensor | None:
        """The critic's arrays join after the core, so that they reach neither logits nor state."""
        if self.spec.critic.arrays:
            if self.spec.critic.arrays[0].name not in observation:
                return None
            x = self.critic_trunk(tf.concat([x, self.critic(observation)], axis=-1))
        return self.value(x)[..., 0]
