"""How far ahead an action bears on the rewards, from episodes that are replayed with a few changed."""

import itertools
from typing import NamedTuple

import numpy as np

from masked_rnn.settings.auto import Reach
from masked_rnn.spec import MASK

from .canonical import CanonicalEnv
from .group import EnvGroup
from .seeds import keeping_globals, seed_globals, training_seed

_STEPS = 4000  # after which no further episode is begun
_LONGEST = 1000  # steps of an episode
_MOST_EPISODES, _SPANS = 4, 6
_COMPARABLE = 0.25  # of a reward's size


class _Episode(NamedTuple):
    rewards: np.ndarray
    seen: list[int]  # a hash of each observation and mask


def measure_reach(env: CanonicalEnv) -> Reach:
    """Each episode is played again for each of its spans, with other actions in that span alone."""
    waits, weights, steps = [], [], 0
    is_paid_at_once = True
    with keeping_globals():
        for number in range(_MOST_EPISODES):
            base = _play(env, number)
            size, repeats = len(base.rewards), _same(base, _play(env, number))
            edges = np.unique(np.linspace(0, size, _SPANS + 1).astype(int)).tolist()
            for start, end in itertools.pairwise(edges) if repeats else [(0, size)]:
                twin = _play(env, number, range(start, end)) if repeats else None
                changes = _changes(base, twin)[start:]
                waits += _waits(changes)
                weights += changes[changes > 0].tolist()
                is_alike = twin is not None and twin.seen == base.seen
                is_paid_at_once &= is_alike and not changes[end - start :].any()
            if (steps := steps + size * (len(edges) + 1)) >= _STEPS:
                break
    if not weights:
        return Reach()
    order = np.argsort(waits)
    shares = np.cumsum(np.array(weights)[order]) / np.sum(weights)
    return Reach(is_paid_at_once, wait=waits[order[np.searchsorted(shares, 0.75)]])


def _play(env: CanonicalEnv, number: int, changed: range = range(0)) -> _Episode:
    seed = training_seed(env.settings.train.seed, 0, number)
    seed_globals(seed)
    group, rewards, seen = EnvGroup([env]), [], []
    outcome, arrays = group.reset([seed]), [*map(env.layout.names.get, env.layout.leaves), MASK]
    while not outcome.done[0] and len(rewards) < _LONGEST:
        rng = np.random.default_rng([seed, len(rewards), len(rewards) in changed])
        outcome = group.step(env.layout.actions.random(group.masks[0], rng)[None])
        rewards.append(outcome.rewards[0])
        shown = (x for name, x in outcome.observation.items() if name in arrays)
        seen.append(hash(b"".join(x.tobytes() for x in shown)))
    return _Episode(np.array(rewards), seen)


def _same(one: _Episode, other: _Episode) -> bool:
    return one.seen == other.seen and np.array_equal(one.rewards, other.rewards)


def _changes(base: _Episode, twin: _Episode | None) -> np.ndarray:
    """Of each step's reward. With no twin, against the usual one."""
    if twin is None:
        return np.abs(base.rewards - np.median(base.rewards))
    # An end that the actions can bring forward, such as a goal, is no late reward.
    steps = min(len(base.rewards), len(twin.rewards)) - (len(base.rewards) != len(twin.rewards))
    return np.abs(base.rewards[:steps] - twin.rewards[:steps])


def _waits(changes: np.ndarray) -> list[int]:
    """For each change, the steps since the last one of a comparable size."""
    waits = []
    for step in np.flatnonzero(changes).tolist():
        earlier = np.flatnonzero(changes[:step] >= _COMPARABLE * changes[step])
        waits.append(step - int(earlier[-1]) if earlier.size else step + 1)
    return waits
