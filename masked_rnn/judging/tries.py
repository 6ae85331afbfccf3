"""One try at an instance, and what makes it better than another."""

import math
from typing import NamedTuple

import numpy as np

from masked_rnn.settings import EvalSettings
from masked_rnn.steps.figures import Figures


class Try(NamedTuple):
    actions: np.ndarray  # the network's, with a row for each step
    figures: Figures


def merit(figures: Figures, metric: EvalSettings) -> tuple[bool, float, float]:
    """More is better. A plan that is unfinished or breaks the mask comes after all others."""
    value = figures.get(metric.of_an_episode)
    is_whole = not (figures.get("cut") or figures.get("illegal_actions"))
    score = metric.sign * value if isinstance(value, int | float) else -math.inf
    return is_whole, score, figures["return"]
