"""Notice a run that ends far below its best, or below random play."""

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

_AVERAGED = 100  # episodes behind a row's return, at least
_FEWEST = 10  # episodes that stand for random play
_SHARE_OF_RANGE = 0.2
_STANDARD_ERRORS = 6  # the best of many rows lies about 3 above their mean by luck

Row = Mapping[str, Any]


def find_decline(rows: Sequence[Row], resumes: Sequence[Row], envs: int) -> tuple[Row, Row] | None:
    """The best and the last row of metrics, if luck cannot explain the gap between their returns."""
    if not (fair := _comparable(rows, resumes, envs)):
        return None
    returns = [row["return_mean"] for row in fair]
    best, last = fair[returns.index(max(returns))], fair[-1]
    bounds = (
        _STANDARD_ERRORS * math.hypot(*(_error(row, _AVERAGED) for row in (best, last))),
        _SHARE_OF_RANGE * (max(returns) - min(returns)),
        1e-3 * abs(max(returns)),  # for returns that hardly vary at all
    )
    return (best, last) if max(returns) - returns[-1] > max(bounds) else None


def find_loss_to_chance(rows: Sequence[Row], envs: int) -> tuple[Row, Row] | None:
    """For a run from scratch, whose first episodes are random play: their row, and the last one."""
    ended = [row for row in rows if row.get("episodes") and "return_std" in row]
    counts = list(itertools.accumulate(row["episodes"] for row in ended))
    # Each env has finished one by then, so they are not only the short ones.
    first = bisect.bisect_left(counts, max(envs, _FEWEST))
    if first >= len(ended) - 1:
        return None
    start, last = ended[first], ended[-1]
    errors = _error(start, min(counts[first], _AVERAGED)), _error(last, min(counts[-1], _AVERAGED))
    gap = start["return_mean"] - last["return_mean"]
    is_sure = gap > max(_STANDARD_ERRORS * math.hypot(*errors), 1e-3 * abs(start["return_mean"]))
    # One that had learned, and then collapsed, has another cause.
    best = max(row["return_mean"] for row in ended[first:])
    has_learned = best > start["return_mean"] + start["return_std"]
    return (start, last) if is_sure and not has_learned else None


def _error(row: Row, episodes: int) -> float:
    return row["return_std"] / math.sqrt(max(row["episodes"], episodes))


def _comparable(rows: Sequence[Row], resumes: Sequence[Row], envs: int) -> list[Row]:
    """On today's env, and well after a start: the first episodes to end are the short ones."""
    fair: list[Row] = []
    episodes, before = 0, 0
    for row in rows:
        for resume in resumes:
            if before <= resume["steps"] < row["steps"]:
                episodes = 0
                if any(name.startswith("env.") for name in resume["changes"]):
                    fair = []
        episodes, before = episodes + row["episodes"], row["steps"]
        if episodes >= max(_AVERAGED, 3 * envs) and "return_std" in row:
            fair.append(row)
    return fair
