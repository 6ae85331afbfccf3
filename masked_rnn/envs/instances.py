"""Where an env's episodes come from: the seed of `reset`, a stream of its own, or one instance."""

import itertools
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from masked_rnn.errors import UserError
from masked_rnn.settings import Settings
from masked_rnn.settings.questions import Question
from masked_rnn.spaces.layout import Layout

from .canonical import CanonicalEnv
from .context import FIRST, Place, Stream, Way
from .copies import keep_as_spare
from .group import EnvGroup
from .loading import ways_to_seed
from .seat import Seat
from .seeds import keeping_globals, seed_globals, training_seed
from .survey import needs_copies

_EPISODES, _FEWEST_EPISODES, _STEPS = 16, 3, 50
_SECONDS = 1.0  # for one pass; a slow env gets fewer episodes and steps
_SEEDS = 2**29  # apart from those that training starts with

HOW_TO_SEED = "Let it draw each episode from reset(seed=...), or give it an argument `seed`."


class _Trace(NamedTuple):
    """The beginnings of a few episodes, all played with the same choices."""

    starts: np.ndarray
    courses: list[int]
    steps: int  # at most, of each

    def replays(self, other: "_Trace") -> bool:
        """Wholly, or but for a part that follows the seed, such as noise."""
        if self.courses == other.courses or self.starts.shape != other.starts.shape:
            return self.courses == other.courses
        is_same = (abs(self.starts - other.starts) <= self.starts.std(axis=0) / 4).all(axis=0)
        varies = (self.starts != self.starts[0]).any(axis=0)
        return bool((is_same & varies).sum() > (~is_same).sum())


@dataclass(frozen=True)
class Instances:
    """By default each episode is new: it follows its seed, or else no two copies are alike."""

    may_be_single: bool = False  # as far as random play shows
    is_drawn_once: bool = False  # each copy has one instance, and no two have the same
    stream: _Trace | None = None  # which every new copy goes through, whatever its seeds
    way: Way | None = None  # to give a copy another

    @property
    def are_replayed(self) -> bool:
        return self.stream is not None and self.way is None

    def are_met_by(self, settings: Settings, layout: Layout | None) -> bool | None:
        """Whether that env goes through the same stream. None if it cannot be made."""
        assert self.stream is not None
        with suppress(UserError), keeping_globals():
            return self.stream.replays(_of_a_new_copy(settings, layout, FIRST, 0, self.stream))
        return None


def examine(env: CanonicalEnv) -> Instances:
    """It plays `env`. A fault is left for real play to name."""
    with suppress(UserError), keeping_globals():
        return _examine(env)
    return Instances()


def of_training(settings: Settings, layout: Layout | None) -> Instances:
    with suppress(UserError), keeping_globals(), _a_copy(settings, layout) as env:
        return examine(env)
    return Instances()


def require_held_out(
    settings: Settings, kwargs: dict[str, Any], layout: Layout | None = None
) -> None:
    """Raise if play with these further `kwargs` would meet the instances of training."""
    if settings.eval.same_instances or (layout and layout.players):
        return
    found = of_training(settings := settings.at_last_stage(), layout)
    if found.are_replayed and (
        not kwargs or found.are_met_by(settings.with_kwargs(kwargs), layout)
    ):
        raise same_instances("eval.kwargs" if layout else None)


def same_instances(setting: str | None) -> Question:
    return Question.of(
        "Each new copy of the env goes through the same episodes, whatever its seed. So evaluation "
        "would meet the very instances of training, and a policy that has learned them by heart "
        f"would look good. {HOW_TO_SEED}"
        + f" Or name other instances with {setting}."
        * bool(setting),
        {"accept a figure on training's instances": {"eval.same_instances": True}},
    )


def digest(seat: Seat, before: int = 0) -> int:
    return zlib.crc32(_numbers(seat).tobytes(), before)


def course(seat: Seat, before: int) -> int:
    """A digest of the episode so far."""
    return zlib.crc32(np.float64(seat.reward).tobytes(), digest(seat, before))


def _examine(env: CanonicalEnv) -> Instances:
    deadline, starts = time.monotonic() + _SECONDS, list[np.ndarray]()
    while len(starts) < (_EPISODES if time.monotonic() < deadline else _FEWEST_EPISODES):
        starts.append(_start(env, _SEEDS + len(starts)))
    seeds = range(_SEEDS, _SEEDS + len(starts))
    # Backwards, so that a list does not come round at just this length.
    pairs = zip(seeds[::-1], starts[::-1], strict=True)
    repeats = all(np.array_equal(_start(env, seed), start) for seed, start in pairs)
    if repeats and (np.array(starts) != starts[0]).any():
        return Instances()

    first = _trace(env, seeds, _affordable_steps(env, len(seeds)))

    def trace(number: int, place: Place = FIRST) -> _Trace:
        return _of_a_new_copy(env.settings, env.layout, place, number, first)

    if repeats and _trace(env, seeds[::-1], first.steps).courses[::-1] == first.courses:
        if len(set(first.courses)) > 1:
            return Instances()
        with suppress(UserError):  # there may be only one
            if (courses := trace(0).courses) != first.courses:
                return Instances(is_drawn_once=len(set(courses)) == 1)
        return Instances(may_be_single=True)

    # With few possible episodes, two copies may agree by chance.
    stream = trace(0)
    if len(set(stream.courses)) == 1 or not all(stream.replays(trace(n)) for n in (1, 2, 3)):
        return Instances()
    for way in ways_to_seed(env.settings):
        with suppress(UserError):
            one, other = (trace(0, Place(stream=Stream(way, seed))) for seed in seeds[:2])
            if not one.replays(other):
                return Instances(stream=stream, way=way)
    return Instances(stream=stream)


def _of_a_new_copy(
    settings: Settings, layout: Layout | None, place: Place, number: int, like: _Trace
) -> _Trace:
    """Each `number` has other seeds."""
    seeds = [training_seed(_SEEDS, number + 1, index) for index in range(len(like.courses))]
    seed_globals(seeds[0])
    with closing(CanonicalEnv(settings, place=place, like=layout)) as env:
        (layout or env.layout).require_alike(env.layout)
        return _trace(env, seeds, like.steps)


def _trace(env: CanonicalEnv, seeds: Sequence[int], steps: int) -> _Trace:
    starts, courses = [], []
    for seed in seeds:
        plays = _play(env, seed)
        so_far = next(plays)
        starts.append(_numbers(env))
        courses.append([so_far, *itertools.islice(plays, steps)][-1])
    return _Trace(np.array(starts), courses, steps)


def _affordable_steps(env: CanonicalEnv, episodes: int) -> int:
    plays = _play(env, _SEEDS)
    next(plays)
    deadline = time.monotonic() + _SECONDS / episodes
    late = (n for n, _ in zip(range(1, _STEPS), plays, strict=False) if time.monotonic() > deadline)
    return next(late, _STEPS)


def _play(env: CanonicalEnv, seed: int) -> Iterator[int]:
    """Yields its course after the reset, and after each step."""
    rng, group = np.random.default_rng(0), EnvGroup([env], goes_on=False)
    seed_globals(seed)
    outcome = group.reset([seed])
    yield (so_far := course(env, 0))
    while not outcome.done[0]:
        masks = group.own_masks()
        legal = (group.masks if masks is None else masks)[0]
        outcome = group.step(np.array([env.layout.actions.random(legal, rng)]))
        yield (so_far := course(env, so_far))


def _start(env: CanonicalEnv, seed: int) -> np.ndarray:
    seed_globals(seed)
    env.restart(seed)
    return _numbers(env)


def _numbers(seat: Seat) -> np.ndarray:
    """Equally many at each step. A list counts by a sum in which each row has another weight."""
    arrays = (
        np.sqrt(np.arange(2, len(x) + 2)) @ x.reshape(len(x), -1) if leaf.listed else x
        for leaf, x in zip(seat.leaves, seat.arrays, strict=True)
    )
    return np.concatenate([np.ravel(x) for x in (*arrays, seat.mask)], dtype=float)


@contextmanager
def _a_copy(settings: Settings, layout: Layout | None) -> Iterator[CanonicalEnv]:
    """If a process may have only one, it is the survey's, and is handed on."""
    with closing(env := CanonicalEnv(settings, like=layout)):
        yield env
        if not needs_copies(settings):
            keep_as_spare(env.release(), settings)
