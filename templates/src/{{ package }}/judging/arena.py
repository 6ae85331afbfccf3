"""Play numbered instances of the env, many at once where that changes no result."""

import random
import time
import zlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..errors import EnvError, UserError, warn_once
from ..settings import Settings
from ..wrapping.canonical import CanonicalEnv
from ..wrapping.context import Place
from ..wrapping.figures import Figures
from ..wrapping.group import EnvGroup
from ..wrapping.layout import Layout
from ..wrapping.seeds import evaluation_seed, seed_globals
from .players import Player

_SECONDS_FOR_COPIES = 3.0
_FEW_EPISODES = 4  # too few to pay for a trial of the seed
_TRIAL_STEPS, _MOST_REPEATS = 200, 15

Keys = tuple[int, ...]


class Arena:
    """Instance n depends on `series` and n alone, and so not on what any player did before."""

    def __init__(
        self, settings: Settings, layout: Layout, series: Keys, max_steps: int | None = None
    ) -> None:
        self._settings, self._layout = settings, layout
        self._series, self._max_steps = series, max_steps
        self.envs: list[CanonicalEnv] = []
        self._follows_seeds: bool | None = None  # until that has been tried
        self._is_used = False
        self.envs.append(self._make(0))

    def play(
        self, player: Player, count: int, watch: Callable[[], None] = lambda: None
    ) -> Iterator[Figures]:
        """Each episode, in order. `watch` is called after each reset and step."""
        waiting = [(*self._series, number + 1) for number in range(count)]
        if self._follows_seeds is None and player.plays_many and count > _FEW_EPISODES:
            self._follows_seeds = self._repeats_itself(player, waiting[0])
            if self._follows_seeds and not _has_drawn_globals(evaluation_seed(*waiting[0])):
                self._add_copies(count)
        if self._is_used and not self._follows_seeds:
            self._start_over()
        width = len(self.envs) if player.plays_many else 1
        for start in range(0, count, width):
            yield from self._play_together(player, waiting[start : start + width], watch)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _make(self, index: int) -> CanonicalEnv:
        seed_globals(evaluation_seed(*self._series))  # some envs draw an instance as they are made
        env = CanonicalEnv(self._settings, place=Place(0, index), like=self._layout)
        self._layout.fitted_to(env.layout)
        if self.envs:
            self.envs[0].layout.require_alike(env.layout)
        env.cut_endless_episodes(self._max_steps)
        return env

    def _repeats_itself(self, player: Player, instance: Keys) -> bool:
        """Or else it has a list or a generator of its own, which each copy would go through alike."""
        first = self._play_together(player, [instance])
        # Short episodes may be equal by chance.
        repeats = np.clip(_TRIAL_STEPS // first[0]["length"], 1, _MOST_REPEATS)
        return all(self._play_together(player, [instance]) == first for _ in range(repeats))

    def _add_copies(self, count: int) -> None:
        wanted = min(count, self._settings.train.envs_per_worker)
        deadline = time.monotonic() + _SECONDS_FOR_COPIES
        while len(self.envs) < wanted and time.monotonic() < deadline:
            self.envs.append(self._make(len(self.envs)))

    def _start_over(self) -> None:
        try:
            used, self.envs[0] = self.envs[0], self._make(0)
        except UserError:  # there can be only one
            if self._follows_seeds is not None:
                warn_once(
                    "The env neither follows its seed nor can be made anew, so each evaluation "
                    "meets other instances. Draw them from reset(seed=...)."
                )
        else:
            used.close()

    def _play_together(
        self, player: Player, instances: Sequence[Keys], watch: Callable[[], None] = lambda: None
    ) -> list[Figures]:
        self._is_used = True
        envs, seeds = self.envs[: len(instances)], [evaluation_seed(*keys) for keys in instances]
        group, actions = EnvGroup(envs, goes_on=False), envs[0].layout.actions
        restarts = [env.restarts for env in envs]
        seed_globals(seeds[0])
        outcome = group.reset(seeds)
        player.begin(seeds)
        starts = list(map(_digest, envs))
        ended: dict[int, Figures] = {}
        illegal = np.zeros(len(envs))
        chosen = np.zeros((len(envs), *actions.network_shape), float if actions.continuous else int)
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
            more["env_restarts"] = env.restarts - restarts[row]
            episodes.append(ended.get(row, {}) | more)
        for episode, keys in zip(episodes, instances, strict=True):
            if "return" not in episode:  # it might fail at the same step of that instance again
                (other,) = self._play_together(player, [(*keys, 1)], watch)
                episode |= other | {"env_restarts": episode["env_restarts"] + other["env_restarts"]}
        return episodes


def _digest(env: CanonicalEnv) -> int:
    return zlib.crc32(b"".join(array.astype(float).tobytes() for array in (*env.arrays, env.mask)))


def _has_drawn_globals(seed: int) -> bool:
    """Since they were seeded. Copies that play at once would share them."""
    drawn = random.random(), np.random.random()
    seed_globals(seed)
    return drawn != (random.random(), np.random.random())
