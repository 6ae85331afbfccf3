"""The `ffm` core. `common/ffm.py` has its arithmetic."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from masked_rnn.common.ffm import (
    CHUNK,
    FREQUENCIES,
    HORIZON,
    QUIET_GAIN,
    QUIET_GATE,
    TRACES,
    Waves,
    waves,
)
from masked_rnn.spec import NetworkSpec

from .base import Core
from .encoders import DenseStack, linear
from .padding import ALL_STEPS, RealSteps, Recurrence


class FFMCore(Core):
    """Fast and Forgetful Memory (Morad et al. 2023): traces of the input that fade and turn.

    How far a trace has turned tells how long ago it was written, so `read` can pick out any delay.
    Every other trace is written without a gradient. To a gradient that stops short of the delay,
    all writing is noise, and it would learn to write nothing.
    """

    def __init__(
        self,
        spec: NetworkSpec,
        input_size: int,
        traces: int = TRACES,
        frequencies: int = FREQUENCIES,
        horizon: float = HORIZON,
    ) -> None:
        super().__init__()
        self.traces = Traces(waves(traces, frequencies, horizon))
        self.output_size, self.state_size = spec.core_size, self.traces.size
        self.widths = [traces, traces, spec.core_size, spec.core_size]
        self.inputs = linear(input_size, sum(self.widths), gain=1.0)
        self.read = linear(self.state_size, spec.core_size, gain=1.0)
        self.after = DenseStack(spec.core_size, [spec.core_size], spec.activation)

    def start_quiet(self) -> None:
        """Where the past is of no use it is noise, so its gate begins nearly shut.

        A norm follows `read`, so larger weights only make that layer learn more slowly.
        """
        self.inputs.bias.data[-self.output_size :] = QUIET_GATE
        self.read.weight.data *= QUIET_GAIN

    def over(self, real: RealSteps, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self(x, state, real)

    def forward(
        self, x: Tensor, state: Tensor, real: RealSteps = ALL_STEPS
    ) -> tuple[Tensor, Tensor]:
        written, write_gate, present, gate = self.inputs(x).split(self.widths, dim=-1)
        u = written * write_gate.sigmoid()
        if u.requires_grad:
            u = torch.where(torch.arange(u.shape[-1], device=u.device) % 2 == 0, u, u.detach())
        if real is ALL_STEPS and x.shape[1] == 1:
            state = self.traces(u, state)
            past = self.read(state)[:, None]
        else:
            past, state = real.scan(self.traces.reader(self.read), u, state)
        past = functional.layer_norm(past, [self.output_size])
        return self.after(present + gate.sigmoid() * (past - present)), state


class Traces(nn.Module):
    """(u[B,T,traces], state[B,size]) -> the state after those steps, of which there are at most `CHUNK`"""

    echoes: Tensor
    straight: Tensor
    crossed: Tensor

    def __init__(self, waves: Waves) -> None:
        super().__init__()
        for name, table in waves._asdict().items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)
        self.size = self.straight[0].numel()

    def forward(self, u: Tensor, state: Tensor) -> Tensor:
        steps = u.shape[1]
        after = self._turned(state, slice(steps - 1, steps)).view(-1, *self.echoes.shape[::2])
        if steps == 1:
            return torch.addcmul(after, u.mT, self.echoes[:, -1]).flatten(1)
        return (after + torch.einsum("bsj,jsk->bjk", u, self.echoes[:, -steps:])).flatten(1)

    def reader(self, read: nn.Linear) -> Recurrence:
        """Gives `read` of the state after each step, without building those states.

        They are linear in u, so `read` goes into the echoes once, and the rest is a convolution.
        """
        weight = read.weight.unflatten(1, self.echoes.shape[::2])
        kernel = torch.einsum("jsk,ojk->ojs", self.echoes, weight)

        def recurrence(u: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
            chunks = []
            for chunk in u.split(CHUNK, dim=1):
                steps = chunk.shape[1]
                windows = functional.pad(chunk, (0, 0, steps - 1, 0)).unfold(1, steps, 1)
                y = functional.linear(
                    windows.flatten(2), kernel[..., -steps:].flatten(1), read.bias
                )
                chunks.append(self._with_earlier(y, state, read.weight))
                state = self(chunk, state)
            return torch.cat(chunks, dim=1) if len(chunks) > 1 else chunks[0], state

        return recurrence

    def _with_earlier(self, y: Tensor, state: Tensor, weight: Tensor) -> Tensor:
        """Adds what is read of the state before the chunk. At an episode's start that is nothing."""
        steps = slice(y.shape[1])
        if not state.is_cpu or state.requires_grad or torch.compiler.is_compiling():
            return y + functional.linear(self._turned(state, steps), weight)
        rows = state.any(dim=1).nonzero()[:, 0]
        return y.index_add(
            0, rows, functional.linear(self._turned(state[rows], steps), weight).to(y)
        )

    def _turned(self, state: Tensor, steps: slice) -> Tensor:
        """[B,T,size]: what becomes of it in each of those steps, if nothing is written."""
        before = state.reshape(-1, 1, *self.straight.shape[1:])
        after = before * self.straight[steps]
        return after.addcmul_(before.flip(3), self.crossed[steps]).flatten(2)
