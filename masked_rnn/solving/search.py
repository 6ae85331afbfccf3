"""Try an instance again and again, on copies of the env that all play at once."""

import math
import random
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.context import Place
from masked_rnn.envs.group import EnvGroup
from masked_rnn.envs.instances import digest
from masked_rnn.envs.seeds import seed_globals
from masked_rnn.errors import UserError
from masked_rnn.judging.arena import known
from masked_rnn.judging.tries import Try
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout

from .decoding import Decoder
from .draws import Draws
from .solution import Replay, replay

_MOST_AT_ONCE = 32


class Search:
    """For the instances that have one set of `env.kwargs`."""

    def __init__(
        self, settings: Settings, layout: Layout, decoder: Decoder, max_steps: int | None
    ) -> None:
        self.settings, self._layout, self._decoder = settings, layout, decoder
        self._max_steps, self._made, self._is_proven = max_steps, 0, False
        self._width = min(settings.train.envs_per_worker, _MOST_AT_ONCE)
        self.envs = [self._make()]

    def likeliest(self, seed: int) -> Try:
        found = None
        while found is None:  # env.on_error limits the restarts
            found = next(self._round(seed, 1, None, math.inf), None)
        if not self._is_proven:
            self._require_repeats(seed, found)
        return found

    def rounds(
        self, seed: int, count: float, deadline: float, draws: Draws
    ) -> Iterator[Iterator[Try]]:
        """Until `count` tries have been made, or the monotonic clock has passed `deadline`."""
        while count > 0 and time.monotonic() < deadline:
            while len(self.envs) < min(count, self._width) and time.monotonic() < deadline:
                self.envs.append(self._make())
            size = int(min(count, len(self.envs)))
            yield self._round(seed, size, draws, deadline)
            count -= size

    def confirmed(self, seed: int, found: Try) -> Replay:
        again = replay(self.envs[0], seed, found.actions)
        if not (again and again.agrees_with(found, self.settings.eval)):
            raise _does_not_repeat(seed)
        return again

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _make(self) -> CanonicalEnv:
        # Each copy finds other random numbers, as the program would that replays a solution.
        self._made += 1
        seed_globals(self._made)
        env = CanonicalEnv(self.settings, place=Place(0, self._made - 1), like=self._layout)
        self._layout.fitted_to(env.layout)
        env.cut_endless_episodes(self._max_steps)
        return env

    def _require_repeats(self, seed: int, found: Try) -> None:
        """On the same copy and on a new one."""
        first = self.confirmed(seed, found)
        self.envs[0].close()
        self.envs[0] = self._make()
        if self.confirmed(seed, found).course != first.course:
            raise _does_not_repeat(seed)
        self.envs[0].restart(seed)
        after_reset = _global_state()
        self.confirmed(seed, found)
        if after_reset != _global_state():  # its steps draw from generators that copies would share
            self._width = 1
        self._is_proven = True

    def _round(self, seed: int, count: int, draws: Draws | None, deadline: float) -> Iterator[Try]:
        envs = self.envs[:count]
        group, actions = EnvGroup(envs, goes_on=False), envs[0].layout.actions
        outcome, memory = group.reset([seed] * count), self._decoder.first_memory(count)
        if len(set(map(digest, envs))) > 1:
            raise _does_not_repeat(seed)
        chosen = np.zeros((count, *actions.network_shape), float if actions.continuous else int)
        taken, illegal, tries = [], np.zeros(count), dict[int, Try]()
        if draws:
            draws.begin(count)
        while (rows := np.flatnonzero(~outcome.done)).size and time.monotonic() < deadline:
            packed = {name: array[rows] for name, array in outcome.observation.items()}
            chosen[rows], logits, memory[rows] = self._decoder.step(
                packed, memory[rows], actions, draws.noise(rows) if draws else None
            )
            if draws:
                draws.see(rows, chosen[rows], logits)
            taken.append(chosen.copy())
            illegal += group.are_illegal(chosen)
            outcome = group.step(chosen)
            for row, figures in outcome.episodes.items():
                figures |= {"cut": envs[row].was_cut, "illegal_actions": known(illegal[row])}
                tries[row] = Try(np.array([tick[row] for tick in taken]), figures)
                yield tries[row]
        if draws:
            draws.end(tries)


def _global_state() -> tuple[Any, ...]:
    name, keys, *rest = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), rest


def _does_not_repeat(seed: int) -> UserError:
    return UserError(
        f"The env does not repeat itself: after reset(seed={seed}), the same actions gave another "
        "episode, so no plan would hold. Let it draw all its chance from self.np_random, after "
        "super().reset(seed=seed), and keep nothing from one episode to the next."
    )
