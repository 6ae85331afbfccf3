"""Skip the padding of a training batch, which is often a third of it."""

import torch
from torch import Tensor

from .transfer import to_device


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
        return x.flatten(0, 1).index_select(0, self._among(x.shape[1], x.device))[None]

    def unpack(self, x: Tensor, steps: int | None = None) -> Tensor:
        """Pads with zeros, to `steps` or else to the longest sequence."""
        if self._lengths is None:
            return x
        batch, steps = len(self._lengths), steps or self._longest
        padded = x.new_zeros(batch * steps, *x.shape[2:])
        padded.index_copy_(0, self._among(steps, x.device), x.squeeze(0))
        return padded.unflatten(0, (batch, steps))

    def _among(self, steps: int, device: torch.device) -> Tensor:
        """Where the real steps lie, if each sequence is padded to `steps`."""
        if steps not in self._places:
            self._places[steps] = to_device(self._rows * steps + self._columns, device)
        return self._places[steps]


ALL_STEPS = RealSteps()
