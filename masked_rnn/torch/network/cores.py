"""The cores that remember. Each is `(x[B,T,F], state[B,S]) -> (y[B,T,output_size], state[B,S])`.

The state has the fixed width `state_size` and starts as zeros. To add a core, keep to that and
list it in `CORES`, here or from custom.py. Its keyword arguments come from `model.core_options`.
"""

import torch
from torch import Tensor, nn

from masked_rnn import NetworkSpec
from masked_rnn.torch import ALL_STEPS, Core, FFMCore, GatedBlock, RealSteps, illegal_logit


class LSTMCore(Core):
    def __init__(self, spec: NetworkSpec, input_size: int) -> None:
        super().__init__()
        self.lstm = _initialised(nn.LSTM(input_size, spec.core_size, batch_first=True))
        self.output_size, self.state_size = spec.core_size, 2 * spec.core_size

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden, cell = state.chunk(2, dim=-1)
        if x.shape[1] == 1:  # sampling: the cell alone is much faster than nn.LSTM
            hidden, cell = torch.lstm_cell(x[:, 0], (hidden, cell), *self.lstm.all_weights[0])
            return hidden[:, None], torch.cat([hidden, cell], dim=-1)
        y, (hidden, cell) = self.lstm(x, (hidden[None].contiguous(), cell[None].contiguous()))
        return y, torch.cat([hidden[0], cell[0]], dim=-1)


class GRUCore(Core):
    def __init__(self, spec: NetworkSpec, input_size: int) -> None:
        super().__init__()
        self.gru = _initialised(nn.GRU(input_size, spec.core_size, batch_first=True))
        self.output_size = self.state_size = spec.core_size

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if x.shape[1] == 1:
            state = torch.gru_cell(x[:, 0], state, *self.gru.all_weights[0])
            return state[:, None], state
        y, state = self.gru(x, state[None].contiguous())
        return y, state[0]


class HybridCore(Core):
    """Side by side: an LSTM to hold a fact, `ffm` to tell when each came, and the input as it is."""

    def __init__(
        self,
        spec: NetworkSpec,
        input_size: int,
        traces: int = 8,
        frequencies: int = 64,
        horizon: float = 200.0,
    ) -> None:
        super().__init__()
        self.gated = LSTMCore(spec, input_size)
        # Some cells begin slow to forget, or no gradient would reach a fact from long ago.
        forget_bias = self.gated.lstm.all_weights[0][2].data.chunk(4)[1]
        forget_bias.copy_(torch.linspace(0, 4, spec.core_size))
        self.fading = FFMCore(spec, input_size, traces, frequencies, horizon)
        self.fading.start_quiet()
        self.widths = [self.gated.state_size, self.fading.state_size]
        self.output_size, self.state_size = 2 * spec.core_size + input_size, sum(self.widths)

    def over(self, real: RealSteps, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self(x, state, real)

    def forward(
        self, x: Tensor, state: Tensor, real: RealSteps = ALL_STEPS
    ) -> tuple[Tensor, Tensor]:
        gated, fading = state.split(self.widths, dim=-1)
        held, gated = self.gated.over(real, x, gated)
        timed, fading = self.fading.over(real, x, fading)
        return torch.cat([held, timed, x], dim=-1), torch.cat([gated, fading], dim=-1)


class AttentionCore(Core):
    """GTrXL (Parisotto et al. 2020, "Stabilizing Transformers for Reinforcement Learning").

    The state holds each block's inputs at the last `window` steps, then a flag per step that is 1
    once the episode has filled it.
    """

    def __init__(self, spec: NetworkSpec, input_size: int) -> None:
        super().__init__()
        size, self.window = spec.core_size, spec.attention_window
        self.embedding = nn.Linear(input_size, size)
        self.blocks = nn.ModuleList(
            GatedBlock(size, spec.attention_heads, self.window)
            for _ in range(spec.attention_layers)
        )
        self.widths = [self.window * size] * spec.attention_layers + [self.window]
        self.output_size, self.state_size = size, sum(self.widths)

    def over(self, real: RealSteps, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self(x, state, real)  # most of its work is per step, and can skip the padding too

    def forward(
        self, x: Tensor, state: Tensor, real: RealSteps = ALL_STEPS
    ) -> tuple[Tensor, Tensor]:
        *memories, filled = state.split(self.widths, dim=-1)
        filled = torch.cat([filled, torch.ones_like(real.unpack(x[..., :1])[..., 0])], dim=1)
        unfilled = (1 - filled) * illegal_logit(filled.dtype)

        x = self.embedding(x)
        kept = []
        for block, memory in zip(self.blocks, memories, strict=True):
            x, seen = block(x, memory.unflatten(1, (self.window, -1)), unfilled, real)
            kept.append(seen[:, -self.window :].flatten(1))
        return x, torch.cat([*kept, filled[:, -self.window :]], dim=-1)


class NoCore(Core):
    """No memory. It carries one unused number, so that nothing else needs a stateless path."""

    def __init__(self, spec: NetworkSpec, input_size: int) -> None:
        super().__init__()
        self.output_size, self.state_size = input_size, 1

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return x, state


CORES = {
    "lstm": LSTMCore,
    "gru": GRUCore,
    "attention": AttentionCore,
    "none": NoCore,
    "ffm": FFMCore,
    "hybrid": HybridCore,
}


def _initialised(layer: nn.RNNBase) -> nn.RNNBase:
    for name, parameter in layer.named_parameters():
        if name.startswith("bias"):
            nn.init.zeros_(parameter)
        else:
            nn.init.orthogonal_(parameter)
    return layer
