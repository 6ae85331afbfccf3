"""Play numbered instances of the env, many at once where that changes no result."""

import functools
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.context import Place, Stream, Way
from masked_rnn.envs.conventions import layers
from masked_rnn.envs.group import EnvGroup
from masked_rnn.envs.guarded import MAX_FAILURES_IN_A_ROW
from masked_rnn.envs.instances import Instances, course, examine
from masked_rnn.envs.instances import digest as digest
from masked_rnn.envs.seeds import evaluation_seed, seed_globals
from masked_rnn.errors import EnvError, UserError, warn_once
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import ABSENT, look_up
from masked_rnn.steps.figures import Figures
from masked_rnn.storage.policy import StoredPolicy

from .players import Chance, Player, Trained
from .scores import score
from .tries import Try
from .vector_arena import play_rows

_SECONDS_FOR_COPIES = 3.0
_ROWS = 32  # of a vector env. Its instances may depend on their number, so that is no setting
_FEW_EPISODES = 4  # too few to pay for a trial of the seed
_TRIAL_STEPS, _MOST_REPEATS = 200, 15
_FEWEST_TRIES, _MOST_TRIES = 3, 32  # that must all agree, for an instance to be the only one

Keys = tuple[int, ...]


class Arena:
    """Instance n depends on `series` and n alone, and so not on what any player did before."""

    def __init__(
        self, settings: Settings, layout: Layout, series: Keys, max_steps: int | None = None
    ) -> None:
        self._settings, self._layout = settings, layout
        self._series, self._max_steps = series, max_steps
        self.envs: list[Any] = []
        self._follows_seeds: bool | None = None  # until that has been tried
        self._is_used = False
        self._stream: Stream | None = None
        self.last_try: Try | None = None  # if the env may have a single instance
        self.envs.append(self._make(0))

    @functools.cached_property
    def instances(self) -> Instances:
        if self._layout.players:
            return Instances()
        found, self._is_used = examine(self.envs[0]), True
        if found.stream is not None or found.is_drawn_once:
            self._follows_seeds = False
        # A seed that the user has named for evaluation stays.
        if found.way and not _is_named(found.way, self._settings.eval.kwargs):
            keys = len(self._series), *self._series  # zeros at the end would count for nothing
            self._stream = Stream(found.way, evaluation_seed(*keys))
        return found

    def play(
        self, player: Player, count: int, watch: Callable[[], None] | None = None
    ) -> Iterator[Figures]:
        """Each episode in order, or one if all are the same. `watch` follows each reset and step."""
        if getattr(self.envs[0], "is_vector", False) and not watch:
            yield from self._play_vector(player, count)
            return
        is_steady = not (player.draws or isinstance(player, Chance))
        may_be_single = self.instances.may_be_single and is_steady and count > 1
        if may_be_single and (episode := self._only_episode(player, count)):
            warn_once(
                "The env has a single instance: no seed changes its episode. So it is played once, "
                "and the figures say nothing of other instances."
            )
            yield episode | {"is_single": True}
        else:
            yield from self._play_each(player, count, watch or (lambda: None))

    def _play_vector(self, player: Player, count: int) -> Iterator[Figures]:
        """It is made anew for each player, so that it begins alike whatever it makes of its seeds."""
        is_drawn_once, played, failures = self.instances.is_drawn_once, 0, 0
        with ExitStack() as stack:
            while played < count:
                if failures == MAX_FAILURES_IN_A_ROW:
                    raise UserError(
                        f"The vector env has failed {failures} times before each row had finished an "
                        'episode, which is the limit of env.on_error = "restart".'
                    )
                if is_drawn_once or failures or not played:
                    stack.close()
                    seed = evaluation_seed(*self._series, played + 1) if is_drawn_once else None
                    env = stack.enter_context(closing(self._make(0, seed, _ROWS)))
                size, attempt = env.env.vector.size, [failures] * bool(failures)
                seeds = [
                    evaluation_seed(*self._series, played + n + 1, *attempt) for n in range(size)
                ]
                seed_globals(seeds[0])
                episodes = play_rows(env, player, seeds, min(size, count - played))
                for episode in episodes:
                    if episode["cut"]:
                        warn_once(
                            f"An episode had not ended after {env.cut_at:,} steps, and was cut."
                        )
                    illegal = known(episode["illegal_actions"])
                    yield episode | {"illegal_actions": illegal, "env_restarts": failures}
                    failures = 0
                played, failures = played + len(episodes), failures + (not episodes)

    def _only_episode(self, player: Player, count: int) -> Figures | None:
        """Chance may have its say late, seldom, or only on this player's path."""
        (first,) = self._play_together(player, [(*self._series, 1)])
        may_draw = not isinstance(player, Trained) or _has_drawn(self.envs[0].env, first["seed"])
        if may_draw:
            others = self._play_each(player, max(count, _MOST_TRIES))
        else:
            keys = ((*self._series, number + 2) for number in range(_FEWEST_TRIES))
            others = (self._play_together(player, [instance])[0] for instance in keys)
        return first if all(other | {"seed": first["seed"]} == first for other in others) else None

    def _play_each(
        self, player: Player, count: int, watch: Callable[[], None] = lambda: None
    ) -> Iterator[Figures]:
        waiting = [(*self._series, number + 1) for number in range(count)]
        plays_many = self._plays_many(player)
        if self._follows_seeds is None and plays_many and count > _FEW_EPISODES:
            self._follows_seeds = self._repeats_itself(player, waiting[0])
            if self._follows_seeds and not _has_drawn_globals(self._seed(waiting[0])):
                self._add_copies(count)
        if self._is_used and not self._follows_seeds:
            self._start_over()
        width = len(self.envs) if plays_many else 1
        for start in range(0, count, width):
            yield from self._play_together(player, waiting[start : start + width], watch)

    def score(self, episodes: Sequence[Figures]) -> Figures:
        figures = score(episodes, list(self._settings.env.info_paths))
        if self.instances.are_replayed and self._settings.eval.same_instances:
            figures["same_instances"] = 1
        return figures | ({"single_instance": 1} if "is_single" in episodes[0] else {})

    def examine(self, policy: StoredPolicy) -> Figures:
        """What can be worked out exactly, with no episode."""
        return {}

    def caption(self) -> str:
        """For a frame of the first copy."""
        return f"reward {self.envs[0].reward:g}"

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _seed(self, keys: Keys) -> int:
        return evaluation_seed(*keys)

    def _plays_many(self, player: Player) -> bool:
        return player.plays_many

    def _make(self, index: int, seed: int | None = None, rows: int = 1) -> Any:
        # Some envs draw an instance as they are made.
        seed_globals(seed or evaluation_seed(*self._series))
        env = self._new_env(Place(0, index, stream=self._stream, rows=rows))
        env.cut_endless_episodes(self._max_steps)
        return env

    def _new_env(self, place: Place) -> Any:
        env = CanonicalEnv(self._settings, place=place, like=self._layout)
        self._layout.fitted_to(env.layout)
        if self.envs:
            self.envs[0].layout.require_alike(env.layout)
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
        envs, seeds = self.envs[: len(instances)], list(map(self._seed, instances))
        if self.instances.is_drawn_once:
            self.envs[0].close()
            envs[0] = self.envs[0] = self._make(0, seeds[0])
        restarts = [env.restarts for env in envs]
        seed_globals(seeds[0])
        for env, seed in zip(envs, seeds, strict=True):
            env.rng = np.random.default_rng([seed, 1])  # unlike the env's own
        episodes = self._play_once(player, instances, watch)
        for episode, env, seed, before in zip(episodes, envs, seeds, restarts, strict=True):
            if env.was_cut:
                warn_once(f"An episode had not ended after {env.cut_at:,} steps, and was cut.")
            episode |= {"seed": seed, "cut": env.was_cut, "env_restarts": env.restarts - before}
        for episode, keys in zip(episodes, instances, strict=True):
            if "return" not in episode:  # it might fail at the same step of that instance again
                (other,) = self._play_together(player, [(*keys, 1)], watch)
                episode |= other | {"env_restarts": episode["env_restarts"] + other["env_restarts"]}
        return episodes

    def _play_once(
        self, player: Player, instances: Sequence[Keys], watch: Callable[[], None]
    ) -> list[Figures]:
        """An episode that was dropped has no return."""
        envs = self.envs[: len(instances)]
        group, actions = EnvGroup(envs, goes_on=False), envs[0].layout.actions
        outcome = group.reset(list(map(self._seed, instances)))
        starts = list(map(digest, envs))
        courses = list(starts)
        ended: dict[int, Figures] = {}
        illegal = np.zeros(len(envs))
        chosen = np.zeros((len(envs), *actions.network_shape), float if actions.continuous else int)
        taken = []  # by the first copy
        watch()
        while rows := np.flatnonzero(~outcome.done).tolist():
            chosen[rows] = player.choose([envs[row] for row in rows], group.masks[rows])
            illegal += (latest := group.are_illegal(chosen))
            try:
                outcome = group.step(chosen)
            except EnvError as fault:
                if np.nansum(latest):
                    fault.add_note("The mask forbids that action.")
                raise
            ended |= outcome.episodes
            for row in rows if self.instances.may_be_single else ():
                courses[row] = course(envs[row], courses[row])
                taken += [chosen[0].copy()] * (row == 0)
                if row == 0 and 0 in ended and not envs[0].was_cut:
                    self.last_try = Try(np.array(taken), ended[0])
            watch()
        return [
            ended.get(row, {})
            | {"start": starts[row], "course": courses[row], "illegal_actions": known(illegal[row])}
            for row in range(len(envs))
        ]


def known(count: float) -> int | None:
    return None if np.isnan(count) else int(count)


def _is_named(way: Way, kwargs: dict[str, Any]) -> bool:
    return isinstance(way, tuple) and look_up(kwargs, way) is not ABSENT


def _has_drawn(env: Any, seed: int) -> bool:
    """Whether it may have, since its reset: from a generator among its attributes, or a global one."""
    unused = np.random.default_rng(seed).bit_generator.state
    held = (x for layer in layers(env) for x in getattr(layer, "__dict__", {}).values())
    return _has_drawn_globals(seed) or any(
        isinstance(x, random.Random | np.random.RandomState)
        or (isinstance(x, np.random.Generator) and x.bit_generator.state != unused)
        for x in held
    )


def _has_drawn_globals(seed: int) -> bool:
    """Since they were seeded. Copies that play at once would share them."""
    drawn = random.random(), np.random.random()
    seed_globals(seed)
    return drawn != (random.random(), np.random.random())
