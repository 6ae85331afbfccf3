"""From a runner's `[ticks, envs]` arrays to the sequences that the PPO learner takes."""

from typing import Any, NamedTuple

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns


class Tick(NamedTuple):
    """One row per env in each array."""

    observation: dict[str, np.ndarray]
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
    """Columns with each step once: the sequences lie end to end, and `seq_lens` parts them."""
    observations, *columns = zip(*rollout.ticks, strict=True)
    logits, values, actions, rewards, terminated, live, starts = map(np.stack, columns)
    next_values = np.concatenate([values[1:], rollout.last_values[None]])
    errors = rewards + gamma * ~terminated * next_values - values
    advantages = _discounted_sums(errors, live, gamma * lambda_)

    # Env by env, the real steps are whole sequences one after the other.
    env, tick = np.nonzero(live.T)
    firsts = np.flatnonzero(starts[tick, env])
    logits, actions = logits[tick, env], actions[tick, env]
    logp = distribution.from_logits(torch.from_numpy(logits)).logp(torch.from_numpy(actions))
    return {
        Columns.OBS: {
            n: np.stack([o[n] for o in observations])[tick, env] for n in observations[0]
        },
        Columns.ACTIONS: actions,
        Columns.REWARDS: rewards[tick, env],
        Columns.ACTION_DIST_INPUTS: logits,
        Columns.ACTION_LOGP: logp.numpy(),
        Columns.ADVANTAGES: advantages[tick, env],
        Columns.VALUE_TARGETS: (advantages + values)[tick, env],
        Columns.SEQ_LENS: np.diff(firsts, append=len(tick)),
        Columns.STATE_IN: rollout.first_states[np.nonzero(starts)[1].argsort(kind="stable")],
    }


def join(batches: list[dict[str, Any]]) -> dict[str, Any]:
    """The sequences of several runners."""
    if len(batches) == 1:
        return batches[0]
    return dict(tree.map_structure(lambda *parts: np.concatenate(parts), *batches))


def _discounted_sums(errors: np.ndarray, live: np.ndarray, decay: float) -> np.ndarray:
    """Generalised advantage estimation. The reset tick after an episode stops the sum."""
    sums = np.zeros(errors.shape, np.float32)
    running = np.zeros(errors.shape[1])
    for tick in reversed(range(len(errors))):
        sums[tick] = running = live[tick] * (errors[tick] + decay * running)
    return sums
