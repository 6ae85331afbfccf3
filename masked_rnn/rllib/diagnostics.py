"""Figures of the gradient updates that show why a run goes wrong. The same on every back end."""

import math
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

COLUMNS = ("action_logp", "value_targets", "rewards", "terminateds")  # of RLlib's batch
_CLIP = 0.2  # for IMPALA, which has none of its own


class UpdateLog:
    def __init__(self) -> None:
        self._values: dict[str, list[float]] = {}
        self._lock = threading.Lock()  # APPO and IMPALA learn on another thread

    def add(self, **figures: float) -> None:
        with self._lock:
            for name, value in figures.items():
                if math.isfinite(value):
                    self._values.setdefault(name, []).append(float(value))

    def add_minibatch(self, columns: Mapping[str, np.ndarray], config: Any) -> None:
        """`COLUMNS`, with the learner's `logp` and `values`, and `real` if padded."""
        real = columns.get("real", ...)
        log_ratio = (columns["logp"] - columns["action_logp"])[real].astype(np.float64)
        if not log_ratio.size:
            return
        if "value_targets" in columns:
            targets, known = columns["value_targets"], real
        else:
            targets, known = _returns(columns, config.gamma)
        targets, values = targets[known], columns["values"][known]
        with np.errstate(all="ignore"):  # what is not finite is left out
            change = np.expm1(log_ratio)
            self.add(
                approx_kl=(change - log_ratio).mean(),
                clip_fraction=(np.abs(change) > getattr(config, "clip_param", _CLIP)).mean(),
            )
            if targets.size:
                self.add(explained_variance=1 - (targets - values).var() / targets.var())

    def drain(self) -> dict[str, float]:
        """The means over the updates since the last call."""
        with self._lock:
            values, self._values = self._values, {}
        return {name: float(np.mean(column)) for name, column in values.items()}


def _returns(columns: Mapping[str, np.ndarray], gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """V-trace keeps its targets to itself. These are each sequence's returns, and where they hold.

    A sequence that stops short of its episode's end bootstraps from its own last step.
    """
    real, ends = columns["real"], columns["terminateds"].astype(bool)
    known = real & (ends | np.pad(real[:, 1:], [(0, 0), (0, 1)]))
    returns, later = np.zeros(real.shape), np.zeros(len(real))
    for step in reversed(range(real.shape[1])):
        onward = columns["rewards"][:, step] + gamma * ~ends[:, step] * later
        returns[:, step] = later = np.where(known[:, step], onward, columns["values"][:, step])
    return returns, known
