"""What random play shows of an array or an axis of the action. Each has a row for each step."""

import re
from typing import Any, NamedTuple

import numpy as np

from masked_rnn.spaces.leaves import Leaf

_FLAG_WORDS = "present|valid|exist|alive|active|visible|occupied|mask"
_FEW_VALUES = 12  # a board holds no more different ones


class Axis(NamedTuple):
    """Of the action."""

    name: tuple[str, ...]
    legal: np.ndarray
    chosen: np.ndarray


def fits(axis: Axis, rows: int) -> bool:
    """It has a choice for each row, and at most a few more."""
    return 0 <= axis.legal.shape[1] - rows <= max(rows // 2, 1)


def follows(axis: Axis, present: np.ndarray) -> bool:
    """No absent row is ever legal."""
    legal = axis.legal[:, : present.shape[1]]
    return bool(legal.any() and not (legal & ~present).any())


def waits_first(axis: Axis, rows: int) -> bool:
    """Its further actions come before the rows, where no pick has them."""
    always: Any = axis.legal.all(axis=0)
    return bool(len(always) > rows and always[0] and not always[-1])


def come_and_go(present: np.ndarray, goes_on: np.ndarray) -> bool:
    counts = present.sum(axis=1)
    at_first = counts[np.append(True, ~goes_on)]
    return bool((np.diff(counts)[goes_on] < 0).any() or np.ptp(at_first))


def first_stands_out(values: np.ndarray) -> bool:
    """As where the first row is the agent itself."""
    own, others = values[:, 0], values[:, 1:].reshape(-1, values.shape[2])
    spread, gap = others.std(axis=0), np.abs(own.mean(axis=0) - others.mean(axis=0))
    return bool(((own.std(axis=0) < spread / 4) | (gap > 1.5 * spread + 1e-6)).any())


def uses_up(axis: Axis, goes_on: np.ndarray) -> bool:
    return hits(axis, axis.legal[:-1] & ~axis.legal[1:], goes_on)


def hits(axis: Axis, events: np.ndarray, goes_on: np.ndarray) -> bool:
    """The event mostly befalls the row that was just chosen, and far more often than the others."""
    counted = goes_on & (axis.chosen[:-1] < events.shape[1])
    own = events[counted, axis.chosen[:-1][counted]]
    return bool(own.size and own.mean() > 0.5 and own.mean() > 2 * events[counted].mean())


def are_flags_of(leaf: Leaf, flags: np.ndarray, table: np.ndarray) -> bool:
    """They are named so, and do not mark the padding instead."""
    if not (re.search(_FLAG_WORDS, str(leaf.path[-1]), re.I) and np.isin(flags, (0, 1)).all()):
        return False
    is_negated = re.search("invalid|inactive|^un|_un|pad", str(leaf.path[-1]), re.I)
    marks_zeros = (flags.reshape(table.shape[:2]) > 0) & ~table.any(axis=2)
    return not is_negated and marks_zeros.sum() <= 0.1 * flags.sum()


def is_board(values: np.ndarray) -> bool:
    return len(np.unique(values)) <= _FEW_VALUES


def is_window(values: np.ndarray, goes_on: np.ndarray) -> bool:
    """At nearly each step, all rows move on by one."""
    before, after = values[:-1][goes_on], values[1:][goes_on]
    moves = ((before[:, 1:], after[:, :-1]), (before[:, :-1], after[:, 1:]))
    return bool(before.size) and any((a == b).all(axis=(1, 2)).mean() > 0.9 for a, b in moves)
