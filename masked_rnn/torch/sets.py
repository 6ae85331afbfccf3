"""Encoders for tables whose rows are interchangeable. No weight depends on the number of rows."""

import itertools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from masked_rnn.spec import EDGES, LINKS, PRESENT, ArraySpec, NetworkSpec

from .encoders import POOLED, ROWS
from .graphs import Edges, MessagePassing
from .inputs import Observation
from .logits import illegal_logit
from .scaled_linear import ScaledLinear

_HEADS = 4
_ROWS_IN_A_PIECE, _ROWS_WORTH_A_CALL = 2**13, 2**10
_BINNED_DEVIATIONS = 4  # from -2 to 2
_LR_SCALE = 1 / 6  # at the full rate, what rows have learned drowns in the noise of later updates


def with_bins(x: Tensor, bins: int) -> Tensor:
    """[...,F] -> [...,F*(1+bins)]: each number, and how far it fills each bin of its usual range.

    A few outliers widen a column's deviation, and a threshold is then too fine to learn from the
    number alone (Gorishniy et al. 2022, arXiv:2203.05556).
    """
    if not bins:
        return x
    centres = torch.arange(bins, dtype=x.dtype, device=x.device) - (bins - 1) / 2
    filled = (x[..., None] * (bins / _BINNED_DEVIATIONS) - centres).clamp(-0.5, 0.5)
    return torch.cat([x, filled.flatten(-2)], dim=-1)


class RowAttention(nn.Module):
    """rows[S,N,H] -> the same, each having looked at those that are present."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.heads = math.gcd(_HEADS, size)
        self.norm = nn.LayerNorm(size)
        self.projection = ScaledLinear(size, 3 * size, _LR_SCALE, gain=1.0)
        self.mix = ScaledLinear(2 * size, size, _LR_SCALE)
        self.output = ScaledLinear(size, size, _LR_SCALE, gain=0.1)

    def forward(self, rows: Tensor, present: Tensor) -> Tensor:
        normed = self.norm(rows)
        heads = self.projection(normed).unflatten(-1, (3 * self.heads, -1)).transpose(1, 2)
        query, key, value = heads.chunk(3, dim=1)
        absent = (~present).transpose(1, 2)[:, None].to(query.dtype)
        bias = absent * illegal_logit(query.dtype)
        seen = functional.scaled_dot_product_attention(query, key, value, bias)
        seen = seen.transpose(1, 2).reshape(rows.shape)
        return rows + self.output(self.mix(torch.cat([normed, seen], dim=-1)).relu())


class _Steps(NamedTuple):
    """A set's arrays, with the batch and time as one axis."""

    rows: Tensor
    present: Tensor
    edges: Tensor | None
    linked: Tensor | None  # flags for the edges that are present
    links: Tensor | None
    last_pick: Tensor | None

    def piece(self, steps: Tensor, rows: int) -> "_Steps":
        """Those steps, with only their first rows."""
        of_edges = (slice(rows), slice(rows)) if self.links is None else ()
        spans = (slice(rows),), (slice(rows),), of_edges, of_edges, (), ()
        pieces: Any = (
            x if x is None else x[:, *s][steps] for x, s in zip(self, spans, strict=True)
        )
        return _Steps(*pieces)


class SetEncoder(nn.Module):
    """observation -> each row's features [B,T,N,H], and their summary for the core.

    In a large batch, N stops at the last row that is present.
    """

    def __init__(self, array: ArraySpec, spec: NetworkSpec) -> None:
        super().__init__()
        self.name, self.bins = array.name, spec.set_bins
        ends = "", PRESENT, EDGES, EDGES + PRESENT, LINKS
        self._inputs = [*(array.name + end for end in ends), array.last_pick]
        columns = array.shape[1] * (2 if array.last_pick else 1)
        sizes = [columns * (1 + self.bins), *spec.set_hidden]
        self.dense = nn.ModuleList(
            ScaledLinear(a, b, _LR_SCALE) for a, b in itertools.pairwise(sizes)
        )
        self.attention = nn.ModuleList(RowAttention(sizes[-1]) for _ in range(spec.set_attention))
        self.rounds = nn.ModuleList(
            MessagePassing(sizes[-1], array.edges[-1] * (1 + self.bins), _LR_SCALE)
            for _ in range(spec.graph_rounds if array.edges else 0)
        )

    def forward(self, observation: Observation) -> dict[str, Tensor]:
        if self.name not in observation:  # it is the critic's
            return {}
        arrays: Any = (
            x if (x := observation.get(n)) is None else x.flatten(0, 1) for n in self._inputs
        )
        steps, leading = _Steps(*arrays), observation[self.name].shape[:2]
        is_whole = not steps.rows.is_cpu or torch.compiler.is_compiling()
        if is_whole or steps.present.numel() <= _ROWS_IN_A_PIECE:
            rows, pooled = self._encode(steps)
        else:
            rows, pooled = self._encode_in_pieces(steps)
        return {
            self.name + ROWS: rows.unflatten(0, leading),
            self.name + POOLED: pooled.unflatten(0, leading),
        }

    def _encode_in_pieces(self, steps: _Steps) -> tuple[Tensor, Tensor]:
        """A few steps at a time stay in the cache. Those with few rows go together, with little padding."""
        numbers = (steps.present > 0) * torch.arange(1, steps.present.shape[1] + 1)
        counts, order = numbers.amax(dim=1).clamp(min=1).sort(descending=True, stable=True)
        start, longest, rows, pooled = 0, int(counts[0]), [], []
        while start < len(order):
            count = int(counts[start])
            alike = int((2 * counts[start:] > count).sum())
            size = max(min(max(alike, _ROWS_WORTH_A_CALL // count), _ROWS_IN_A_PIECE // count), 1)
            own, summary = self._encode(steps.piece(order[start : start + size], count))
            rows.append(
                own if count == longest else functional.pad(own, (0, 0, 0, longest - count))
            )
            pooled.append(summary)
            start += size
        places = order.argsort()
        return torch.cat(rows).index_select(0, places), torch.cat(pooled).index_select(0, places)

    def _encode(self, steps: _Steps) -> tuple[Tensor, Tensor]:
        rows, present = steps.rows, steps.present[..., None] > 0
        if steps.last_pick is not None:
            last = steps.last_pick[:, None]
            rows = torch.cat([rows, (rows - last) * last.abs().amax(-1, keepdim=True).sign()], -1)
        rows = with_bins(torch.where(present, rows, 0.0), self.bins)
        for layer in self.dense:
            rows = layer(rows).relu()  # rows are most of the work, and tanh would be much of that
        if steps.edges is not None and steps.linked is not None:
            edges = Edges.of(steps.edges, steps.linked, steps.links, rows.shape[1])
            edges = edges._replace(features=with_bins(edges.features, self.bins))
            nodes = rows.flatten(0, 1)
            for pass_messages in self.rounds:
                nodes = pass_messages(nodes, edges)
            rows = nodes.reshape(rows.shape)
        for attend in self.attention:
            rows = attend(rows, present)
        weights = present.to(rows.dtype)
        rows, count = rows * weights, weights.sum(dim=1)
        total = (rows / 16).sum(dim=1).asinh()  # beyond a few dozen rows it grows as a logarithm
        largest = (rows + (1 - weights) * illegal_logit(rows.dtype)).max(dim=1).values
        pooled = torch.cat([total, largest * count.clamp(max=1), count.log1p()], dim=-1)
        return rows, pooled / 4  # small, for a tanh
