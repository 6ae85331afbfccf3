"""From a runner's `[ticks, envs]` arrays to the padded sequences that RLlib's PPO learner takes."""

from typing import Any, NamedTuple

import numpy as np
import torch
from ray.rllib.core.columns import Columns


class Tick(NamedTuple):
    """One row per env in each array."""

    observations: np.ndarray
    logits: np.ndarray
    values: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    live: np.ndarray  # a real step, not a reset
    starts: np.ndarray  # the first step of a sequence


class Rollout(NamedTuple):
    ticks: list[Tick]
    first_states: np.ndarray  # one row per sequence, not per step: attention's state is large
    last_values: np.ndarray  # of the observations after the last tick


def to_sequences(
    rollout: Rollout, distribution: Any, gamma: float, lambda_: float
) -> dict[str, Any]:
    """Columns of `[sequences, steps, ...]`. Padding is zeros, and `loss_mask` is false there."""
    observations, logits, values, actions, rewards, terminated, live, starts = map(
        np.stack, zip(*rollout.ticks, strict=True)
    )
    next_values = np.concatenate([values[1:], rollout.last_values[None]])
    errors = rewards + gamma * ~terminated * next_values - values
    advantages = _discounted_sums(errors, live, gamma * lambda_)
    logp = distribution.from_logits(torch.from_numpy(logits)).logp(torch.from_numpy(actions))

    # A sequence runs from its start to the next start or reset in the same env.
    first_tick, env = np.nonzero(starts)
    ticks = np.arange(len(live))[:, None]
    breaks = np.where(starts | ~live, ticks, len(live))
    breaks = np.concatenate([breaks, np.full_like(breaks[:1], len(live))])
    next_break = np.minimum.accumulate(breaks[::-1])[::-1]
    lengths = next_break[first_tick + 1, env] - first_tick
    real = np.arange(lengths.max()) < lengths[:, None]
    tick = np.where(real, first_tick[:, None] + np.arange(lengths.max()), 0)

    def gather(array: np.ndarray) -> np.ndarray:
        sequences = array[tick, env[:, None]]
        sequences[~real] = 0
        return sequences

    return {
        Columns.OBS: gather(observations),
        Columns.ACTIONS: gather(actions),
        Columns.ACTION_DIST_INPUTS: gather(logits),
        Columns.ACTION_LOGP: gather(logp.numpy()),
        Columns.ADVANTAGES: gather(advantages),
        Columns.VALUE_TARGETS: gather(advantages + values),
        Columns.LOSS_MASK: real,
        Columns.SEQ_LENS: lengths,
        Columns.STATE_IN: rollout.first_states,
    }


def join(batches: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The sequences of several runners, padded to the longest."""
    if len(batches) == 1:
        return batches[0]
    longest = max(batch[Columns.LOSS_MASK].shape[1] for batch in batches)

    def padded(name: str, array: np.ndarray) -> np.ndarray:
        if name in (Columns.SEQ_LENS, Columns.STATE_IN):
            return array
        return np.pad(array, [(0, 0), (0, longest - array.shape[1])] + [(0, 0)] * (array.ndim - 2))

    return {name: np.concatenate([padded(name, b[name]) for b in batches]) for name in batches[0]}


def _discounted_sums(errors: np.ndarray, live: np.ndarray, decay: float) -> np.ndarray:
    """Generalised advantage estimation. The reset tick after an episode stops the sum."""
    sums = np.zeros(errors.shape, np.float32)
    running = np.zeros(errors.shape[1])
    for tick in reversed(range(len(errors))):
        sums[tick] = running = live[tick] * (errors[tick] + decay * running)
    return sums
