"""Encoders for tables whose rows are interchangeable. No weight depends on the number of rows."""

import math

import torch
from torch import Tensor, nn

from .encoders import POOLED, ROWS, DenseStack, linear
from .inputs import Observation
from .masking import illegal_logit
from .spec import PRESENT, ArraySpec, NetworkSpec

_HEADS = 4
_ACTIVATION = "relu"  # rows are most of the work, and tanh would be much of that


class RowAttention(nn.Module):
    """rows[B,T,N,H] -> the same, each having looked at those that are present."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.heads = math.gcd(_HEADS, size)
        self.norm = nn.LayerNorm(size)
        self.projection = linear(size, 3 * size, gain=1.0)
        self.mix = DenseStack(2 * size, [size], _ACTIVATION)
        self.output = linear(size, size, gain=0.1)

    def forward(self, rows: Tensor, present: Tensor) -> Tensor:
        normed = self.norm(rows)
        heads = self.projection(normed).unflatten(-1, (3 * self.heads, -1)).transpose(2, 3)
        query, key, value = heads.flatten(0, 1).chunk(3, dim=1)
        absent = (~present).flatten(0, 1).transpose(1, 2)[:, None].to(query.dtype)
        bias = absent * illegal_logit(query.dtype)
        seen = nn.functional.scaled_dot_product_attention(query, key, value, bias)
        seen = seen.transpose(1, 2).reshape(rows.shape)
        return rows + self.output(self.mix(torch.cat([normed, seen], dim=-1)))


class SetEncoder(nn.Module):
    """observation -> each row's features [B,T,N,H], and their summary for the core."""

    def __init__(self, array: ArraySpec, spec: NetworkSpec) -> None:
        super().__init__()
        self.name = array.name
        self.stack = DenseStack(array.shape[1], spec.set_hidden, _ACTIVATION)
        self.attention = nn.ModuleList(
            RowAttention(self.stack.output_size) for _ in range(spec.set_attention)
        )

    def forward(self, observation: Observation) -> dict[str, Tensor]:
        if self.name not in observation:  # it is the critic's
            return {}
        present = observation[self.name + PRESENT][..., None] > 0
        rows = self.stack(torch.where(present, observation[self.name], 0.0))
        for attend in self.attention:
            rows = attend(rows, present)
        weights = present.to(rows.dtype)
        rows, count = rows * weights, weights.sum(dim=2)
        mean = rows.sum(dim=2) / count.clamp(min=1)
        largest = (rows + (1 - weights) * illegal_logit(rows.dtype)).max(dim=2).values
        pooled = torch.cat([mean, largest * count.clamp(max=1), count.log1p()], dim=-1)
        return {self.name + ROWS: rows, self.name + POOLED: pooled}
