"""Play the env at random, to learn its layout and scales and to meet its faults early."""

import logging
import random
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ..settings import Settings
from .canonical import CanonicalEnv
from .layout import Layout
from .normalizing import Statistics, StatisticsRecorder

_STEPS = 256

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Survey:
    layout: Layout
    statistics: Statistics


def survey_env(settings: Settings) -> Survey:
    seed_globals(settings.train.seed)
    recorder = StatisticsRecorder(settings.train.gamma)
    with closing(CanonicalEnv(settings)) as env:
        for notice in env.layout.left_out(env.env.observation_space, settings.env):
            logger.warning(notice)
        for vector, reward, _ in play_randomly(env, _STEPS, settings.train.seed):
            recorder.record(vector, reward)
    return Survey(env.layout, recorder.drain())


def play_randomly(
    env: CanonicalEnv, steps: int, seed: int
) -> Iterator[tuple[np.ndarray, float | None, bool]]:
    """Yields each vector, its reward (None after a reset), and whether the episode is over."""
    rng = np.random.default_rng(seed)
    yield env.reset(seed), None, False
    for _ in range(steps):
        vector, reward, terminated, truncated = env.step(env.layout.actions.random(env.mask, rng))
        yield vector, reward, terminated or truncated
        if terminated or truncated:
            yield env.reset(), None, False


def seed_globals(seed: int) -> None:
    """For envs that draw from the global generators, often in their constructor."""
    random.seed(seed)
    np.random.seed(seed)
