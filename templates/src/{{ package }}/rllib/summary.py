"""From the envs' tallies to the figures of an iteration or an evaluation."""

import math
from collections import deque
from typing import Any

import numpy as np

from .env_batch import Tally


def summarise(
    tallies: list[Tally], result: dict[str, Any], recent: deque[tuple[float, int]]
) -> dict[str, Any]:
    """Means are over the tallies' episodes, or the `recent` ones if those are more.

    RLlib's `result` gets them too: with the batched runner it has seen no episode.
    """
    new = [episode for tally in tallies for episode in tally.episodes]
    recent.extend(new)
    illegal = sum(tally.illegal_actions for tally in tallies)
    summary: dict[str, Any] = {
        "return_mean": None,
        "length_mean": None,
        "episodes": len(new),
        "illegal_actions": None if math.isnan(illegal) else illegal,
        "env_restarts": sum(tally.env_restarts for tally in tallies),
    }
    if episodes := max(new, list(recent), key=len):
        returns, lengths = np.array(episodes).T
        summary |= {"return_mean": float(returns.mean()), "length_mean": float(lengths.mean())}
        result.setdefault("env_runners", {}).update(
            episode_len_mean=summary["length_mean"],
            episode_return_mean=summary["return_mean"],
            episode_return_min=float(returns.min()),
            episode_return_max=float(returns.max()),
        )
    return summary
