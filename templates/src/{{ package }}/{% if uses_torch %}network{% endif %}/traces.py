"""The memory of the `ffm` core. waves.py has the arithmetic."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .waves import CHUNK, Waves


class Traces(nn.Module):
    """(u[B,T,traces], state[B,size]) -> the state after each step, [B,T,size]"""

    echoes: Tensor
    straight: Tensor
    crossed: Tensor

    def __init__(self, waves: Waves) -> None:
        super().__init__()
        for name, table in waves._asdict().items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)
        self.size = self.straight[0].numel()

    def forward(self, u: Tensor, state: Tensor) -> Tensor:
        before, chunks = state.reshape(-1, 1, *self.straight.shape[1:]), []
        for chunk in u.split(CHUNK, dim=1):
            steps = chunk.shape[1]
            windows = functional.pad(chunk, (0, 0, steps - 1, 0)).unfold(1, steps, 1)
            written = torch.einsum("btjs,jsk->btjk", windows, self.echoes[:, -steps:])
            after = before * self.straight[:steps]
            after.addcmul_(before.flip(3), self.crossed[:steps]).add_(written.unflatten(3, (2, -1)))
            chunks.append(after)
            before = after[:, -1:]
        return (torch.cat(chunks, dim=1) if len(chunks) > 1 else after).flatten(2)
