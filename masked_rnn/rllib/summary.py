"""From the envs' tallies to the figures of an iteration or an evaluation."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from masked_rnn.steps.figures import Figures, means, numbers

from .env_batch import Tally


def summarise(
    tallies: list[Tally], result: dict[str, Any], recent: deque[Figures], info_names: Sequence[str]
) -> Figures:
    """Means are over the tallies' episodes, or the `recent` ones if those are more.

    RLlib's `result` gets them too: with the batched runner it has seen no episode.
    """
    new = [episode for tally in tallies for episode in tally.episodes]
    recent.extend(new)
    episodes = max(new, list(recent), key=len)
    illegal = sum(tally.illegal_actions for tally in tallies)
    summary = means(episodes, info_names) | {
        "episodes": len(new),
        "illegal_actions": None if math.isnan(illegal) else illegal,
        "dead_ends": sum(episode["dead_end"] for episode in new),
        "env_restarts": sum(tally.env_restarts for tally in tallies),
    }
    steps, legal = sum(t.steps for t in tallies), sum(t.legal_actions for t in tallies)
    if steps and legal:
        summary["legal_actions"] = legal / steps
    if returns := numbers(episodes, "return"):
        summary["return_std"] = float(np.std(returns))
        result.setdefault("env_runners", {}).update(
            episode_len_mean=summary["length_mean"],
            episode_return_mean=summary["return_mean"],
            episode_return_min=min(returns),
            episode_return_max=max(returns),
        )
    return summary
