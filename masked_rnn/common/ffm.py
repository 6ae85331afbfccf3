"""The fixed numbers of the `ffm` core, which both frameworks share.

A trace is `S <- z S + u`, with `z = exp(-decay + i frequency)`. After t steps that is
`z^t S + the sum of z^(t-s) u[s]`, for all t at once. No power grows, so nothing can overflow. The
sum costs the square of its length, so a long sequence goes in chunks.
"""

from typing import NamedTuple

import numpy as np

from masked_rnn.errors import UserError

TRACES, FREQUENCIES, HORIZON = 8, 64, 200.0  # unless model.core_options has others
QUIET_GATE, QUIET_GAIN = -2.0, 4.0  # see `FFMCore.start_quiet`
CHUNK = 32  # steps
_SHORTEST_HORIZON = 10
_MOST_WAVES = 2**16


class Waves(NamedTuple):
    """A complex number is a pair: [2, frequencies] holds the real and the imaginary parts."""

    echoes: np.ndarray  # [traces, CHUNK, 2 * frequencies]: what is left of a u; the latest is last
    straight: np.ndarray  # [CHUNK, traces, 2, frequencies], for t from 1
    crossed: np.ndarray  # z^t S = straight * S + crossed * (S with its parts swapped)


def checked_size(
    traces: int = TRACES, frequencies: int = FREQUENCIES, horizon: float = HORIZON, **_: object
) -> int:
    """Of the state."""
    is_sized = min(traces, frequencies) >= 1 and traces * frequencies <= _MOST_WAVES
    if not (is_sized and _SHORTEST_HORIZON <= horizon <= 1e9):
        raise UserError(
            "In model.core_options, traces and frequencies must be 1 or more, with a product of at "
            f"most {_MOST_WAVES:,}, and horizon from {_SHORTEST_HORIZON} to 1e9."
        )
    return 2 * traces * frequencies


def waves(traces: int, frequencies: int, horizon: float) -> Waves:
    """The slowest trace falls to 1/e in `horizon` steps. Delays up to 2 * `frequencies` differ."""
    decays = 1 / np.geomspace(horizon, _SHORTEST_HORIZON, traces)[:, None]
    angles = np.linspace(0, np.pi, frequencies, endpoint=False)
    powers = np.exp(np.arange(CHUNK + 1)[:, None, None] * (1j * angles - decays))
    later, echoes = powers[1:], np.sqrt(2 * decays) * powers[-2::-1]  # all traces are of one size
    tables = (
        np.concatenate([echoes.real, echoes.imag], axis=-1).swapaxes(0, 1),
        np.stack([later.real, later.real], axis=2),
        np.stack([-later.imag, later.imag], axis=2),
    )
    return Waves(*(np.ascontiguousarray(table, np.float32) for table in tables))
