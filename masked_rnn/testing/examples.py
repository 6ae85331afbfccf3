"""A network's spec with observations from the configured env, and ways to vary them."""

import math
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.survey import play_randomly
from masked_rnn.games.survey import GamePlay
from masked_rnn.project import Project
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spec import LINKS, MASK, ArraySpec, NetworkSpec
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.steps.packing import Observation
from masked_rnn.steps.ragged import joined
from masked_rnn.storage.files import Arrays
from masked_rnn.survey import survey_env

BATCH, STEPS = 5, 12
_WINDOW = 4  # shorter than the sequences, so that it slides
_ALL = slice(None)

Outputs = tuple[np.ndarray, ...]  # logits, values, state
Run = Callable[..., Outputs]  # of observations, and of a state that is zeros if left out


class Example(NamedTuple):
    project: Project
    spec: NetworkSpec
    observations: Observation  # each is [BATCH, STEPS, ...]

    def runner(self, network: Any) -> Run:
        return from_zeros(self.project.framework.numpy_forward(network), network.state_size)

    def with_core(self, core: str) -> "Example":
        spec = replace(
            self.spec,
            core=core,
            core_options=self.spec.core_options if core == self.spec.core else {},
            attention_heads=math.gcd(self.spec.attention_heads, self.spec.core_size),
            attention_window=_WINDOW,
        )
        return self._replace(spec=spec)


def from_zeros(forward: Run, state_size: int) -> Run:
    def run(observations: Observation, state: np.ndarray | None = None) -> Outputs:
        if state is None:
            state = np.zeros((len(next(iter(observations.values()))), state_size), np.float32)
        return forward(observations, state)

    return run


def example_of(settings: Settings) -> Example:
    """From random play. In a game, it is for the first role."""
    survey = survey_env(settings)
    normalizer = Normalizer(survey.layout, settings.env, survey.statistics)
    steps = list(
        map(normalizer.observation, _packed_steps(settings, survey.layout)[: BATCH * STEPS])
    )
    rows = np.arange(BATCH * STEPS).reshape(BATCH, STEPS)
    observations = {name: joined([s[name] for s in steps])[rows] for name in steps[0]}
    return Example(settings.project, survey.layout.network_spec(settings), observations)


def _packed_steps(settings: Settings, layout: Layout) -> list[Observation]:
    if layout.players:
        with closing(GamePlay(settings, layout=layout)) as play:
            play.go_on()
            return play.roles()[0].turns * BATCH * STEPS  # in case they are few
    with closing(CanonicalEnv(settings)) as env:
        return [outcome.observation for outcome in play_randomly(env, BATCH * STEPS, seed=0)]


def scrambled(weights: Arrays, fixed: Container[str] = ()) -> Arrays:
    """New weights are small and partly zero, which would hide most mistakes."""
    rng, result = np.random.default_rng(0), dict(weights)
    for name, w in sorted(weights.items()):
        if name not in fixed and w.dtype.kind == "f" and w.size:
            spread = 0.5 / np.sqrt(np.prod(w.shape[1:]))
            result[name] = np.asarray(w + rng.normal(0, spread, w.shape), w.dtype)
    return result


def scrambled_network(project: Project, spec: NetworkSpec) -> Any:
    """What is not trained keeps its value."""
    network, framework = project.network(spec), project.framework
    buffers = dict(network.named_buffers()) if project.framework_name == "torch" else {}
    constants = [(v, v.numpy()) for v in getattr(network, "non_trainable_variables", ())]
    framework.set_weights(network, scrambled(framework.get_weights(network), buffers))
    for variable, value in constants:
        variable.assign(value)
    return network


def part(
    observations: Mapping[str, np.ndarray], rows: slice = _ALL, steps: slice = _ALL
) -> Observation:
    return {name: x[rows, steps].copy() for name, x in observations.items()}


def altered(
    observations: Observation, arrays: Iterable[ArraySpec], steps: slice = _ALL
) -> Observation:
    """With other values in `arrays`, at those steps."""
    rng, result = np.random.default_rng(3), part(observations)
    for array in arrays:
        x = result[array.name][:, steps]
        if array.name.endswith(LINKS):
            x[:] = x[..., ::-1].copy()
        elif array.kind in ("categories", "bits"):
            x[:] = (x + 1) % (np.reshape(array.sizes, array.shape) if array.sizes else 2)
        elif x.dtype.kind == "f":
            x += rng.uniform(0.1, 2, x.shape)
        else:
            x ^= rng.integers(1, 128, x.shape, x.dtype)
    return result


def padded(example: Example, real_steps: int) -> Observation:
    """With zeros after `real_steps`, as RLlib pads. On the new stack no encoder ever sees those."""
    result = part(example.observations)
    for name, x in result.items():
        if name == MASK or not example.project.is_new_stack:
            x[:, real_steps:] = 0
    return result


def assert_close(actual: Any, expected: Any) -> None:
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=False)
