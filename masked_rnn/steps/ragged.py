"""Pad the arrays of lists, whose lengths differ, with zeros."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from masked_rnn.errors import ObservationError
from masked_rnn.spec import EDGES


def padded(array: np.ndarray, length: int, axis: int = 1) -> np.ndarray:
    """To at least that length."""
    if array.ndim <= axis or array.shape[axis] >= length:
        return array
    longer = np.zeros((*array.shape[:axis], length, *array.shape[axis + 1 :]), array.dtype)
    longer[*map(slice, array.shape)] = array
    return longer


def stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    try:
        return np.array(arrays)
    except ValueError:
        return joined([array[None] for array in arrays])


def joined(batches: Sequence[np.ndarray]) -> np.ndarray:
    """Along their first axis."""
    longest = max(batch.shape[1] if batch.ndim > 1 else 0 for batch in batches)
    return np.concatenate([padded(batch, longest) for batch in batches])


def with_fixed_rows(
    observation: Mapping[str, np.ndarray], ragged: Iterable[str], rows: int
) -> dict[str, np.ndarray]:
    """For RLlib's own runners, whose spaces are fixed."""
    for name in ragged:
        if (length := observation[name].shape[1]) > rows:
            unit = "edges" if EDGES in name else "rows"
            raise ObservationError(
                f"{name.replace(EDGES, '')} has {length:,} {unit}, and env.max_rows is {rows:,}. Raise that. Only PPO's "
                "batched runner, with one player, takes any number.",
                topic=name,
            )
    return {**observation, **{name: padded(observation[name], rows) for name in ragged}}
