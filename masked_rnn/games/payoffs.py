"""What the rewards of random play show of who is on whose side."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .teams import Teams, by_names

_MOST_ABSENCE = 0.9  # as a share of the episodes
FEWEST = 10  # episodes or events; in fewer, two losers may be paid alike by chance
_MOST_CORRELATION = 0.5  # of two sides' rewards, for them to be rivals

Paid = Mapping[str, float]  # by player
Step = tuple[int | None, Paid]  # its number in the episode, or None if it is the last


class Verdict(NamedTuple):
    teams: Teams
    is_firm: bool = True
    needs_more: bool = False  # further play may change it


def find_teams(players: Sequence[str], returns: Sequence[Paid], steps: Sequence[Step]) -> Verdict:
    """Players who are paid alike, by episode or by step, and each of the others alone.

    One who is seldom there can take no side. If that is so for all, they count as one team.
    """
    episodes = Counter(player for paid in returns for player in paid)
    least = (1 - _MOST_ABSENCE) * len(returns)
    names = [player for player in players if episodes[player] >= least]
    if len(names) < 2:
        return Verdict((tuple(names or players),))
    totals, rewards = _by_player(returns, names), _by_player([paid for _, paid in steps], names)
    events = _events(rewards, [number for number, _ in steps])
    is_common = _agree(rewards, np.fmax.reduce(rewards)).all()
    by_returns = _equal_returns(totals)
    sides = _joined(by_returns, rewards, events, 1 if is_common else FEWEST)
    teams = tuple(tuple(names[row] for row in side) for side in sides)
    is_early = len(returns) < 2  # only the end may show a winner
    if len(sides) == 1:
        is_thin = is_early or events.any(axis=0).sum() < FEWEST
        return Verdict(teams, needs_more=is_thin and len(by_returns) > 1)

    of_sides = np.array([np.fmax.reduce(rewards[side]) for side in sides])
    if len(names) == 2 and is_common:  # as in chess, where random play draws
        return Verdict(teams, needs_more=is_early and len(set(of_sides[0, :-1])) > 2)
    if len(returns) >= FEWEST and not events.any():  # there is nothing to win
        whole = np.hstack([totals, rewards])
        is_firm = all(_agree(whole, own).sum() == 1 for own in whole)
    elif len(sides) == 2:
        is_firm = not _rise_together(of_sides) or _has_a_constant_sum(totals)
    else:
        is_race = _has_a_constant_sum(totals) and _has_one_winner(totals[[s[0] for s in sides]])
        is_firm = is_race and len(by_names(names)) in (1, len(sides), len(names))
    return Verdict(teams, is_firm, needs_more=not is_firm)


def _by_player(records: Sequence[Paid], names: Sequence[str]) -> np.ndarray:
    """[players, records], with NaN where one was not there."""
    return np.array([[paid.get(name, math.nan) for paid in records] for name in names], float)


def _agree(rows: np.ndarray, row: np.ndarray) -> np.ndarray:
    """For each of `rows`, wherever both are there."""
    return (np.isclose(rows, row, rtol=1e-6) | np.isnan(rows + row)).all(axis=-1)


def _events(rewards: np.ndarray, numbers: Sequence[int | None]) -> np.ndarray:
    """Where a reward is unusual for that step of an episode. What the clock pays tells nothing."""
    columns, events = defaultdict(list), np.zeros(rewards.shape, bool)
    for column, number in enumerate(numbers):
        columns[number].append(column)
    for same in columns.values():
        ordered = np.sort(rewards[:, same])  # with NaN last
        middles = (~np.isnan(ordered)).sum(axis=1, keepdims=True) // 2
        usual = np.take_along_axis(ordered, middles, axis=1)
        events[:, same] = ~np.isclose(rewards[:, same], usual, rtol=1e-6)
    return events & ~np.isnan(rewards)


def _equal_returns(totals: np.ndarray) -> list[list[int]]:
    """They tell nothing if all episodes paid alike, as when nobody won."""
    sides: dict[object, list[int]] = {}
    for row, own in enumerate(totals):
        is_telling = len(own) >= FEWEST and len(set(own[~np.isnan(own)])) > 1
        sides.setdefault((own + 0.0).tobytes() if is_telling else row, []).append(row)
    return list(sides.values())


def _joined(
    sides: list[list[int]], rewards: np.ndarray, events: np.ndarray, fewest: int
) -> list[list[int]]:
    """Those whose rewards are equal at every step, which includes the `fewest` events."""
    joined: list[list[int]] = []
    shared = np.full(rewards.shape, math.nan)  # a row for each of those
    for side in sides:
        own, known = rewards[side[0]], shared[: len(joined)]
        is_telling = (events[side[0]] & ~np.isnan(known)).sum(axis=1) >= fewest
        index = next(iter(np.flatnonzero(is_telling & _agree(known, own))), len(joined))
        joined[index : index + 1] = [sorted(sum(joined[index : index + 1], side))]
        shared[index] = np.fmax(shared[index], own)
    return joined


def _rise_together(pair: np.ndarray) -> bool:
    """At the steps that pay either of them something unusual."""
    pair = pair[:, ~np.isnan(pair).any(axis=0)]
    if pair.size:
        pair = pair[:, ~np.isclose(pair, np.median(pair, axis=1, keepdims=True)).all(axis=0)]
    if pair.shape[1] < FEWEST or not np.ptp(pair, axis=1).all():
        return False
    return bool(np.corrcoef(pair)[0, 1] > _MOST_CORRELATION)


def _has_a_constant_sum(totals: np.ndarray) -> bool:
    sums, sizes = np.nansum(totals, axis=0), np.nansum(abs(totals), axis=0)
    return len(sums) >= FEWEST and bool(np.ptp(sums) <= 1e-6 * sizes.max())


def _has_one_winner(totals: np.ndarray) -> bool:
    """As a rule, and each side's wins cost each of the others. In a battle, they spare its allies."""
    gains = (totals - np.nanmean(totals, axis=0)).round(9)
    winners = (gains > 0).sum(axis=0)
    wins = ((gains > 0) & (winners == 1)).astype(int)
    losses_by_winner = wins @ (gains < 0).T + np.diag(wins.sum(axis=1))
    is_costly = 3 * losses_by_winner > wins.sum(axis=1, keepdims=True)
    return bool(wins.sum() >= max(0.8 * np.count_nonzero(winners), FEWEST) and is_costly.all())
