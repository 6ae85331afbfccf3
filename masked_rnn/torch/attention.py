"""One block of GTrXL. In the shapes: Batch, Time, Keys, Heads, model size D, head size E."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .logits import illegal_logit
from .padding import RealSteps


class RelativeAttention(nn.Module):
    """Transformer-XL's attention, with a learned vector for each distance."""

    def __init__(self, size: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads, head_size = heads, size // heads
        self.query = nn.Linear(size, size, bias=False)
        self.key = nn.Parameter(torch.randn(heads, head_size, size) / size**0.5)
        self.value = nn.Parameter(torch.randn(heads, head_size, size) / size**0.5)
        # From the oldest step in the window to the present one.
        self.positions = nn.Parameter(torch.randn(heads, head_size, window + 1))
        self.content_bias = nn.Parameter(torch.zeros(heads, 1, head_size))
        self.position_bias = nn.Parameter(torch.zeros(heads, 1, head_size))
        # Heads start out leaning to recent steps, each less than the last. With an even look at
        # the whole window, a fact is so diluted that some seeds never find it.
        with torch.no_grad():
            slopes = 0.5 / 4.0 ** torch.arange(heads)
            self.positions[:, 0] = slopes[:, None] * torch.arange(-window, 1)
            self.position_bias[..., 0] = head_size**0.5

    def forward(self, x: Tensor, seen: Tensor, unfilled: Tensor) -> Tensor:
        """(x[B,T,D], seen[B,K,D], unfilled[B,K]) -> [B,T,D], where K is window + T.

        `unfilled` is 0, or very negative where the memory is older than the episode.
        """
        batch, steps, size = x.shape
        scale = (size // self.heads) ** -0.5
        query = self.query(x).reshape(batch * steps, self.heads, -1).transpose(0, 1)  # [H,B*T,E]
        by_content = (query + self.content_bias) * scale
        by_position = ((query + self.position_bias) * scale) @ self.positions
        attend = self._attend_once if steps == 1 else self._attend
        return attend(by_content, by_position, seen, unfilled).reshape(x.shape)

    def _attend(self, query: Tensor, by_position: Tensor, seen: Tensor, unfilled: Tensor) -> Tensor:
        batch = len(seen)
        keys, values = (
            functional.linear(seen, weight.flatten(0, 1))
            .unflatten(2, (self.heads, -1))
            .permute(2, 0, 1, 3)
            for weight in (self.key, self.value)
        )  # [H,B,K,E]
        scores = _slide(by_position.unflatten(1, (batch, -1))) + unfilled[:, None]
        scores += query.unflatten(1, (batch, -1)) @ keys.mT
        return (scores.softmax(dim=-1) @ values).permute(1, 2, 0, 3)

    def _attend_once(
        self, query: Tensor, by_position: Tensor, seen: Tensor, unfilled: Tensor
    ) -> Tensor:
        """The same products in another order, so that one step does not project the whole window."""
        scores = (query @ self.key).transpose(0, 1) @ seen.mT  # [B,H,K]
        scores += (by_position + unfilled).transpose(0, 1)
        mixed = scores.softmax(dim=-1) @ seen  # [B,H,D]
        return (mixed.transpose(0, 1) @ self.value.mT).transpose(0, 1)


def _slide(scores: Tensor) -> Tensor:
    """[...,T,window+1] -> [...,T,K]: row t moves t places right, and the rest is shut out.

    So a step sees neither the future nor what has left its window.
    """
    steps, keys = scores.shape[-2], sum(scores.shape[-2:]) - 1
    padded = functional.pad(scores, (0, steps), value=illegal_logit(scores.dtype))
    return padded.flatten(-2)[..., : steps * keys].unflatten(-1, (steps, keys))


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
        return torch.addcmul(x, update, candidate - x)


class GatedBlock(nn.Module):
    """Attention, then a feed-forward network, each with a layer norm before and a gate after."""

    def __init__(self, size: int, heads: int, window: int) -> None:
        super().__init__()
        # No scale or shift: the memory holds this norm's output, and must not go stale with it.
        self.attention_norm = nn.LayerNorm(size, elementwise_affine=False)
        self.attention = RelativeAttention(size, heads, window)
        self.projection = nn.Linear(size, size)
        self.attention_gate = GRUGate(size)
        self.feed_norm = nn.LayerNorm(size)
        self.feed_in = nn.Linear(size, size)
        self.feed_out = nn.Linear(size, size)
        self.feed_gate = GRUGate(size)

    def forward(
        self, x: Tensor, memory: Tensor, unfilled: Tensor, real: RealSteps
    ) -> tuple[Tensor, Tensor]:
        """Gives the new stream [B,T,D], and the memory followed by this call's inputs [B,K,D]."""
        normed = real.unpack(self.attention_norm(x))
        seen = torch.cat([memory, normed], dim=1)
        attended = self.projection(real.pack(self.attention(normed, seen, unfilled)))
        x = self.attention_gate(x, attended.relu())
        fed = self.feed_out(self.feed_in(self.feed_norm(x)).relu())
        return self.feed_gate(x, fed.relu()), seen
