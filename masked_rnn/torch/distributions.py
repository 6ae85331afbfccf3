"""The distributions over masked actions.

It works on log-probabilities throughout. torch's own KL is infinite once a probability underflows.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from masked_rnn.spec import NetworkSpec

from .logits import illegal_logit

_MANY_CHOICES = 512  # with thousands, noise for each of them would slow the sampler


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
        if self.log_probs.is_cpu and self.log_probs.shape[-1] >= _MANY_CHOICES:
            return self._sample_by_sums()
        return self._best(self.log_probs + _gumbel_(torch.empty_like(self.log_probs)))

    def mode(self) -> Tensor:
        return self._best(self.log_probs)

    def logp(self, actions: Tensor) -> Tensor:
        indices = actions.long().reshape(*self.log_probs.shape[:-1], 1)
        return self.log_probs.gather(-1, indices).sum(dim=(-2, -1))

    def entropy(self) -> Tensor:
        return -(self._probs() * self.log_probs).sum(dim=(-2, -1))

    def kl_per_axis(self, other: "Choices") -> Tensor:
        return (self._probs() * (self.log_probs - other.log_probs)).sum(dim=-1)

    def _probs(self) -> Tensor:
        """On a CPU, `exp` takes several times as long over masked logits."""
        return self.log_probs.softmax(dim=-1)

    def _sample_by_sums(self) -> Tensor:
        """With one random number for each axis. The sums stay level over an illegal choice."""
        sums = self._probs().cumsum_(dim=-1)
        total = sums[..., -1:]
        marks = torch.minimum(torch.rand_like(total) * total, total.nextafter(torch.zeros(())))
        # Where the logits are NaN it gives the end, and the learner then names that fault.
        drawn = torch.searchsorted(sums, marks, right=True)[..., 0].clamp_(max=sums.shape[-1] - 1)
        return drawn.squeeze(-1) if self.single_axis else drawn

    def _best(self, scores: Tensor) -> Tensor:
        best = scores.argmax(dim=-1)
        return best.squeeze(-1) if self.single_axis else best


class Mixed:
    """Scores discrete axes and those of a Box together, as an `AutoregressiveHead` lays them out."""

    def __init__(self, logits: Tensor, sizes: Sequence[int]) -> None:
        self._axes, width = len(sizes), sum(sizes)
        self._choices = Choices(logits[..., :width], sizes) if sizes else None
        self._mean, self._log_std = logits[..., width:].float().tensor_split(2, dim=-1)

    def logp(self, actions: Tensor) -> Tensor:
        actions = actions.reshape(*self._mean.shape[:-1], -1)
        z = (actions[..., self._axes :] - self._mean) / self._log_std.exp()
        box = -(z.square() / 2 + self._log_std + math.log(math.tau) / 2).sum(dim=-1)
        return box + self._choices.logp(actions[..., : self._axes]) if self._choices else box

    def entropy(self) -> Tensor:
        box = (self._log_std + math.log(math.tau * math.e) / 2).sum(dim=-1)
        return box + self._choices.entropy() if self._choices else box

    def kl(self, other: "Mixed") -> Tensor:
        log_ratio = self._log_std - other._log_std
        z = (self._mean - other._mean) / other._log_std.exp()
        box = (((2 * log_ratio).exp() + z.square() - 1) / 2 - log_ratio).sum(dim=-1)
        if self._choices and other._choices:
            return box + self._choices.kl_per_axis(other._choices).sum(dim=-1)
        return box


def noise_for(spec: NetworkSpec, batch: int, device: torch.device) -> Tensor:
    """With which an `AutoregressiveHead` draws one step's actions."""
    gumbel = _gumbel_(torch.empty(batch, 1, sum(spec.choices), device=device))
    return torch.cat([gumbel, torch.randn(batch, 1, spec.continuous, device=device)], dim=-1)


def _gumbel_(x: Tensor) -> Tensor:
    """The clamp keeps the noise finite, so that it cannot lift a masked logit."""
    return x.exponential_().clamp_(min=1e-30).log_().neg_()
