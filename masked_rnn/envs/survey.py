"""Play the env at random, to learn its layout and scales and to meet its faults early."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from masked_rnn.errors import EnvError, UserError
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.packing import Observation
from masked_rnn.steps.statistics import Statistics, StatisticsRecorder

from .canonical import CanonicalEnv
from .context import Place
from .copies import copy_failed
from .group import EnvGroup, Outcome
from .seeds import keeping_globals, training_seed


@dataclass(frozen=True)
class Survey:
    layout: Layout
    statistics: Statistics
    example: Observation  # one packed step, each array in a dtype that holds all that was seen
    seats: int = 1  # the most that were taken at once
    turns: float = 1.0  # in a game, a seat's mean number of decisions


def needs_copies(settings: Settings) -> bool:
    """Whether training has several in one process."""
    return settings.rllib.get("num_envs_per_env_runner", settings.train.envs_per_worker) != 1


def try_another_copy(env: CanonicalEnv) -> None:
    settings = env.settings
    try:
        other = CanonicalEnv(settings, lambda fault: None, Place(vector_index=1), like=env.layout)
        with closing(other):
            env.layout.require_alike(other.layout)
            other.restart(training_seed(settings.train.seed, 1))
    except EnvError as fault:
        raise copy_failed(fault, settings) from fault
    if settings.eval.every_steps and settings.eval.kwargs:
        try:
            held_out = settings.with_kwargs(settings.eval.kwargs)
            with keeping_globals(), closing(CanonicalEnv(held_out, like=env.layout)) as other:
                env.layout.fitted_to(other.layout)
                list(play_randomly(other, 1, settings.train.seed))
        except UserError as fault:
            raise UserError(f"With eval.kwargs: {fault}") from fault


def survey_of(layout: Layout, outcomes: Iterable[Outcome]) -> Survey:
    recorder = StatisticsRecorder(layout)
    example: Observation = {}
    for outcome in outcomes:
        recorder.record(outcome.observation, outcome.discounted)
        for name, array in outcome.observation.items():
            if name not in example or not np.can_cast(array.dtype, example[name].dtype):
                example[name] = array
    return Survey(layout, recorder.drain(), example)


def play_randomly(env: CanonicalEnv, steps: int, seed: int) -> Iterator[Outcome]:
    """Yields each reset as well."""
    rng, group = np.random.default_rng(seed), EnvGroup([env])
    yield group.reset([training_seed(seed)])
    for _ in range(steps):
        action = env.layout.actions.random(group.masks[0], rng)
        yield (outcome := group.step(np.array([action])))
        if outcome.done[0]:
            yield group.reset([None])
