"""A linear layer with a learning rate of its own."""

import math

from torch import Tensor, nn


class PacedLinear(nn.Linear):
    """Adam moves every weight about alike, so weights that count for less move the output less.

    Unlike a group of the optimiser, this needs no care in RLlib, schedules or checkpoints.
    """

    def __init__(
        self,
        input_size: int,
        output_size: int,
        pace: float,
        gain: float = math.sqrt(2),
        bias_pace: float = 0,
    ) -> None:
        super().__init__(input_size, output_size)
        nn.init.orthogonal_(self.weight, gain / pace)
        nn.init.zeros_(self.bias)
        self.pace, self.bias_pace = pace, bias_pace or pace

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.pace * self.weight, self.bias_pace * self.bias)
