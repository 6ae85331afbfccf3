"""The distribution over masked discrete actions.

It works on log-probabilities throughout. torch's own KL is infinite once a probability underflows.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .masking import illegal_logit


class Choices:
    """Independent choices on K axes, from logits[...,sum(sizes)].

    Actions are [...,K], or [...] when there is one axis.
    """

    def __init__(self, logits: Tensor, sizes: Sequence[int]) -> None:
        logits = logits.float()
        self.single_axis = len(sizes) == 1
        widest = max(sizes)
        if min(sizes) == widest:
            table = logits.unflatten(-1, (len(sizes), widest))
        else:
            # Lower than a masked choice, so that one that does not exist never gets a share.
            absent = 2 * illegal_logit(logits.dtype)
            axes = logits.split(list(sizes), dim=-1)
            padded = [functional.pad(a, (0, widest - a.shape[-1]), value=absent) for a in axes]
            table = torch.stack(padded, dim=-2)
        self.log_probs = table.log_softmax(dim=-1)

    def sample(self) -> Tensor:
        # The Gumbel trick. The clamp keeps the noise finite, so that it cannot lift a masked logit.
        noise = torch.empty_like(self.log_probs).exponential_().clamp_(min=1e-30).log_()
        return self._best(self.log_probs - noise)

    def mode(self) -> Tensor:
        return self._best(self.log_probs)

    def logp(self, actions: Tensor) -> Tensor:
        indices = actions.long().reshape(*self.log_probs.shape[:-1], 1)
        return self.log_probs.gather(-1, indices).sum(dim=(-2, -1))

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(dim=(-2, -1))

    def kl_per_axis(self, other: "Choices") -> Tensor:
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(dim=-1)

    def _best(self, scores: Tensor) -> Tensor:
        best = scores.argmax(dim=-1)
        return best.squeeze(-1) if self.single_axis else best
