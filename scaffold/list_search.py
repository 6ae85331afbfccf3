"""Which action picks the rows of a list, or the nodes of a Graph. Both are sets in any case."""

from collections.abc import Iterator

import numpy as np

from masked_rnn.spec import EDGES, LINKS, PRESENT
from masked_rnn.steps.ragged import joined

from . import set_signs
from .edge_signs import with_neighbours
from .pick_offsets import likely_offsets, shifted
from .picks import FoundSet, Pick
from .played import Played
from .set_signs import Axis

_FEWEST_ROWS, _MOST_NODES = 3, 100  # the second, to look at a node's neighbours


def picked_lists(played: Played, offset: int | None) -> Iterator[FoundSet]:
    """Each axis that it takes leaves `played.axes`. `offset` is the user's, if they gave one."""
    tables = {name: t for name, t in played.layout.for_acting().named_sets.items() if t.key.listed}
    rows = {name: _rows(played, name) for name in tables}
    picks: dict[str, list[Pick]] = {name: [] for name in tables}
    for axis in list(played.axes):
        fitting = {
            name: pick for name in tables if (pick := _pick(played, axis, *rows[name], offset))
        }
        firm = [name for name, pick in fitting.items() if pick.is_firm]
        for name in firm or fitting:
            picks[name].append(fitting[name]._replace(is_firm=len(firm) == 1))
        if firm:
            played.axes = [other for other in played.axes if other is not axis]
    for name, table in tables.items():
        yield FoundSet(table.path, "", picks=picks[name])


def _rows(played: Played, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Their features, and which are present."""

    def seen(end: str) -> np.ndarray:
        return joined([step.lists[name + end] for step in played.steps])

    values, present = np.nan_to_num(seen(""), posinf=0, neginf=0), seen(PRESENT) > 0
    if name + LINKS in played.layout.ragged and (count := values.shape[1]) <= _MOST_NODES:
        step, edge = seen(EDGES + PRESENT).nonzero()
        matrix = np.zeros((len(values), count, count), np.float32)
        matrix[step, *(seen(LINKS)[step, edge].T - 1)] = 1
        values = with_neighbours(values, matrix)
    return np.dstack([values, present]), present


def _pick(
    played: Played, axis: Axis, values: np.ndarray, present: np.ndarray, offset: int | None
) -> Pick | None:
    rows, choices = present.shape[1], axis.legal.shape[1]
    if not _FEWEST_ROWS <= rows <= choices - (offset or 0):
        return None
    offsets = (
        [offset]
        if offset is not None
        else likely_offsets(axis, values, played.rewards, played.goes_on)
    )
    first = shifted(axis, offsets[0])
    is_firm = set_signs.pays_by_its_row(first, values, played.rewards) or (
        set_signs.follows(first, present)
        and (set_signs.grows_with(first, present) or set_signs.uses_up(first, played.goes_on))
    )
    if not (is_firm or set_signs.fits(axis, rows)):
        return None
    is_relative = set_signs.pays_by_the_last_pick(first, values, played.rewards, played.goes_on)
    return Pick(axis.name, offsets, bool(is_firm), is_relative)
