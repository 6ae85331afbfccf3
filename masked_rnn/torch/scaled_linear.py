"""A linear layer with a learning rate of its own."""

import math

from torch import Tensor, nn


class ScaledLinear(nn.Linear):
    """Adam moves every weight about alike, so weights that count for less move the output less.

    Unlike a group of the optimiser, this needs no care in RLlib, schedules or checkpoints.
    """

    def __init__(
        self,
        input_size: int,
        output_size: int,
        lr_scale: float,
        gain: float = math.sqrt(2),
        bias_lr_scale: float = 0,
    ) -> None:
        super().__init__(input_size, output_size)
        nn.init.orthogonal_(self.weight, gain / lr_scale)
        nn.init.zeros_(self.bias)
        self.lr_scale, self.bias_lr_scale = lr_scale, bias_lr_scale or lr_scale

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.lr_scale * self.weight, self.bias_lr_scale * self.bias)
