"""Skip the padding of a training batch, which is often a third of it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .transfer import to_device

_COST_OF_A_CALL = 256  # in padded steps, on a CPU
Recurrence = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class RealSteps:
    """Moves between `[B,T,...]` and `[1,R,...]`, which holds only the R real steps.

    Without `lengths`, every step is real and nothing moves. Lengths on the CPU spare a GPU a wait.
    """

    def __init__(self, lengths: Tensor | None = None) -> None:
        self._lengths = lengths
        self._places: dict[int, Tensor] = {}
        if lengths is not None:
            self._longest = int(lengths.max())
            real = torch.arange(self._longest, device=lengths.device) < lengths[:, None]
            self._rows, self._columns = real.nonzero(as_tuple=True)

    def pack(self, x: Tensor) -> Tensor:
        if self._lengths is None:
            return x
        steps = x.flatten(0, 1)
        if len(steps) > len(self._rows):
            steps = steps.index_select(0, self._among(x.shape[1], x.device))
        return steps[None]

    def unpack(self, x: Tensor, steps: int | None = None) -> Tensor:
        """Pads with zeros, to `steps` or else to the longest sequence."""
        if self._lengths is None:
            return x
        batch, steps, x = len(self._lengths), steps or self._longest, x.squeeze(0)
        if batch * steps > len(x):
            padded = x.new_zeros(batch * steps, *x.shape[1:])
            x = padded.index_copy_(0, self._among(steps, x.device), x)
        return x.unflatten(0, (batch, steps))

    def scan(self, recurrence: Recurrence, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """`(x[B,T,F], state[B,S]) -> (y[B,T,...], state[B,S])`, from and to the real steps.

        Where short sequences lie beside long ones, each kind is padded by itself.
        """
        if not x.is_cpu or not self._halves:
            y, state = recurrence(self.unpack(x), state)
            return self.pack(y), state
        (first, second), count = self._halves, self._cut
        y, early = first.scan(recurrence, x[:, : len(first._rows)], state[:count])
        z, late = second.scan(recurrence, x[:, len(first._rows) :], state[count:])
        return torch.cat([y, z], dim=1), torch.cat([early, late])

    @cached_property
    def _cut(self) -> int:
        """After how many sequences a cut saves the most padding, or 0 if none is worth it."""
        if self._lengths is None:
            return 0
        lengths = self._lengths.cpu().numpy()
        counts = np.arange(1, len(lengths) + 1)
        before = counts * np.maximum.accumulate(lengths)
        after = (counts * np.maximum.accumulate(lengths[::-1]))[::-1]
        return int((after + np.append(0, before[:-1] + _COST_OF_A_CALL)).argmin())

    @cached_property
    def _halves(self) -> list["RealSteps"]:
        if self._lengths is None or not self._cut:
            return []
        return list(map(RealSteps, self._lengths.tensor_split([self._cut])))

    def _among(self, steps: int, device: torch.device) -> Tensor:
        """Where the real steps lie, if each sequence is padded to `steps`."""
        if steps not in self._places:
            self._places[steps] = to_device(self._rows * steps + self._columns, device)
        return self._places[steps]


ALL_STEPS = RealSteps()
