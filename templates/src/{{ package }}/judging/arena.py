"""Play numbered instances of the env, many at once where that changes no result."""

import pickle
import random
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import EnvError, warn_once
from ..settings import Settings
from ..wrapping.canonical import CanonicalEnv
from ..wrapping.context import Place
from ..wrapping.figures import Figures
from ..wrapping.group import EnvGroup
from ..wrapping.layout import Layout
from ..wrapping.seeds import evaluation_seed, seed_globals
from .players import Player

_SECONDS_FOR_COPIES = 3.0

Keys = tuple[int, ...]


class Arena:
    """Instance n depends on `series` and n alone, and so not on what any player did before."""

    def __init__(
        self, settings: Settings, layout: Layout, series: Keys, max_steps: int | None = None
    ) -> None:
        self._settings, self._layout = settings, layout
        self._series, self._max_steps = series, max_steps
        self.envs: list[CanonicalEnv] = []
        self._has_tried_copies = False
        self._add_copy()

    def play(
        self, player: Player, count: int, watch: Callable[[], None] = lambda: None
    ) -> Iterator[Figures]:
        """Each episode, in order. `watch` is called after each reset and step."""
        waiting = [(*self._series, number + 1) for number in range(count)]
        if not self._has_tried_copies:
            keys = waiting.pop(0)
            yield from self._play_together(player, [keys], watch)
            if waiting and player.plays_many:
                self._add_copies(len(waiting), evaluation_seed(*keys))
        width = len(self.envs) if player.plays_many else 1
        for start in range(0, len(waiting), width):
            yield from self._play_together(player, waiting[start : start + width], watch)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _add_copy(self) -> None:
        seed_globals(evaluation_seed(*self._series))  # some envs draw an instance as they are made
        env = CanonicalEnv(self._settings, place=Place(0, len(self.envs)))
        self.envs.append(env)
        self._layout.require_equal(env.layout)
        env.cut_endless_episodes(self._max_steps)

    def _add_copies(self, wanted: int, last_seed: int) -> None:
        """Only if the seed alone decides an episode. Copies would share the global generators."""
        self._has_tried_copies, after = True, _global_state()
        seed_globals(last_seed)
        if _global_state() != after:
            return
        wanted = min(wanted, self._settings.train.envs_per_worker)
        deadline = time.monotonic() + _SECONDS_FOR_COPIES
        while len(self.envs) < wanted and time.monotonic() < deadline:
            self._add_copy()
            if len(self.envs) == 2 and not _follows_seeds(self.envs[1], last_seed):
                self.envs.pop().close()  # each copy might go through the same list of instances
                return

    def _play_together(
        self, player: Player, instances: Sequence[Keys], watch: Callable[[], None]
    ) -> list[Figures]:
        envs, seeds = self.envs[: len(instances)], [evaluation_seed(*keys) for keys in instances]
        group, actions = EnvGroup(envs, goes_on=False), self._layout.actions
        seed_globals(seeds[0])
        outcome = group.reset(seeds)
        player.begin(seeds)
        starts = list(map(_digest, envs))
        ended: dict[int, Figures] = {}
        illegal = np.zeros(len(envs))
        chosen = np.zeros((len(envs), *actions.network_shape), int if actions.choices else float)
        watch()
        while rows := np.flatnonzero(~outcome.done).tolist():
            chosen[rows] = player.choose(group, rows)
            illegal += (latest := group.are_illegal(chosen))
            try:
                outcome = group.step(chosen)
            except EnvError as fault:
                if np.nansum(latest):
                    fault.add_note("The mask forbids that action.")
                raise
            ended |= outcome.episodes
            watch()

        episodes = []
        for row, env in enumerate(envs):
            if env.was_cut:
                warn_once(f"An episode had not ended after {env.cut_at:,} steps, and was cut.")
            more: Figures = {"seed": seeds[row], "cut": env.was_cut, "start": starts[row]}
            more["illegal_actions"] = None if np.isnan(illegal[row]) else int(illegal[row])
            episodes.append(ended[row] | more if row in ended else {})
        # An env that failed might do so at the same step of that instance again.
        return [
            episode or self._play_together(player, [(*keys, 1)], watch)[0]
            for episode, keys in zip(episodes, instances, strict=True)
        ]


def _follows_seeds(env: CanonicalEnv, seed: int) -> bool:
    starts = set()
    for _ in range(2):
        env.restart(seed)
        starts.add(_digest(env))
    return len(starts) == 1


def _digest(env: CanonicalEnv) -> int:
    return zlib.crc32(b"".join(array.astype(float).tobytes() for array in (*env.arrays, env.mask)))


def _global_state() -> Any:
    return random.getstate(), pickle.dumps(np.random.get_state())
