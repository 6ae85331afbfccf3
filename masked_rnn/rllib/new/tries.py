"""`train.tries`: several copies play each instance, and each is judged against the others."""

import numpy as np

from masked_rnn.errors import UserError
from masked_rnn.steps.packing import Observation


def require_same_starts(observation: Observation, tries: int) -> None:
    for name, array in observation.items():
        groups = array.reshape(len(array) // tries, tries, -1)
        if (groups != groups[:, :1]).any():
            raise UserError(
                f"With train.tries, copies of the env must begin alike after the same seed, but their "
                f"{name} differs. Draw each instance from reset(seed=...), or set train.tries = 1."
            )


def against_each_other(advantages: np.ndarray, live: np.ndarray, tries: int) -> np.ndarray:
    """Each is [ticks,envs]. A step's advantage, less the mean of the other tries' at that step.

    That takes out what the value gets wrong about the instance. It is POMO's shared baseline (Kwon
    et al. 2020, arXiv:2010.16011), with the value's estimates in place of whole returns.
    """
    own, playing = (x.reshape(len(x), -1, tries) for x in (advantages, live))
    others = np.maximum(playing.sum(axis=-1, keepdims=True, dtype=np.float32) - 1, 1)
    return (own - (own.sum(axis=-1, keepdims=True) - own) / others).reshape(live.shape)
