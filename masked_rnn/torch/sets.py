"""Encoders for tables whose rows are interchangeable. No weight depends on the number of rows."""

import itertools
import math

import torch
from torch import Tensor, nn

from masked_rnn.spec import PRESENT, ArraySpec, NetworkSpec

from .encoders import POOLED, ROWS
from .inputs import Observation
from .logits import illegal_logit
from .scaled_linear import ScaledLinear

_HEADS = 4
_ROWS_IN_A_PIECE = 2**13
_BINNED_DEVIATIONS = 4  # from -2 to 2
_LR_SCALE = 1 / 6  # at the full rate, what rows have learned drowns in the noise of later updates


def with_bins(x: Tensor, bins: int) -> Tensor:
    """[...,F] -> [...,F*(1+bins)]: each number, and how far it fills each bin of its usual range.

    A few outliers widen a column's deviation, and a threshold is then too fine to learn from the
    number alone (Gorishniy et al. 2022, arXiv:2203.05556).
    """
    centres = torch.arange(bins, dtype=x.dtype, device=x.device) - (bins - 1) / 2
    filled = (x[..., None] * (bins / _BINNED_DEVIATIONS) - centres).clamp(-0.5, 0.5)
    return torch.cat([x, filled.flatten(-2)], dim=-1)


class RowAttention(nn.Module):
    """rows[B,T,N,H] -> the same, each having looked at those that are present."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.heads = math.gcd(_HEADS, size)
        self.norm = nn.LayerNorm(size)
        self.projection = ScaledLinear(size, 3 * size, _LR_SCALE, gain=1.0)
        self.mix = ScaledLinear(2 * size, size, _LR_SCALE)
        self.output = ScaledLinear(size, size, _LR_SCALE, gain=0.1)

    def forward(self, rows: Tensor, present: Tensor) -> Tensor:
        normed = self.norm(rows)
        heads = self.projection(normed).unflatten(-1, (3 * self.heads, -1)).transpose(2, 3)
        query, key, value = heads.flatten(0, 1).chunk(3, dim=1)
        absent = (~present).flatten(0, 1).transpose(1, 2)[:, None].to(query.dtype)
        bias = absent * illegal_logit(query.dtype)
        seen = nn.functional.scaled_dot_product_attention(query, key, value, bias)
        seen = seen.transpose(1, 2).reshape(rows.shape)
        return rows + self.output(self.mix(torch.cat([normed, seen], dim=-1)).relu())


class SetEncoder(nn.Module):
    """observation -> each row's features [B,T,N,H], and their summary for the core."""

    def __init__(self, array: ArraySpec, spec: NetworkSpec) -> None:
        super().__init__()
        self.name, self.bins = array.name, spec.set_bins
        sizes = [array.shape[1] * (1 + self.bins), *spec.set_hidden]
        self.dense = nn.ModuleList(
            ScaledLinear(a, b, _LR_SCALE) for a, b in itertools.pairwise(sizes)
        )
        self.attention = nn.ModuleList(RowAttention(sizes[-1]) for _ in range(spec.set_attention))

    def forward(self, observation: Observation) -> dict[str, Tensor]:
        if self.name not in observation:  # it is the critic's
            return {}
        rows, present = observation[self.name], observation[self.name + PRESENT][..., None] > 0
        if not rows.is_cpu or torch.compiler.is_compiling() or present.numel() <= _ROWS_IN_A_PIECE:
            rows, pooled = self._encode(rows, present)
        else:  # a few steps at a time stay in the cache
            steps = max(_ROWS_IN_A_PIECE // rows.shape[2], 1)
            pieces = (x.flatten(0, 1)[None].split(steps, dim=1) for x in (rows, present))
            columns = zip(*map(self._encode, *pieces), strict=True)
            rows, pooled = (torch.cat(x, dim=1)[0].unflatten(0, present.shape[:2]) for x in columns)
        return {self.name + ROWS: rows, self.name + POOLED: pooled}

    def _encode(self, rows: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        rows = torch.where(present, rows, 0.0)
        rows = with_bins(rows, self.bins) if self.bins else rows
        for layer in self.dense:
            rows = layer(rows).relu()  # rows are most of the work, and tanh would be much of that
        for attend in self.attention:
            rows = attend(rows, present)
        weights = present.to(rows.dtype)
        rows, count = rows * weights, weights.sum(dim=2)
        total = (rows / 16).sum(dim=2).asinh()  # beyond a few dozen rows it grows as a logarithm
        largest = (rows + (1 - weights) * illegal_logit(rows.dtype)).max(dim=2).values
        pooled = torch.cat([total, largest * count.clamp(max=1), count.log1p()], dim=-1)
        return rows, pooled / 4  # small, for a tanh
