"""Play the env at random, to learn its layout and scales and to meet its faults early."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np

from masked_rnn.errors import EnvError, Report, UserError, raise_fault, some_of
from masked_rnn.settings import Settings
from masked_rnn.settings.auto import Reach, needs_reach
from masked_rnn.settings.questions import Question
from masked_rnn.settings.schema import GAME_METRICS, PlayerSettings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import KeyPath, as_path, children, part_at
from masked_rnn.spec import MASK
from masked_rnn.steps.figures import Figures, means
from masked_rnn.steps.masks import MaskReader
from masked_rnn.steps.packing import Observation
from masked_rnn.steps.statistics import Moments, Statistics, StatisticsRecorder

from .canonical import CanonicalEnv
from .context import Place
from .copies import copy_failed
from .first_row import FirstRow
from .group import EnvGroup, Outcome
from .guarded import GuardedEnv
from .notices import flattened_tables, legal_absent_rows, notices
from .questions import about_observation, about_rivals
from .reach import SOON, measure_reach
from .seeds import keeping_globals, training_seed
from .vector import Vector, cannot_reset_rows
from .vector_api import NAME_THE_MODE

_STEPS, _KEPT, _ROWS = 256, 64, 3


@dataclass(frozen=True)
class Survey:
    layout: Layout
    statistics: Statistics
    example: Observation  # one packed step, each array in a dtype that holds all that was seen
    seats: int = 1  # the most that were taken at once
    game_steps: float = 1.0  # the mean number of decisions in an episode, of all seats
    pays_late: bool = False  # a player after its end
    reach: Reach = Reach()
    is_vector: bool = False
    stages: tuple["Survey", ...] = ()  # of env.curriculum

    def at_stage(self, number: int) -> "Survey":
        """With the rows that the env has then."""
        if not number:
            return self
        stage = self.stages[number - 1]
        return replace(
            stage, layout=self.layout.fitted_to(stage.layout), statistics=self.statistics
        )


@dataclass
class PlayedRole:
    """What random play has shown of the players who share a network."""

    layout: Layout
    settings: Settings
    env: Any  # it has their spaces
    masks: MaskReader
    recorder: StatisticsRecorder
    example: Observation = field(default_factory=dict)  # as in `Survey`
    turns: list[Observation] = field(default_factory=list)  # the first few
    legal: list[int] = field(default_factory=list)  # how many choices each turn had

    def see(self, packed: Observation, is_due: bool = True) -> None:
        for name, array in packed.items():
            if name not in self.example or not np.can_cast(array.dtype, self.example[name].dtype):
                self.example[name] = array
        if is_due and len(self.turns) < _KEPT:
            self.turns.append(packed)
        if is_due and MASK in packed:
            self.legal += packed[MASK].sum(axis=1).tolist()

    def statistics(self) -> Statistics:
        """It can be called once. A role that never had a turn has them too."""
        return Statistics(dict.fromkeys(self.layout.measured, Moments())) + self.recorder.drain()

    def notices(self, with_hints: bool) -> Iterator[str]:
        layout = self.layout
        yield from notices(layout, self.env.observation_space, self.settings)
        is_missing = self.masks.source == "none" and not layout.needs_mask
        if is_missing and layout.actions.choices and self.turns:
            yield (
                "No action mask was found, so every action counts as legal. If there is one, name "
                'it in env.mask_key; env.mask = "none" ends this notice.'
            )
        if with_hints:
            yield from flattened_tables(layout, self.settings)
            yield from legal_absent_rows(layout, self.turns)


class RandomPlay(ABC):
    """What `train`, `check` and the scaffolder know of an env. One player is one role in one seat."""

    env: GuardedEnv

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.steps, self.seats, self.least_reward = 0, 1, 0.0
        self.episodes: list[Figures] = []
        self.returns: list[dict[str, float]] = []  # of each episode of a game, by player
        self.reach = Reach()
        self.is_complete = False  # a fault may cut the play short

    @abstractmethod
    def go_on(self, steps: int = _STEPS, seconds: float = math.inf) -> None:
        """Play until either is used up."""

    @abstractmethod
    def roles(self) -> list[PlayedRole]: ...

    @property
    @abstractmethod
    def length(self) -> float | None:
        """A seat's mean number of decisions in an episode, if that is known."""

    def try_another_copy(self) -> None:
        if needs_copies(self.settings):
            seed = training_seed(self.settings.train.seed, 1)
            try:
                self._start_copy(lambda fault: None, Place(vector_index=1), seed)
            except EnvError as fault:
                raise copy_failed(fault, self.settings) from fault

    def survey(self) -> Survey:
        """It can be called once."""
        roles = self.roles()
        statistics = Statistics.of_roles([role.statistics() for role in roles])
        example = next(filter(None, (role.example for role in roles)))
        return Survey(roles[0].layout, statistics, example, reach=self.reach)

    def notices(self, with_hints: bool = False) -> Iterator[str]:
        """Hints are about what may well be meant as it is, so training goes without them."""
        for role in self.roles():
            who = f"For {some_of(role.layout.players)}: " if role.layout.players else ""
            yield from (who + notice for notice in role.notices(with_hints))

    def questions(self) -> Iterator[Question]:
        """What play has left open. A new run needs answers; a stored one goes on as it was."""
        roles = self.roles()
        for key in self.settings.env.ignore_keys:
            _require_part([role.env.observation_space for role in roles], as_path(key))
        for role in roles:
            space = role.env.observation_space
            yield from about_observation(role.layout, space, self.settings, role.settings)

    def close(self) -> None:
        self.env.close()

    @abstractmethod
    def _start_copy(self, report: Report, place: Place, seed: int) -> None:
        """Make a further copy, reset it, and close it."""


class SinglePlayerPlay(RandomPlay):
    env: CanonicalEnv

    def __init__(
        self, settings: Settings, report: Report = raise_fault, env: gym.Env | None = None
    ) -> None:
        super().__init__(settings)
        self.env = copy = CanonicalEnv(settings, report, env=env)
        recorder = StatisticsRecorder(copy.layout)
        self._role = PlayedRole(copy.layout, settings, copy.env, copy.masks, recorder)
        self._rivals: tuple[str, str] | None = None  # two sources of masks that have differed

    def go_on(self, steps: int = _STEPS, seconds: float = math.inf) -> None:
        if self.settings.eval.figure in GAME_METRICS:
            raise UserError(
                f"eval.metric is {self.settings.eval.metric!r}, which is for games, and the env "
                "has one player. Use return_mean, length_mean or one of env.info_keys."
            )
        for _ in self.outcomes(self.env, steps, self.settings.train.seed, seconds):
            pass
        self.is_complete = True
        is_long = not self.episodes or max(e["length"] for e in self.episodes) > SOON
        if is_long and needs_reach(self.settings):
            self.reach = measure_reach(self.env, 2 * seconds)
        self.reach = self.reach._replace(has_lists=self.env.layout.has_lists)
        if self.env.is_vector:
            self._look_at_vector(self.env.env)

    def survey(self) -> Survey:
        return replace(super().survey(), is_vector=self.env.is_vector)

    def _look_at_vector(self, env: FirstRow) -> None:
        if self.settings.env.max_episode_steps and not env.vector.resets_rows:
            raise cannot_reset_rows("env.max_episode_steps")
        if env.is_fixed:
            self.reach = self.reach._replace(envs=env.vector.size)

    def outcomes(
        self, copy: CanonicalEnv, steps: int, seed: int, seconds: float
    ) -> Iterator[Outcome]:
        """Play any copy of the env, and record it."""
        deadline = time.monotonic() + seconds
        for outcome in play_randomly(copy, steps, seed):
            self._role.masks = copy.masks  # a restart makes a new one
            self._role.recorder.record(outcome.observation, outcome.discounted)
            self._role.see(outcome.observation, is_due=not outcome.done[0])
            if self.steps < _STEPS and not (outcome.done[0] or self._rivals):
                rival = copy.masks.rival(copy.mask, copy.observation, copy.info)
                self._rivals = (copy.masks.source, rival) if rival else None
            self.steps += int(outcome.stepped[0])
            self.least_reward = min(self.least_reward, outcome.rewards[0])
            self.episodes += outcome.episodes.values()
            yield outcome
            if time.monotonic() > deadline:
                return

    def roles(self) -> list[PlayedRole]:
        return [self._role]

    @property
    def length(self) -> float | None:
        return means(self.episodes, [])["length_mean"]

    def try_another_copy(self) -> None:
        if not self.env.is_vector:
            super().try_another_copy()
        elif self.env.env.is_fixed:
            self._try_all_rows(self.env)
        else:  # with one row, it may have got an axis wrong unseen
            with closing(
                CanonicalEnv(self.settings, place=Place(rows=_ROWS), like=self.env.layout)
            ) as env:
                if (size := env.env.vector.size) != _ROWS:
                    raise UserError(
                        f"The vector env was given num_envs={_ROWS}, and has {size} rows."
                    )
                self._try_all_rows(env)
        settings, layout = self.settings, self.env.layout
        if needs_copies(settings) and settings.eval.every_steps and settings.eval.kwargs:
            try:
                held_out = settings.at_last_stage().with_kwargs(settings.eval.kwargs)
                with keeping_globals(), closing(CanonicalEnv(held_out, like=layout)) as other:
                    layout.fitted_to(other.layout)
                    list(play_randomly(other, 1, settings.train.seed))
            except UserError as fault:
                raise fault.within("With eval.kwargs") from fault

    def notices(self, with_hints: bool = False) -> Iterator[str]:
        wanted = self.settings.train.envs_per_worker
        is_set = "train.envs_per_worker" not in self.settings.auto
        if is_set and self.reach.envs not in (0, wanted):
            yield (
                f"The vector env has {self.reach.envs} rows, whatever train.envs_per_worker says. To "
                "get that number, give its function a parameter num_envs."
            )
        if self.env.is_vector and not self.env.env.vector.names_its_mode:
            yield (
                "The vector env names no autoreset mode, so it is taken to reset a row at the step "
                f"after its episode's end. {NAME_THE_MODE}"
            )
        if self.settings.players != PlayerSettings():
            yield "[players] has no effect: the env has one player."
        yield from super().notices(with_hints)
        dead_ends = [episode for episode in self.episodes if episode["dead_end"]]
        if dead_ends and self.least_reward < 0 and not self.settings.env.dead_end_reward:
            yield (
                "Steps can cost and a dead end is free, so the policy may learn to seek one. To "
                "prevent that, give env.dead_end_reward a value below 0."
            )

    def questions(self) -> Iterator[Question]:
        if self._rivals:
            yield about_rivals(self._rivals, self.env.layout, self.settings)
        yield from super().questions()

    def _try_all_rows(self, env: CanonicalEnv) -> None:
        group, rng = EnvGroup(rows := Vector(env)), np.random.default_rng(0)
        group.reset([training_seed(self.settings.train.seed, row) for row in range(rows.size)])
        for _ in range(_KEPT):
            group.step(env.layout.actions.random_each(group.masks, rng))

    def _start_copy(self, report: Report, place: Place, seed: int) -> None:
        with closing(CanonicalEnv(self.settings, report, place, like=self.env.layout)) as other:
            self.env.layout.require_alike(other.layout)
            other.restart(seed)


def _require_part(spaces: Sequence[gym.Space], path: KeyPath) -> None:
    """In the observation of some role."""
    owners = [space for space in spaces if path[0] in children(space)]
    part_at((owners or spaces)[0], path, "env.ignore_keys")


def needs_copies(settings: Settings) -> bool:
    """Whether training has several in one process."""
    return settings.rllib.get("num_envs_per_env_runner", settings.train.envs_per_worker) != 1


def play_randomly(
    env: CanonicalEnv, steps: int, seed: int, choices: int | None = None
) -> Iterator[Outcome]:
    """Yields each reset as well. `choices` seeds the actions apart from the env."""
    rng, group = np.random.default_rng(seed if choices is None else choices), EnvGroup([env])
    yield group.reset([training_seed(seed)])
    for _ in range(steps):
        action = env.layout.actions.random(group.masks[0], rng)
        yield (outcome := group.step(np.array([action])))
        if outcome.done[0]:
            yield group.reset([None])
