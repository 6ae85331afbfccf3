"""What a teacher did, as the network would have seen it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.copies import keep_as_spare
from masked_rnn.envs.group import EnvGroup, Outcome
from masked_rnn.envs.loading import with_own_wrapper
from masked_rnn.envs.notices import notices
from masked_rnn.envs.questions import about_observation
from masked_rnn.envs.seeds import seed_globals, training_seed
from masked_rnn.envs.survey import needs_copies
from masked_rnn.errors import EnvError, MaskError, UserError
from masked_rnn.judging.players import Rule
from masked_rnn.settings import Settings
from masked_rnn.settings.limits import check_sizes
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.steps.packing import Observation
from masked_rnn.steps.ragged import joined
from masked_rnn.steps.statistics import Statistics, StatisticsRecorder

from .dataset import Logged, Replay, SameActions

_MOST_BYTES = 2 * 2**30  # of observations, which are held about three times over

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demonstrations:
    layout: Layout
    statistics: Statistics
    columns: dict[str, Any]  # observation, actions and returns, with the episodes end to end
    lengths: list[int]


class _Recorder:
    def __init__(self, env: CanonicalEnv, steps: int, on_step: Callable[[], Any]) -> None:
        layout, settings, space = env.layout, env.settings, env.env.observation_space
        for notice in notices(layout, space, settings):
            logger.warning(notice)
        for question in about_observation(layout, space, settings, settings):
            raise question
        check_sizes(settings, layout.network_spec(settings))
        self._env, self._group, self._on_step = env, EnvGroup([env]), on_step
        self._statistics = StatisticsRecorder(layout)
        self._steps: list[tuple[Observation, np.ndarray, float, bool]] = []
        self._lengths: list[int] = []
        self.steps_left = steps

    def record_episode(self, teacher: Rule | Logged, seed: int | None = None) -> None:
        env, group, actions = self._env, self._group, self._env.layout.actions
        outcome = group.reset([seed])
        if not self._lengths:
            _require_room(outcome, self.steps_left)
        self._statistics.record(outcome.observation, outcome.discounted)
        self._lengths.append(0)
        while self.steps_left and not outcome.done[0]:
            action = np.array(teacher.choose([env], group.masks))
            if group.are_illegal(action)[0] == 1:
                raise UserError(
                    f"{teacher.title} chose the illegal action {actions.to_env(action[0])} at step "
                    f"{env.steps} of an episode. A teacher must keep to the mask."
                )
            action, seen = actions.as_drawn(action[0], group.masks[0]), outcome.observation
            outcome = group.step(action[None])
            self._statistics.record(outcome.observation, outcome.discounted)
            self._steps.append((seen, action, outcome.rewards[0], outcome.terminated[0]))
            self._lengths[-1] += 1
            self.steps_left -= 1
            self._on_step()

    def demonstrations(self) -> Demonstrations:
        layout, settings = self._env.layout, self._env.settings
        statistics = self._statistics.drain()
        seen, actions, rewards, terminated = zip(*self._steps, strict=True)
        normalizer = Normalizer(layout, settings.env, statistics)
        observation = {name: joined([step[name] for step in seen]) for name in seen[0]}
        scaled = normalizer.rewards(np.array(rewards))
        columns = {
            "observation": normalizer.observation(observation),
            "actions": np.array(actions),
            "returns": _returns(scaled, terminated, self._lengths, settings.gamma),
        }
        return Demonstrations(layout, statistics, columns, self._lengths)


def record_teacher(teacher: Rule, settings: Settings, on_step: Callable[[], Any]) -> Demonstrations:
    seed_globals(settings.train.seed)
    with closing(CanonicalEnv(settings)) as env:
        recorder = _Recorder(env, settings.train.steps, on_step)
        env.cut_endless_episodes()
        recorder.record_episode(teacher, training_seed(settings.train.seed))
        while recorder.steps_left:
            recorder.record_episode(teacher)
        if not needs_copies(settings):
            keep_as_spare(env.release(), settings)
    return recorder.demonstrations()


def record_log(replay: Replay, settings: Settings, on_step: Callable[[], Any]) -> Demonstrations:
    """Through the same wrapper and checks as an env."""
    # The log's episodes are whole, and the same however often they are tried.
    reading = settings.env.model_copy(update={"on_error": "stop", "max_episode_steps": 0})
    wrapped = SameActions(with_own_wrapper(replay, settings), replay)
    with closing(CanonicalEnv(settings.model_copy(update={"env": reading}), env=wrapped)) as env:
        recorder = _Recorder(env, settings.train.steps, on_step)
        while not wrapped.are_changed:
            try:
                recorder.record_episode(Logged(replay))
            except UserError as fault:
                if wrapped.are_changed:
                    break
                raise _in_the_log(fault, replay) from fault
            if not (wrapped.are_changed or recorder.steps_left and replay.advance()):
                return recorder.demonstrations()
    raise UserError(
        "wrap_env of custom.py changes or repeats actions, so a logged one is not the network's. "
        "Log the wrapped env, and turn the wrapper off for imitate."
    )


def _in_the_log(fault: UserError, replay: Replay) -> UserError:
    placed = fault.within(f"In episode {replay.episode.id} of the dataset")
    if isinstance(fault, MaskError) and fault.topic == ("", "missing"):
        placed.add_note(
            "A log has a mask only in its observations, or in the infos that DataCollector keeps "
            "with record_infos=True. If a method gives it, log a wrapper that puts it into info."
        )
    if isinstance(fault, EnvError):
        placed.add_note(
            "wrap_env of custom.py gets a replay of the log, with none of the env's own attributes."
        )
    return placed


def _require_room(outcome: Outcome, steps: int) -> None:
    size = 500 + sum(array.nbytes for array in outcome.observation.values())
    if steps * size > _MOST_BYTES:
        raise UserError(
            f"{steps:,} steps of this env would take over {_MOST_BYTES // 2**30} GB, which is the "
            f"limit. Lower --steps to {_MOST_BYTES // size:,} or less."
        )


def _returns(
    rewards: np.ndarray, terminated: Sequence[bool], lengths: list[int], gamma: float
) -> np.ndarray:
    """Discounted. Where an episode is only cut short, the mean reward is taken to go on."""
    beyond = rewards.mean() / (1 - gamma) if gamma < 1 else 0.0
    lasts, returns, later = set(np.cumsum(lengths) - 1), np.zeros(len(rewards), np.float32), 0.0
    for step in reversed(range(len(rewards))):
        if step in lasts:
            later = 0.0 if terminated[step] else beyond
        returns[step] = later = rewards[step] + gamma * later
    return returns
