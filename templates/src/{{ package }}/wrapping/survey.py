"""Play the env at random, to learn its layout and scales and to meet its faults early."""

import logging
import random
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ..settings import Settings
from .canonical import CanonicalEnv
from .group import EnvGroup, Outcome
from .layout import Layout
from .packing import Observation
from .statistics import Statistics, StatisticsRecorder

_STEPS = 256

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Survey:
    layout: Layout
    statistics: Statistics
    example: Observation  # one packed step, each array in a dtype that holds all that was seen


def survey_env(settings: Settings) -> Survey:
    seed_globals(settings.train.seed)
    with closing(CanonicalEnv(settings)) as env:
        for notice in env.layout.notices(env.env.observation_space, settings):
            logger.warning(notice)
        return survey_of(env.layout, play_randomly(env, _STEPS, settings.train.seed))


def survey_of(layout: Layout, outcomes: Iterable[Outcome]) -> Survey:
    recorder = StatisticsRecorder(layout)
    example: Observation = {}
    for outcome in outcomes:
        recorder.record(outcome)
        for name, array in outcome.observation.items():
            if name not in example or not np.can_cast(array.dtype, example[name].dtype):
                example[name] = array
    return Survey(layout, recorder.drain(), example)


def play_randomly(env: CanonicalEnv, steps: int, seed: int) -> Iterator[Outcome]:
    """Yields each reset as well."""
    rng, group = np.random.default_rng(seed), EnvGroup([env])
    yield group.reset([seed])
    for _ in range(steps):
        action = env.layout.actions.random(group.masks[0], rng)
        yield (outcome := group.step(np.array([action])))
        if outcome.done[0]:
            yield group.reset([None])


def seed_globals(seed: int) -> None:
    """For envs that draw from the global generators, often in their constructor."""
    random.seed(seed)
    np.random.seed(seed)
