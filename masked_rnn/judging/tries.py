"""One try at an instance, and what makes it better than another."""

import math
from typing import NamedTuple

import numpy as np

from masked_rnn.settings import Settings
from masked_rnn.steps.figures import Figures


class Try(NamedTuple):
    actions: np.ndarray  # the network's, with a row for each step
    figures: Figures


def merit(figures: Figures, settings: Settings) -> tuple[bool, float, float]:
    """More is better. A plan that is unfinished or breaks the mask comes after all others."""
    metric = settings.eval
    value = figures.get(metric.of_an_episode)
    # A dead end may be the task's usual end, as in a knapsack. But it cuts any cost short.
    is_stuck = figures.get("dead_end") and (settings.env.dead_end_reward < 0 or metric.sign < 0)
    is_whole = not (is_stuck or figures.get("cut") or figures.get("illegal_actions"))
    score = metric.sign * value if isinstance(value, int | float) else -math.inf
    return is_whole, score, figures["return"]
