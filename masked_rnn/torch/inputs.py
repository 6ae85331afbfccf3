"""From an observation as it is stored and sent to the tensors that encoders read."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from masked_rnn.common.scaling import SCALING, with_tails
from masked_rnn.spec import NOISE, TAKEN, ArraySpec

Observation = Mapping[str, Tensor]  # each is [B,T,*shape]


def read(observation: Observation, arrays: Sequence[ArraySpec], dtype: torch.dtype) -> Observation:
    """Categories become int64, and all else `dtype`. Only now are images of bytes standardised."""
    tensors = {name: observation[name] for name in (TAKEN, NOISE) if name in observation}
    for array in arrays:
        if (x := observation.get(array.name)) is None:
            continue
        if (scaling := observation.get(array.name + SCALING)) is not None:
            x = _standardised(x, scaling)
        wanted = torch.int64 if array.kind == "categories" else dtype
        tensors[array.name] = x if x.dtype == wanted else x.to(wanted)
    return tensors


def _standardised(pixels: Tensor, scaling: Tensor) -> Tensor:
    shift, scale, limit, tail = scaling.unbind(2)
    # Broadcasting along a last axis of a few channels is slow, so both span an image's last two.
    row = (*shift.shape[:-2], *pixels.shape[-2:]) if shift.shape[-1] > 1 else shift.shape
    z = pixels.to(scaling.dtype, copy=True)
    z.sub_(shift.expand(row).contiguous()).mul_(scale.expand(row).contiguous())
    # On a GPU, to ask costs more than the tails do.
    if z.is_cpu and torch.stack(z.aminmax()).abs().max() <= limit.min():
        return z
    return with_tails(z, limit, tail, torch)


def split(vector: Tensor, arrays: Sequence[ArraySpec]) -> Observation:
    """Undoes `scaling.as_vector`."""
    observation = {}
    for array, x in zip(arrays, vector.split([a.size for a in arrays], dim=-1), strict=True):
        x = x.reshape(*x.shape[:2], *(array.image_shape if array.channels_first else array.shape))
        observation[array.name] = x.movedim(-1, 2) if array.channels_first else x
    return observation
