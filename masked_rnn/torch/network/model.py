"""The whole network: encode, join, remember, heads, mask."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .cores import build_core
from .encoders import BranchEncoder, DenseStack, join, linear
from .heads import GaussianHead
from .inputs import Observation, read, split
from .masking import apply_mask
from .padding import ALL_STEPS, RealSteps
from .sets import SetEncoder
from .spec import MASK, NetworkSpec
from .stages import StagedHead


class Output(NamedTuple):
    logits: Tensor  # [B,T,A]
    value: Any  # [B,T], or None if the observation lacks the critic's arrays
    state: Tensor  # [B,S]
    features: Tensor  # [B,T,F], from the core
    observation: Observation  # as the encoders read it
    actions: Any = None  # [B,T,axes], which the logits of a StagedHead follow


class Network(nn.Module):
    bf16_on: str | None = None  # a type of device. Only before the core: PPO needs exact logits

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.sets = nn.ModuleList(SetEncoder(array, spec) for array in spec.sets)
        own_layers = spec.branch_hidden if len(spec.branches) > 1 else ()
        encoders = [BranchEncoder(branch, own_layers, spec) for branch in spec.branches]
        self.branches = nn.ModuleList(encoders)
        self.trunk = DenseStack(sum(e.output_size for e in encoders), spec.hidden, spec.activation)
        self.previous = BranchEncoder(spec.previous, (), spec)
        encoded_size = self.trunk.output_size + self.previous.output_size
        self.core = build_core(spec, encoded_size)
        head_size = self.core.output_size + encoded_size * bool(spec.stages)
        self.policy: nn.Module
        if spec.stages:
            self.policy = StagedHead(spec, head_size)
        elif spec.choices:
            # Small weights, so that the first policy is close to uniform.
            self.policy = linear(self.core.output_size, spec.logits_size, gain=0.01)
        else:
            self.policy = GaussianHead(self.core.output_size, spec.continuous)
        self.critic = BranchEncoder(spec.critic, (), spec)
        joined = head_size + self.critic.output_size
        critic_layers = spec.hidden if spec.critic.arrays else ()
        self.critic_trunk = DenseStack(joined, critic_layers, spec.activation)
        self.value = linear(self.critic_trunk.output_size, 1, gain=1.0)

    @property
    def state_size(self) -> int:
        """The state is one vector per episode, and starts as zeros."""
        return self.core.state_size

    def run(self, observation: Observation, state: Tensor, real: RealSteps = ALL_STEPS) -> Output:
        """With `real`, each [B,T] here is [1,R]: the real steps of sequences, end to end."""
        observation = read(observation, self.spec.arrays, state.dtype)
        for encode in self.sets:
            observation = {**observation, **encode(observation)}

        kind = state.device.type
        with torch.autocast(kind, torch.bfloat16) if kind == self.bf16_on else nullcontext():
            x = self.trunk(join([encode(observation) for encode in self.branches]))
        x = x.to(state.dtype)
        if self.previous.output_size:
            x = join([x, self.previous(observation)])

        encoded = x
        x, state = self.core.over(real, x, state)

        if self.spec.stages:  # it masks each stage in turn, before it chooses
            both = join([x, encoded])  # what needs no memory is learned sooner past the core
            logits, actions = self.policy(both, observation)
            return Output(logits, self._value(both, observation), state, x, observation, actions)
        logits, value = self.policy(x), self._value(x, observation)
        if self.spec.choices:
            logits = apply_mask(logits, observation[MASK])
        return Output(logits, value, state, x, observation)

    def forward(
        self, observation: Observation | Tensor, state: Tensor, lengths: Tensor | None = None
    ) -> tuple[Tensor, Any, Tensor]:
        """(observation, state[B,S]) -> (logits[B,T,A], value[B,T], state[B,S])

        The observation is named arrays, or one vector [B,T,F] of them all. No step sees a later
        one, so padding at the end of a sequence changes no real step, though the state after it
        means nothing. With `lengths[B]`, only the core sees the padding.
        """
        if isinstance(observation, Tensor):
            observation = split(observation, self.spec.arrays)
        if lengths is None:
            return self.run(observation, state)[:3]
        real, steps = RealSteps(lengths), next(iter(observation.values())).shape[1]
        output = self.run({name: real.pack(x) for name, x in observation.items()}, state, real)
        return real.unpack(output.logits, steps), real.unpack(output.value, steps), output.state

    def _value(self, x: Tensor, observation: Observation) -> Tensor | None:
        """The critic's arrays join after the core, so that they reach neither logits nor state."""
        if self.spec.critic.arrays:
            if self.spec.critic.arrays[0].name not in observation:
                return None
            x = self.critic_trunk(join([x, self.critic(observation)]))
        return self.value(x).squeeze(-1)
