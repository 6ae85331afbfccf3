"""What random play shows of an array or an axis of the action. Each has a row for each step."""

import re
from typing import Any, NamedTuple

import numpy as np

from masked_rnn.spaces.leaves import Leaf

_FLAG_WORDS = "present|valid|exist|alive|active|visible|occupied|mask"
_FEW_VALUES = 12  # a board holds no more different ones
SURE = 5  # standard deviations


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


def grows_with(axis: Axis, present: np.ndarray) -> bool:
    """The more rows there are, the more choices are legal."""
    agreement = _scores(axis.legal.sum(axis=1)) @ _scores(present.sum(axis=1))
    return bool(agreement > SURE * len(present) ** 0.5)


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


def pays_by_its_row(axis: Axis, values: np.ndarray, rewards: np.ndarray) -> bool:
    return pay_of_its_row(axis, values, rewards) > SURE


def pay_of_its_row(axis: Axis, values: np.ndarray, rewards: np.ndarray) -> float:
    """In deviations: how the reward goes with a feature of the chosen row, set against the others'."""
    (steps,) = np.nonzero(axis.chosen < values.shape[1])
    lead = values[steps, axis.chosen[steps]] - values[steps].mean(axis=1)
    paid = _scores(rewards[steps])
    return max(abs(_scores(column) @ paid) for column in lead.T) / max(len(steps), 1) ** 0.5


def pays_by_the_last_pick(
    axis: Axis, values: np.ndarray, rewards: np.ndarray, goes_on: np.ndarray
) -> bool:
    """The reward goes with how far the chosen row is from the one before, more than from any other."""
    is_pick = axis.chosen < values.shape[1]
    picked = values[np.arange(len(values)), axis.chosen * is_pick]
    steps = np.flatnonzero(goes_on & is_pick[:-1] & is_pick[1:]) + 1
    paid, others = _scores(rewards[steps]), np.roll(steps, len(steps) // 2)
    near, usual = (abs(picked[steps] - picked[at - 1]).T for at in (steps, others))
    leads = (
        abs(_scores(a) @ paid) - abs(_scores(b) @ paid) for a, b in zip(near, usual, strict=True)
    )
    return any(lead > SURE * (2 * len(steps)) ** 0.5 for lead in leads)


def pays_by_place(axis: Axis, values: np.ndarray, rewards: np.ndarray) -> bool:
    """Some row numbers pay more than others, and not because later rows are often absent."""
    rows, present = values.shape[1], (values != 0).any(axis=2)
    (steps,) = np.nonzero(axis.chosen < rows)
    steps = steps[present[steps, axis.chosen[steps]]]
    chosen, counts, paid = axis.chosen[steps], present[steps].sum(axis=1), _scores(rewards[steps])
    paid = paid - (np.bincount(counts, paid) / np.maximum(np.bincount(counts), 1))[counts]
    has_trend = abs(_scores(chosen) @ paid) > SURE * len(paid) ** 0.5
    return bool(has_trend or _differs_by(chosen, rows, paid))


def pays_by_another_row(
    rows: np.ndarray, chosen: np.ndarray, values: np.ndarray, rewards: np.ndarray
) -> bool:
    """The reward goes with the row that `rows` has for each step, more than with the unchosen others."""
    (steps,) = np.nonzero(
        (rows != chosen) & (rows >= 0) & (np.maximum(rows, chosen) < values.shape[1])
    )
    table, each = values[steps], np.arange(len(steps))
    others = table.any(axis=2) & (np.arange(table.shape[1]) != chosen[steps, None])
    own = table[each, chosen[steps]]  # and how near each row is to that
    measures = [table, *(abs(table - column[:, None, None]) for column in own.T[:8])]
    is_there = others[each, rows[steps]]
    paid = _scores(rewards[steps][is_there])
    for measure in measures:
        usual = (measure * others[..., None]).sum(axis=1) / np.maximum(others.sum(axis=1), 1)[
            :, None
        ]
        leads = (measure[each, rows[steps]] - usual)[is_there]
        if any(abs(_scores(lead) @ paid) > SURE * len(paid) ** 0.5 for lead in leads.T):
            return True
    return False


def place_suits_context(axis: Axis, rows: int, context: np.ndarray, rewards: np.ndarray) -> bool:
    """How the reward goes with some other part of the observation depends on the row's number."""
    is_pick = axis.chosen < rows
    chosen, paid = axis.chosen[is_pick], rewards[is_pick]
    return any(
        _differs_by(chosen, rows, _scores(_scores(x) * _scores(paid))) for x in context[is_pick].T
    )


def _differs_by(groups: np.ndarray, count: int, scores: np.ndarray) -> bool:
    """By a Kruskal-Wallis test."""
    sizes = np.maximum(np.bincount(groups, minlength=count), 1)
    spread = (np.bincount(groups, scores, count) ** 2 / sizes).sum()
    return bool(spread > count + SURE * (2 * count) ** 0.5 + 2 * SURE)


def changes_a_neighbour(axis: Axis, values: np.ndarray, goes_on: np.ndarray) -> bool:
    """But not the row after that, which would move too if the chosen one were taken out."""
    changed = (values[:-1] != values[1:]).any(axis=2)
    steps = np.flatnonzero(goes_on & (axis.chosen[:-1] < values.shape[1]))
    share = {
        n: changed[steps, (axis.chosen[steps] + n) % values.shape[1]].sum() for n in (-2, -1, 1, 2)
    }
    return any(share[n] > max(len(steps) / 2, 2 * share[2 * n]) for n in (-1, 1))


def head_leaves(axis: Axis, values: np.ndarray, goes_on: np.ndarray) -> bool:
    """As in a queue, the second row takes the place of a first one that was not chosen."""
    steps = np.flatnonzero(goes_on & (axis.chosen[:-1] > 0))
    moved = _same_rows(values[steps, 1], values[steps + 1, 0], values)
    return bool(steps.size and moved.mean() > 0.05)


def end_row_decides(axis: Axis, values: np.ndarray, rewards: np.ndarray) -> bool:
    """What an action pays that picks no row depends on the first row, or on the last."""
    ends = np.hstack([values[:, end] - values.mean(axis=1) for end in (0, -1)])
    return place_suits_context(axis, axis.legal.shape[1], ends, rewards)


def is_shuffled(values: np.ndarray, present: np.ndarray, goes_on: np.ndarray) -> bool:
    """Of two rows that last for a step, either is as likely to come first afterwards."""
    swapped = []
    for step in np.flatnonzero(goes_on)[:200]:
        before, after = values[step][present[step]][:32], values[step + 1][present[step + 1]]
        same = _same_rows(before[:, None], after[None], values[:200])
        places = same[same.sum(axis=1) == 1].nonzero()[1]
        swapped += (np.diff(places) < 0).tolist()
    return len(swapped) >= 100 and 0.4 < float(np.mean(swapped)) < 0.6


def _same_rows(rows: np.ndarray, others: np.ndarray, values: np.ndarray) -> Any:
    """By a feature with many values, since the others may have changed."""
    is_telling = [not is_board(column) for column in np.moveaxis(values[:, :8], -1, 0)]
    return ((rows == others) & (rows != 0))[..., is_telling].any(axis=-1)


def _scores(values: np.ndarray) -> np.ndarray:
    """Standardised ranks, which an outlier does not sway."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[places]
    return (ranks - ranks.mean()) / ranks.std() if len(counts) > 1 else np.zeros(len(values))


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
