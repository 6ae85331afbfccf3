"""The one place where the action mask meets the logits."""

import torch
from torch import Tensor

from masked_rnn.torch import illegal_logit


def apply_mask(logits: Tensor, mask: Tensor) -> Tensor:
    """(logits[B,T,A], mask[B,T,A]) -> logits[B,T,A] that give illegal actions no chance."""
    if logits.shape != mask.shape:
        # Broadcasting would pair each step with the masks of other steps.
        raise ValueError(f"logits {tuple(logits.shape)} and mask {tuple(mask.shape)} must match")
    # Replace, rather than add: a large enough logit survives any penalty.
    # The clamp keeps a legal logit from ever sinking as low.
    illegal = illegal_logit(logits.dtype)  # finite: with -inf, padding would give NaN
    return torch.where(mask > 0, logits.clamp(illegal / 2, -illegal / 2), illegal)
