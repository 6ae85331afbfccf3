"""What all layers know of masking. The mask itself is applied by the project's own `apply_mask`."""

from collections.abc import Callable

import torch
from torch import Tensor

ApplyMask = Callable[[Tensor, Tensor], Tensor]


def illegal_logit(dtype: torch.dtype) -> float:
    """Low enough for a probability of exactly 0, with room left for sums and differences.

    Not -inf: padding has all-zero masks, and the softmax of a row of -inf is NaN.
    """
    return max(torch.finfo(dtype).min / 2, -1e18)
