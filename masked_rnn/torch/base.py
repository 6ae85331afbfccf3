"""What every network and every core has in common, so that model.py need not say it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from masked_rnn.common.shape_checks import check_state, check_value
from masked_rnn.errors import UserError
from masked_rnn.spec import NetworkSpec

from .inputs import Observation, read, split
from .padding import ALL_STEPS, RealSteps


class Output(NamedTuple):
    logits: Tensor  # [B,T,A]
    actions: Any  # [B,T,axes] if the head has chosen, since its logits depend on that; else None
    value: Any  # [B,T], or None if the observation lacks the critic's arrays
    state: Tensor  # [B,S]
    features: Tensor  # [B,T,F], from the core
    observation: Observation  # as the encoders read it


class Core(nn.Module):
    """`(x[B,T,F], state[B,state_size]) -> (y[B,T,output_size], state[B,state_size])`"""

    output_size: int
    state_size: int

    def over(self, real: RealSteps, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """`forward`, from and to the real steps alone."""
        return real.scan(self._checked, x, state)

    def _checked(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        y, state = self(x, state)
        check_state(self, state.shape)
        return y, state


class BaseNetwork(nn.Module):
    """A subclass builds its layers, with a `core` among them, and defines `compute`."""

    core: Core
    bf16_on: str | None = None  # a type of device

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec

    def compute(self, observation: Observation, state: Tensor, real: RealSteps) -> Output:
        raise NotImplementedError

    @property
    def state_size(self) -> int:
        """The state is one vector per episode, and starts as zeros."""
        if not isinstance(self.core, Core):
            raise UserError(f"{type(self.core).__name__} must be a subclass of Core.")
        return self.core.state_size

    def low_precision(self, like: Tensor) -> AbstractContextManager[Any]:
        """bf16, if `train.precision` asks for it on that device. PPO needs exact logits."""
        kind = like.device.type
        return torch.autocast(kind, torch.bfloat16) if kind == self.bf16_on else nullcontext()

    def run(self, observation: Observation, state: Tensor, real: RealSteps = ALL_STEPS) -> Output:
        """With `real`, each [B,T] here is [1,R]: the real steps of sequences, end to end."""
        output = self.compute(read(observation, self.spec.arrays, state.dtype), state, real)
        check_value(getattr(output.value, "shape", None))
        return output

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
            output = self.run(observation, state)
            return output.logits, output.value, output.state
        real, steps = RealSteps(lengths), next(iter(observation.values())).shape[1]
        output = self.run({name: real.pack(x) for name, x in observation.items()}, state, real)
        return real.unpack(output.logits, steps), real.unpack(output.value, steps), output.state
