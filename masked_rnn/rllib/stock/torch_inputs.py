"""For both of torch's models."""

import numpy as np
import torch
from torch import Tensor

from masked_rnn.errors import MaskError, UserError

from .inputs import NOT_FLAGS, NOT_NUMBERS, Framework


def _columns(x: Tensor, places: np.ndarray) -> Tensor:
    return x[:, places]


TORCH = Framework(torch, Tensor.float, _columns)


def require_flags(mask: Tensor) -> None:
    if (mask * (1 - mask)).any():
        raise MaskError(NOT_FLAGS)


def require_numbers(logits: Tensor) -> None:
    """Or NaN would win the draw, whatever the mask says."""
    if logits.isnan().any():
        raise UserError(NOT_NUMBERS)
