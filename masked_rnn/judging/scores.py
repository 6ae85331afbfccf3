"""From episodes to figures with their uncertainty."""

import math
from collections.abc import Sequence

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
    if len(values) < 2:
        return None
    return _around(np.mean(values), np.var(values, ddof=1) / len(values), len(values) - 1)


def interval_of_gap(first: Sequence[float], second: Sequence[float]) -> list[float]:
    """The same for the difference of two independent means, after Welch."""
    variances = np.array([np.var(values, ddof=1) / len(values) for values in (first, second)])
    shares = variances / variances.sum() if variances.any() else np.ones(2)
    freedom = 1 / (shares**2 / [len(first) - 1, len(second) - 1]).sum()
    return _around(np.mean(first) - np.mean(second), variances.sum(), freedom)


def _around(mean: np.floating, variance: np.floating, freedom: float) -> list[float]:
    from scipy.special import stdtrit  # slow to import

    margin = stdtrit(freedom, 0.975) * math.sqrt(variance)
    return [float(mean - margin), float(mean + margin)]
