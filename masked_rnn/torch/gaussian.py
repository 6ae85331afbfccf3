"""The policy for continuous actions."""

import torch
from torch import Tensor, nn

from .encoders import linear


class Gaussian(nn.Module):
    """x[B,T,F] -> [B,T,2A]: the means, then the logarithms of the deviations.

    Its unit is half of the action's range. `Part.to_env` clips and rescales to the bounds.
    """

    def __init__(self, input_size: int, axes: int) -> None:
        super().__init__()
        self.mean = linear(input_size, axes, gain=0.01)
        self.log_std = nn.Parameter(torch.full((axes,), -0.5))

    def forward(self, x: Tensor) -> Tensor:
        mean = self.mean(x)
        # Clipped actions make a wide Gaussian free, so the entropy bonus would grow it for ever.
        log_std = self.log_std.clamp(-5.0, 1.0).to(mean.dtype)
        return torch.cat([mean, log_std.expand_as(mean)], dim=-1)
