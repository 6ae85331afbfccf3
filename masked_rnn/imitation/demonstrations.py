"""What a teacher did, as the network would have seen it."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.copies import keep_as_spare
from masked_rnn.envs.group import EnvGroup, Outcome
from masked_rnn.envs.notices import notices
from masked_rnn.envs.questions import about_observation
from masked_rnn.envs.seeds import seed_globals, training_seed
from masked_rnn.envs.survey import needs_copies
from masked_rnn.errors import UserError
from masked_rnn.judging.players import Rule
from masked_rnn.settings import Settings
from masked_rnn.settings.limits import check_sizes
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.steps.statistics import Statistics, StatisticsRecorder

_MOST_BYTES = 2 * 2**30  # of observations, which are held about three times over

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demonstrations:
    layout: Layout
    statistics: Statistics
    columns: dict[str, Any]  # observation, actions and returns, with the episodes end to end
    lengths: list[int]


def record_teacher(teacher: Rule, settings: Settings, on_step: Callable[[], Any]) -> Demonstrations:
    seed_globals(settings.train.seed)
    with closing(CanonicalEnv(settings)) as env:
        layout = env.layout
        for notice in notices(layout, env.env.observation_space, settings):
            logger.warning(notice)
        for question in about_observation(layout, env.env.observation_space, settings, settings):
            raise question
        check_sizes(settings, layout.network_spec(settings))
        env.cut_endless_episodes()
        group, recorder = EnvGroup([env]), StatisticsRecorder(layout)
        seen, actions, rewards, terminated, lengths = [], [], [], [], []
        outcome = group.reset([training_seed(settings.train.seed)])
        _require_room(outcome, settings.train.steps)
        for step in range(settings.train.steps):
            if not step or outcome.done[0]:
                outcome = group.reset([None]) if step else outcome
                recorder.record(outcome.observation, outcome.discounted)
                lengths.append(0)
            action = np.array(teacher.choose([env], group.masks))
            if group.are_illegal(action)[0] == 1:
                raise UserError(
                    f"{teacher.title} chose the illegal action {layout.actions.to_env(action[0])} "
                    f"at step {env.steps} of an episode. A teacher must keep to the mask."
                )
            action = layout.actions.as_drawn(action[0], group.masks[0])[None]
            seen.append(outcome.observation)
            outcome = group.step(action)
            recorder.record(outcome.observation, outcome.discounted)
            actions.append(action[0])
            rewards.append(outcome.rewards[0])
            terminated.append(outcome.terminated[0])
            lengths[-1] += 1
            on_step()
        if not needs_copies(settings):
            keep_as_spare(env.release(), settings)

    normalizer = Normalizer(layout, settings.env, statistics := recorder.drain())
    observation = {name: np.concatenate([step[name] for step in seen]) for name in seen[0]}
    columns = {
        "observation": normalizer.observation(observation),
        "actions": np.array(actions),
        "returns": _returns(
            normalizer.rewards(np.array(rewards)), terminated, lengths, settings.gamma
        ),
    }
    return Demonstrations(layout, statistics, columns, lengths)


def _require_room(outcome: Outcome, steps: int) -> None:
    size = 500 + sum(array.nbytes for array in outcome.observation.values())
    if steps * size > _MOST_BYTES:
        raise UserError(
            f"{steps:,} steps of this env would take over {_MOST_BYTES // 2**30} GB, which is the "
            f"limit. Lower --steps to {_MOST_BYTES // size:,} or less."
        )


def _returns(
    rewards: np.ndarray, terminated: list[bool], lengths: list[int], gamma: float
) -> np.ndarray:
    """Discounted. Where an episode is only cut short, the mean reward is taken to go on."""
    beyond = rewards.mean() / (1 - gamma) if gamma < 1 else 0.0
    lasts, returns, later = set(np.cumsum(lengths) - 1), np.zeros(len(rewards), np.float32), 0.0
    for step in reversed(range(len(rewards))):
        if step in lasts:
            later = 0.0 if terminated[step] else beyond
        returns[step] = later = rewards[step] + gamma * later
    return returns
