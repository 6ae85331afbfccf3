"""Notice a run that ends far below its best."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

_FEWEST_EPISODES = 100  # the first ones to end are the short ones, and no fair sample
_SHARE_OF_RANGE = 0.2
_STANDARD_ERRORS = 6  # the best of many rows lies about 3 above their mean by luck

Row = Mapping[str, Any]


def lost_peak(rows: Sequence[Row]) -> Row | None:
    """The row of metrics with the best return, if luck cannot explain how far the last lies below."""
    totals = itertools.accumulate(row["episodes"] for row in rows)
    fair = [
        r for r, n in zip(rows, totals, strict=True) if n >= _FEWEST_EPISODES and "return_std" in r
    ]
    if not fair:
        return None
    best, last = max(fair, key=lambda row: row["return_mean"]), fair[-1]
    span = best["return_mean"] - min(row["return_mean"] for row in fair)
    error = math.hypot(
        *(r["return_std"] / math.sqrt(max(r["episodes"], _FEWEST_EPISODES)) for r in (best, last))
    )
    gap = best["return_mean"] - last["return_mean"]
    is_real = gap > _STANDARD_ERRORS * error and not math.isclose(
        best["return_mean"], last["return_mean"], rel_tol=1e-3
    )
    return best if is_real and gap > _SHARE_OF_RANGE * span else None
