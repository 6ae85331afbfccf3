"""How far ahead an action bears on the rewards, from episodes that are replayed with a few changed."""

import functools
import itertools
import math
import time
from typing import NamedTuple

import numpy as np

from masked_rnn.settings.auto import Reach
from masked_rnn.spec import MASK

from .canonical import CanonicalEnv
from .group import EnvGroup
from .seeds import keeping_globals, seed_globals, training_seed

_STEPS = 4000  # after which no further episode is begun
_LONGEST = 1000  # steps of an episode
_SHARE_OF_RUN = 20  # neither is more than the run's steps over this
_MOST_EPISODES, _SPANS = 4, 6
_COMPARABLE = 0.25  # of a reward's size
SOON = 32  # steps, which the usual discount spans
_LATE_SHARE = 0.25  # of all that the actions change


class _Episode(NamedTuple):
    rewards: np.ndarray
    seen: list[int]  # a hash of each observation and mask


def measure_reach(env: CanonicalEnv, seconds: float = math.inf) -> Reach:
    """Each episode is played again for each of its spans, with other actions in that span alone."""
    deadline, allowed = time.monotonic() + seconds, env.settings.train.steps // _SHARE_OF_RUN
    play = functools.partial(_play, env, min(_LONGEST, allowed), deadline)
    soon = late = 0.0
    steps, delay, is_paid_at_once = 0, 0, True
    with keeping_globals():
        for number in range(_MOST_EPISODES):
            base, again = play(number), play(number)
            size, repeats = len(base.rewards), _same(base, again)
            edges = np.unique(np.linspace(0, size, _SPANS + 1).astype(int)).tolist()
            for start, end in itertools.pairwise(edges) if repeats else [(0, 0)]:
                twin = play(number, range(start, end)) if repeats else _usual(again)
                changes = _changes(base, twin)[start:]
                lags = [lag for lag in _late(abs(changes)) if lag >= end - start]
                lags = lags or _lasting(changes, end - start + SOON)
                # By their sums, in which the noise of a side task cancels out.
                late += abs(changes[lags].sum())
                soon += abs(np.delete(changes, lags).sum())
                delay = max([delay, *(lag + 1 for lag in lags)])
                is_paid_at_once &= twin.seen == base.seen and not changes[end - start :].any()
            if time.monotonic() > deadline:
                return Reach(is_known=False)
            if (steps := steps + size * (len(edges) + 1)) >= min(_STEPS, allowed):
                break
    is_late = late > _LATE_SHARE * (soon + late)
    return Reach(is_paid_at_once=is_paid_at_once and bool(soon), delay=delay * int(is_late))


def _play(
    env: CanonicalEnv, longest: int, deadline: float, number: int, changed: range = range(0)
) -> _Episode:
    seed = training_seed(env.settings.train.seed, 0, number)
    seed_globals(seed)
    group, rewards, seen = EnvGroup([env]), list[float](), []
    outcome, arrays = group.reset([seed]), [*map(env.layout.names.get, env.layout.leaves), MASK]
    arrays += [*env.layout.flagged, *env.layout.ragged]
    while not outcome.done[0] and len(rewards) < longest and time.monotonic() < deadline:
        rng = np.random.default_rng([seed, len(rewards), len(rewards) in changed])
        outcome = group.step(env.layout.actions.random(group.masks[0], rng)[None])
        rewards.append(outcome.rewards[0])
        shown = (x for name, x in outcome.observation.items() if name in arrays)
        seen.append(hash(b"".join(x.tobytes() for x in shown)))
    return _Episode(np.array(rewards), seen)


def _same(one: _Episode, other: _Episode) -> bool:
    return one.seen == other.seen and np.array_equal(one.rewards, other.rewards)


def _usual(episode: _Episode) -> _Episode:
    """It stands in for the twin, where a seed does not repeat an episode."""
    rewards = episode.rewards
    return _Episode(np.full(len(rewards), np.median(rewards) if rewards.size else 0), [])


def _changes(base: _Episode, twin: _Episode) -> np.ndarray:
    # An end that the actions can bring forward, such as a goal, is no late reward.
    steps = min(len(base.rewards), len(twin.rewards)) - (len(base.rewards) != len(twin.rewards))
    steps = max(steps, 0)
    return base.rewards[:steps] - twin.rewards[:steps]


def _late(changes: np.ndarray) -> list[int]:
    """The steps of those that come long after the last of their size, or after a long calm."""
    late, before, was_calm = [], -1, False
    for step in np.flatnonzero(changes).tolist():
        was_calm, before = was_calm or step - before > SOON, step
        recent = changes[max(step - SOON, 0) : step]
        if was_calm or (step >= SOON and not (recent >= _COMPARABLE * changes[step]).any()):
            late.append(step)
    return late


def _lasting(changes: np.ndarray, start: int) -> list[int]:
    """The steps from `start` on, if each pays the same amount more, as interest does."""
    tail = changes[start:]
    is_steady = len(tail) > SOON and tail[0] and np.allclose(tail, tail[0], rtol=0.5, atol=0)
    return list(range(start, len(changes))) if is_steady else []
