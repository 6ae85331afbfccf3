"""One block of GTrXL. In the shapes: Batch, Time, Keys, Heads, model size D, head size E."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .masking import illegal_logit


class RelativeAttention(nn.Module):
    """Transformer-XL's attention, with a learned vector for each distance."""

    def __init__(self, size: int, heads: int, window: int) -> None:
        super().__init__()
        head_size = size // heads
        self.query = nn.Linear(size, size, bias=False)
        self.key = nn.Parameter(torch.randn(heads, head_size, size) / size**0.5)
        self.value = nn.Parameter(torch.randn(heads, head_size, size) / size**0.5)
        self.positions = nn.Parameter(torch.randn(window + 1, heads, head_size))
        self.content_bias = nn.Parameter(torch.zeros(heads, head_size))
        self.position_bias = nn.Parameter(torch.zeros(heads, head_size))
        self.projection = nn.Linear(size, size)

    def forward(self, x: Tensor, seen: Tensor, distance: Tensor, visible: Tensor) -> Tensor:
        """(x[B,T,D], seen[B,K,D], distance[T,K], visible[B,T,K]) -> [B,T,D]

        The key and value matrices are applied to the query and to the weighted sum, which is the
        same product in another order. A new step thus never projects the whole window.
        """
        query = self.query(x).unflatten(-1, self.content_bias.shape)
        by_content = torch.einsum("bthe,hed->bthd", query + self.content_bias, self.key)
        positions = functional.embedding(distance, self.positions.flatten(1))
        positions = positions.unflatten(-1, self.content_bias.shape)
        scores = torch.einsum("bthd,bkd->bthk", by_content, seen)
        scores = scores + torch.einsum("bthe,tkhe->bthk", query + self.position_bias, positions)
        scores = scores / query.shape[-1] ** 0.5
        weights = torch.where(visible[:, :, None], scores, illegal_logit(scores.dtype)).softmax(-1)
        mixed = torch.einsum("bthk,bkd->bthd", weights, seen)
        return self.projection(torch.einsum("bthd,hed->bthe", mixed, self.value).flatten(2))


class GRUGate(nn.Module):
    """Joins a sublayer's output y to the stream x, in place of a residual sum."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gates = nn.Linear(2 * size, 2 * size)
        self.candidate = nn.Linear(2 * size, size, bias=False)
        # The update gate starts nearly shut, so that a new block passes x through.
        nn.init.zeros_(self.gates.bias[:size])
        nn.init.constant_(self.gates.bias[size:], -2.0)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        reset, update = self.gates(torch.cat([x, y], dim=-1)).sigmoid().chunk(2, dim=-1)
        candidate = self.candidate(torch.cat([reset * x, y], dim=-1)).tanh()
        return x + update * (candidate - x)


class GatedBlock(nn.Module):
    """Attention, then a feed-forward network, each with a layer norm before and a gate after."""

    def __init__(self, size: int, heads: int, window: int) -> None:
        super().__init__()
        # No scale or shift: the memory holds this norm's output, and must not go stale with it.
        self.attention_norm = nn.LayerNorm(size, elementwise_affine=False)
        self.attention = RelativeAttention(size, heads, window)
        self.attention_gate = GRUGate(size)
        self.feed_norm = nn.LayerNorm(size)
        self.feed_in = nn.Linear(size, size)
        self.feed_out = nn.Linear(size, size)
        self.feed_gate = GRUGate(size)

    def forward(
        self, x: Tensor, memory: Tensor, distance: Tensor, visible: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Gives the new stream [B,T,D], and the memory followed by this call's inputs [B,K,D]."""
        normed = self.attention_norm(x)
        seen = torch.cat([memory, normed], dim=1)
        x = self.attention_gate(x, self.attention(normed, seen, distance, visible).relu())
        fed = self.feed_out(self.feed_in(self.feed_norm(x)).relu())
        return self.feed_gate(x, fed.relu()), seen
