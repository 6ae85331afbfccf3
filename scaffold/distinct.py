"""Whether the axes of a MultiDiscrete action share one mask, and may not repeat a choice.

The mask's length allows other readings too. So the env is offered actions that break this rule.
"""

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from masked_rnn.errors import FAILURES
from masked_rnn.spaces.actions import Actions

_PROBES, _SECONDS = 24, 3.0

Masks = Callable[[Any, Any], np.ndarray]  # flat, from an observation and its info


def refuses_all_else(env: Any, actions: Actions, mask_of: Masks) -> bool:
    """It raises at each repeat and at each masked choice, or pays those all the least that it pays."""
    rng, axes = np.random.default_rng(0), actions.parts[0].axes
    rewards: dict[int, list[float | None]] = {kind: [] for kind in range(-2, axes)}
    deadline = time.monotonic() + _SECONDS
    try:
        for seed, kind in enumerate(itertools.chain(*[rewards] * _PROBES)):
            if time.monotonic() > deadline:
                return False
            mask = mask_of(*env.reset(seed=seed))
            action, (forbidden,) = (
                actions.random(mask, rng),
                np.nonzero(mask[: actions.choices[0]] == 0),
            )
            if kind == -1:
                one, other = rng.permutation(axes)[:2]
                action[one] = action[other]
            elif kind >= 0 and not forbidden.size:
                continue
            elif kind >= 0:
                action[kind] = rng.choice(forbidden)
            rewards[kind].append(_reward(env, actions.to_env(action)))
    except FAILURES:  # playing in earnest will report it
        return False
    legal, broken = rewards.pop(-2), {reward for own in rewards.values() for reward in own}
    if None in legal or min(map(len, rewards.values())) < _PROBES // 2:
        return False
    paid, least = np.array(legal), [reward for reward in broken if reward is not None]
    return not least or (
        len(least) == 1 and least[0] <= paid.min() and (paid > least[0]).mean() > 0.5
    )


def _reward(env: Any, action: Any) -> float | None:
    try:
        return float(env.step(action)[1])
    except FAILURES:
        return None
