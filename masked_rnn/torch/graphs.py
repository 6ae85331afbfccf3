"""Messages along a graph's edges. A matrix and a list of edges come to the same `Edges`."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .scaled_linear import ScaledLinear


class Edges(NamedTuple):
    """Those of many graphs, whose nodes lie end to end."""

    sources: Tensor
    targets: Tensor
    features: Tensor  # [E,F]
    present: Tensor | None  # [E,1], where absent ones could not be left out

    @classmethod
    def of(cls, features: Tensor, present: Tensor, links: Tensor | None, nodes: int) -> "Edges":
        """From [S,N,N,...], or from [S,E,...] with links[S,E,2]."""
        firsts = nodes * torch.arange(features.shape[0], device=features.device)
        if links is None:
            places = firsts[:, None] + torch.arange(nodes, device=features.device)
            ends = places[:, :, None].expand_as(present), places[:, None].expand_as(present)
        else:
            sources, targets = (firsts[:, None, None] + (links - 1).clamp(min=0)).unbind(-1)
            ends = sources, targets
        if not torch.compiler.is_compiling():
            chosen = present.nonzero(as_tuple=True)
            return cls(ends[0][chosen], ends[1][chosen], features[chosen], None)
        flags = present.reshape(-1, 1) > 0
        features = torch.where(flags, features.flatten(0, -2), 0.0)
        return cls(ends[0].flatten(), ends[1].flatten(), features, flags.to(features.dtype))


class MessagePassing(nn.Module):
    """nodes[M,H] -> the same, each having heard from both ends of its edges.

    An edge's features scale and shift its messages. A node hears their sum and their maximum, apart
    for the edges that come in and those that go out.
    """

    def __init__(self, size: int, edge_size: int, lr_scale: float) -> None:
        super().__init__()
        self.width = width = (size + 1) // 2  # of a message
        self.sender = ScaledLinear(size, 2 * width, lr_scale, gain=1.0)
        self.receiver = ScaledLinear(size, 2 * width, lr_scale, gain=0.3)
        self.edge = ScaledLinear(edge_size, 4 * width, lr_scale, gain=0.5)
        self.mix = ScaledLinear(size + 4 * width, size, lr_scale)
        self.output = ScaledLinear(size, size, lr_scale, gain=0.5)

    def forward(self, nodes: Tensor, edges: Edges) -> Tensor:
        # Node n has row 2n for messages along an edge, and row 2n + 1 for those against it.
        senders = torch.stack([2 * edges.sources, 2 * edges.targets + 1], dim=1).flatten()
        receivers = torch.stack([2 * edges.targets, 2 * edges.sources + 1], dim=1).flatten()
        sent = self.sender(nodes).reshape(-1, self.width)
        own = self.receiver(nodes).reshape(-1, self.width).index_select(0, receivers)
        scale, shift = self.edge(edges.features).reshape(-1, 2 * self.width).chunk(2, dim=1)
        messages = (sent.index_select(0, senders) * (1 + scale) + own + shift).relu()
        if edges.present is not None:
            messages = messages * edges.present.expand(-1, 2).reshape(-1, 1)
        places, silence = receivers[:, None].expand_as(messages), torch.zeros_like(sent)
        total = silence.scatter_add(0, places, messages).log1p()  # a hub may have thousands
        largest = silence.scatter_reduce(0, places, messages, "amax")
        heard = torch.cat([total, largest], dim=1).reshape(-1, 4 * self.width)
        return nodes + self.output(self.mix(torch.cat([nodes, heard], dim=1)).relu())
