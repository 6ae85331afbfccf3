"""Which trials of a search are poor: the median stopping rule (Golovin et al. 2017).

Tune's scheduler of that name keeps its state in a pickle. This one can be fed from the runs' metrics.
"""

import statistics

_FEWEST_OTHERS = 2


class MedianRule:
    def __init__(self, grace: float) -> None:
        """No trial is poor before `grace` steps."""
        self._grace = grace
        self._scores: dict[str, dict[int, float]] = {}  # by trial and step; higher is better

    def is_poor(self, trial: str, steps: int, score: float) -> bool:
        """Whether its best score is below the mean score of most others, up to the same step."""
        if steps < self._grace:
            return False
        own = self._scores.setdefault(trial, {})
        own[steps] = score
        others = (x for x in self._scores.values() if x is not own and max(x) >= steps)
        so_far = ([x[step] for step in x if step <= steps] or [x[min(x)]] for x in others)
        means = list(map(statistics.mean, so_far))
        return len(means) >= _FEWEST_OTHERS and max(own.values()) < statistics.median(means)
