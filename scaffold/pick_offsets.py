"""How many ordinary actions come before those that pick rows. One row off, no pick can be learned."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .set_signs import SURE, Axis, pay_of_its_row

_MOST_BEFORE = 8  # that are tried one by one
_FEWEST_CASES = 5


def shifted(axis: Axis, offset: int) -> Axis:
    """With the rows first."""
    legal = np.roll(axis.legal, -offset, axis=1)
    return Axis(axis.name, legal, (axis.chosen - offset) % legal.shape[1])


def likely_offsets(
    axis: Axis, values: np.ndarray, rewards: np.ndarray, goes_on: np.ndarray
) -> list[int]:
    """One, if some sign clearly favours it and none another. `values` is [steps,rows,features]."""
    further, rows = axis.legal.shape[1] - values.shape[1], values.shape[1]
    offsets = sorted({*range(min(further, _MOST_BEFORE) + 1), further})
    if len(offsets) == 1:
        return offsets
    axes = [shifted(axis, offset) for offset in offsets]
    changed = (values[:-1] != values[1:]).any(axis=2)[goes_on]
    votes = {
        _least(
            [_mask_misfit(each.legal[:, :rows], values) for each in axes], lambda x: 2 * x + 0.01
        ),
        _least(
            [_unexplained(each, rows, goes_on) for each in axes], lambda x: 2 * x + _FEWEST_CASES
        ),
        _least(
            [-_first_to_change(each.chosen[:-1][goes_on], changed) for each in axes],
            lambda x: x / 2 + 0.1,
        ),
        _least(
            [-pay_of_its_row(each, values, rewards) for each in axes],
            lambda x: x + 3 if x < -SURE else 0,
        ),
    } - {None}
    return [offsets[vote] for vote in votes if vote is not None] if votes else offsets


def _least(misfits: Sequence[float], with_margin: Callable[[float], float]) -> int | None:
    """Its index, if it is the least even with a margin."""
    best, second = np.argsort(misfits)[:2].tolist()
    return best if with_margin(misfits[best]) < misfits[second] else None


def _mask_misfit(legal: np.ndarray, values: np.ndarray) -> float:
    """The share of the mask's changes that the best single feature of the rows leaves unexplained."""
    features = np.dstack([values, values.any(axis=2)])
    flags: Any = (legal - legal.mean(axis=0)).ravel()
    columns = (features - features.mean(axis=0)).reshape(len(flags), -1)
    sizes = np.maximum((flags @ flags) * np.square(columns).sum(axis=0), 1e-12)
    return float(1 - (np.square(flags @ columns) / sizes).max())


def _unexplained(axis: Axis, rows: int, goes_on: np.ndarray) -> float:
    """The choices against the rule that a row is used up once it is picked, and no other action is."""
    (steps,) = np.nonzero(goes_on)
    chosen = axis.chosen[steps]
    return float((axis.legal[steps + 1, chosen] == (chosen < rows)).sum())


def _first_to_change(chosen: np.ndarray, changed: np.ndarray) -> float:
    """How often the chosen row changes, and the one before it does not. Later ones may move up."""
    begins = changed & ~np.pad(changed, [(0, 0), (1, 0)])[:, :-1]
    (steps,) = np.nonzero((chosen > 0) & (chosen < changed.shape[1]))
    return float(begins[steps, chosen[steps]].mean()) if steps.size else 0.0
