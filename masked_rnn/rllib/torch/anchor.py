"""A loss that keeps what the policy is sure of.

A sure action gives PPO next to no gradient, so nothing holds it while the value and the entropy
move the shared layers. Once it has slipped, PPO's pull on it shrinks with its probability.
"""

import math

from torch import Tensor

_SURE = math.log(0.8)
_FREE_SLIP = -math.log(0.8)  # as much as PPO's clip allows


def mean_slip(sampled_logp: Tensor, logp: Tensor, lengths: Tensor) -> Tensor:
    """`lengths` are the sequences'. Padding must not be sure."""
    slips = (sampled_logp - logp - _FREE_SLIP).relu() * (sampled_logp > _SURE)
    return slips.sum() / lengths.sum()
