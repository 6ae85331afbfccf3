"""The whole network: encode, join, remember, act, judge."""

import tensorflow as tf

import masked_rnn.tensorflow as parts
from masked_rnn import NetworkSpec

from .cores import CORES
from .masking import apply_mask


class Network(parts.BaseNetwork):
    """`Network(spec)(observation, state[B,S]) -> (logits[B,T,A], value[B,T], state[B,S])`"""

    def __init__(self, spec: NetworkSpec) -> None:
        """`spec` follows the env's spaces and `[model]`. Stored runs know the layers by name."""
        super().__init__(spec)
        own_layers = spec.branch_hidden if len(spec.branches) > 1 else ()
        self.branches = [parts.BranchEncoder(branch, own_layers, spec) for branch in spec.branches]
        size = sum(encoder.output_size for encoder in self.branches)
        self.trunk = parts.DenseStack(size, spec.hidden, spec.activation)
        self.previous = parts.BranchEncoder(spec.previous, (), spec)

        size = self.trunk.output_size + self.previous.output_size
        self.core = CORES[spec.core](spec, size, **spec.core_options)

        self.policy = parts.policy_head(spec, apply_mask)

        self.critic = parts.BranchEncoder(spec.critic, (), spec)
        size = self.core.output_size + self.critic.output_size
        widths = spec.hidden if spec.critic.arrays else ()
        self.critic_trunk = parts.DenseStack(size, widths, spec.activation)
        self.value = parts.linear(1, gain=1.0)
        self.make_variables()

    def compute(self, observation: parts.Observation, state: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Each array is [B,T,...]. Only the core may mix steps."""
        x = self.trunk(tf.concat([encode(observation) for encode in self.branches], axis=-1))
        if self.previous.output_size:  # the previous action and reward
            x = tf.concat([x, self.previous(observation)], axis=-1)

        x, state = self.core(x, state)

        logits = self.policy(x, observation)  # masked, and so the last word

        value = None
        if self.spec.can_judge(observation):
            if self.critic.output_size:  # after the core, so as to reach neither logits nor state
                x = self.critic_trunk(tf.concat([x, self.critic(observation)], axis=-1))
            value = self.value(x)[..., 0]
        return logits, value, state
