"""From episodes to figures with their uncertainty."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from masked_rnn.steps.figures import Figures, means, numbers


def score(episodes: Sequence[Figures], info_names: Sequence[str]) -> Figures:
    returns, found = numbers(episodes, "return"), means(episodes, info_names)
    illegal = [episode["illegal_actions"] for episode in episodes]
    return {
        "episodes": len(episodes),
        "return_mean": found["return_mean"],
        "return_std": float(np.std(returns)),
        "return_ci": interval(returns),
        **found,
        "illegal_actions": None if None in illegal else sum(illegal),
        "cut_episodes": sum(episode["cut"] for episode in episodes),
        "dead_ends": sum(episode["dead_end"] for episode in episodes),
        "env_restarts": sum(episode["env_restarts"] for episode in episodes),
    }


def paired_difference(
    ours: Sequence[Figures], theirs: Sequence[Figures], info_names: Sequence[str]
) -> Figures:
    """Instance by instance, which takes the luck of the draw out of the comparison."""
    gaps: list[Figures] = [
        {
            name: pair[0][name] - pair[1][name]
            for name in ("return", "length", *info_names)
            if len(numbers(pair, name)) == 2
        }
        for pair in zip(ours, theirs, strict=True)
    ]
    return means(gaps, info_names) | {"return_ci": interval(numbers(gaps, "return"))}


def interval(values: Sequence[float]) -> list[float] | None:
    """The 95% confidence interval of their mean."""
    from scipy.stats import ttest_1samp  # slow to import

    return _interval_of(ttest_1samp, values, popmean=0) if len(values) > 1 else None


def interval_of_gap(first: Sequence[float], second: Sequence[float]) -> list[float]:
    """The same for the difference of two independent means, after Welch."""
    from scipy.stats import ttest_ind

    return _interval_of(ttest_ind, first, second, equal_var=False)


def _interval_of(test: Callable[..., Any], *samples: Sequence[float], **more: Any) -> list[float]:
    # SciPy warns of samples with no variance. Their interval is one point, which is right.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return list(map(float, test(*samples, **more).confidence_interval(0.95)))
