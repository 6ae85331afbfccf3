"""Standardising, on numpy arrays and on tensors alike.

An image of bytes stays bytes until the network reads it. Each of its steps carries the few numbers
that scale it, so the learner sees what the sampler saw, however the statistics have moved since.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from masked_rnn.spec import ArraySpec

SCALING = ":scaling"  # after an image's name: the arguments of `standardise`, stacked
TAIL_WIDTH = 5.0


def standardise(x: Any, shift: Any, scale: Any, limit: Any, tail: Any, xp: Any = np) -> Any:
    """Linear up to `limit` deviations. Beyond that it grows as a logarithm, times `tail`."""
    z = x - shift
    z *= scale  # in place: a batch of images is large
    if max(z.max(), -z.min()) <= limit.min():
        return z
    return with_tails(z, limit, tail, xp)


def with_tails(z: Any, limit: Any, tail: Any, xp: Any) -> Any:
    inside = z.clip(-limit, limit)
    return inside + tail * xp.sign(z) * xp.log1p(abs(z - inside) / TAIL_WIDTH)


def as_vector(observation: Mapping[str, np.ndarray], arrays: Sequence[ArraySpec]) -> np.ndarray:
    """One float32 vector per step, in the order of `arrays`, with images' channels last."""
    parts = []
    for array in arrays:
        x = observation[array.name]
        leading = x.ndim - len(array.shape)
        if (scaling := observation.get(array.name + SCALING)) is not None:
            x = standardise(x, *np.moveaxis(scaling, leading, 0))
        x = np.moveaxis(x, -3, -1) if array.channels_first else x
        parts.append(x.reshape(*x.shape[:leading], -1))
    return np.concatenate(parts, axis=-1, dtype=np.float32)
