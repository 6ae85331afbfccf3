"""Skip the padding of a training batch, which is often a third of it."""

import torch
from torch import Tensor


class RealSteps:
    """Moves between `[B,T,...]` and `[1,R,...]`, which holds only the R real steps.

    Without `lengths`, every step is real and nothing moves.
    """

    def __init__(self, lengths: Tensor | None = None) -> None:
        self._lengths = lengths
        if lengths is not None:
            self._longest = int(lengths.max())
            real = torch.arange(self._longest, device=lengths.device) < lengths[:, None]
            self._rows, self._columns = real.nonzero(as_tuple=True)

    def pack(self, x: Tensor) -> Tensor:
        if self._lengths is None:
            return x
        return x.flatten(0, 1).index_select(0, self._rows * x.shape[1] + self._columns)[None]

    def unpack(self, x: Tensor, steps: int | None = None) -> Tensor:
        """Pads with zeros, to `steps` or else to the longest sequence."""
        if self._lengths is None:
            return x
        batch, steps = len(self._lengths), steps or self._longest
        padded = x.new_zeros(batch * steps, *x.shape[2:])
        padded.index_copy_(0, self._rows * steps + self._columns, x.squeeze(0))
        return padded.unflatten(0, (batch, steps))


ALL_STEPS = RealSteps()
