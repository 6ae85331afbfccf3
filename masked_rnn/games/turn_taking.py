"""Let the seats that are due at many tables decide together."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from masked_rnn.errors import EnvError, UserError

from .table import GameSeat, Table


def play_a_turn(tables: Sequence[Table]) -> tuple[int, int]:
    """One call of each chooser for each role. Gives the counts of decisions and of legal choices."""
    groups: dict[tuple[Any, int], list[GameSeat]] = {}
    for table in tables:
        us, them, _ = table.lineup
        for seat in table.due:
            groups.setdefault((us if seat.is_ours else them, seat.role), []).append(seat)
    legal, offenders = 0, []
    for (chooser, _), seats in groups.items():
        masks = _checked_masks(seats)
        actions = np.asarray(chooser.choose(seats, masks))
        legal += int(np.count_nonzero(masks))
        offenders += _count_illegal(chooser, seats, actions, masks)
        for_env = seats[0].layout.actions.many_to_env(actions)
        for seat, taken, action in zip(seats, actions, for_env, strict=True):
            seat.taken, seat.action = taken, action
            seat.steps += 1
    for table in tables:
        try:
            table.advance()
        except EnvError as fault:
            if table in offenders:
                fault.add_note("The mask forbids that action.")
            raise
    return sum(map(len, groups.values())), legal


def _checked_masks(seats: Sequence[GameSeat]) -> np.ndarray:
    copies = [seat.mask for seat in seats]
    return seats[0].masks.check(copies, lambda fault, row: seats[row].report(fault))


def _count_illegal(
    chooser: Any, seats: Sequence[GameSeat], actions: np.ndarray, masks: np.ndarray
) -> list[Table]:
    """PettingZoo's games end at an illegal move without a word. Gives the tables that have one."""
    if seats[0].judge:  # the network goes without the env's own masks
        masks = masks.copy()
        for row, seat in enumerate(seats):
            if seat.judge and seat.judge.legal is not None:
                masks[row] = seat.judge.legal
            else:
                seat.table.illegal_actions = math.nan
    space, tables = seats[0].layout.actions, []
    for row in np.flatnonzero(~space.are_legal(actions, masks)).tolist():
        seat = seats[row]
        if not seat.is_ours and hasattr(chooser, "title"):  # a rule, which would hand us the win
            raise UserError(
                f"{chooser.title} chose the illegal action {space.to_env(actions[row])} for "
                f"{seat.player}. An opponent must keep to the mask."
            )
        seat.table.illegal_actions += seat.is_ours
        tables.append(seat.table)
    return tables
