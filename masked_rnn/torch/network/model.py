"""The whole network: encode, join, remember, act, judge."""

from torch import Tensor, nn

import masked_rnn.torch as parts
from masked_rnn import NetworkSpec
from masked_rnn.torch import Observation, Output, RealSteps, join

from .cores import CORES
from .masking import apply_mask


class Network(parts.BaseNetwork):
    """`Network(spec)(observation, state[B,S]) -> (logits[B,T,A], value[B,T], state[B,S])`"""

    def __init__(self, spec: NetworkSpec) -> None:
        """`spec` follows the env's spaces and `[model]`. Stored runs know the layers by name."""
        super().__init__(spec)
        self.sets = nn.ModuleList(parts.SetEncoder(array, spec) for array in spec.sets)
        own_layers = spec.branch_hidden if len(spec.branches) > 1 else ()
        encoders = [parts.BranchEncoder(branch, own_layers, spec) for branch in spec.branches]
        self.branches = nn.ModuleList(encoders)
        size = sum(encoder.output_size for encoder in encoders)
        self.trunk = parts.DenseStack(size, spec.hidden, spec.activation)
        self.previous = parts.BranchEncoder(spec.previous, (), spec)

        size = self.trunk.output_size + self.previous.output_size
        self.core = CORES[spec.core](spec, size, **spec.core_options)

        size = self.core.output_size + (size if spec.stages else 0)
        self.policy = parts.policy_head(spec, size, apply_mask)

        self.critic = parts.BranchEncoder(spec.critic, (), spec)
        size, widths = size + self.critic.output_size, spec.hidden if spec.critic.arrays else ()
        self.critic_trunk = parts.DenseStack(size, widths, spec.activation)
        self.value = parts.linear(self.critic_trunk.output_size, 1, gain=1.0)

    def compute(self, observation: Observation, state: Tensor, real: RealSteps) -> Output:
        """Each array is [B,T,...]. Only the core may mix steps, and `real` tells it their order."""
        for encode in self.sets:
            observation = {**observation, **encode(observation)}
        with self.low_precision(state):
            x = self.trunk(join([encode(observation) for encode in self.branches]))
        x = x.to(state.dtype)
        if self.previous.output_size:  # the previous action and reward
            x = join([x, self.previous(observation)])

        features, state = self.core.over(real, x, state)

        # For an action of several stages, what needs no memory is learned sooner past the core.
        x = join([features, x]) if self.spec.stages else features
        logits, actions = self.policy(x, observation)  # masked, and so the last word

        value = None
        if self.spec.can_judge(observation):
            if self.critic.output_size:  # after the core, so as to reach neither logits nor state
                x = self.critic_trunk(join([x, self.critic(observation)]))
            value = self.value(x).squeeze(-1)
        return Output(logits, actions, value, state, features, observation)
