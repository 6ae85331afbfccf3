"""The env as RLlib's own runners see it: an `EnvBatch` of one."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from ..errors import ObservationError, UserError
from ..network.scaling import as_vector
from ..settings import Settings
from ..wrapping.canonical import CanonicalEnv
from ..wrapping.normalizing import Normalizer
from ..wrapping.packing import Observation
from ..wrapping.statistics import StatisticsRecorder
from ..wrapping.survey import Survey
from .env_batch import EnvBatch, Ledger, Tally


class TrainingEnv(gym.Env):
    """Once an algorithm of this package supervises it, a fault goes into the tally, and it idles.

    If it raised, RLlib would bury the message, and restart a remote worker again and again.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._settings: Settings = config["settings"]
        survey: Survey = config["survey"]
        layout = survey.layout
        self._worker = getattr(config, "worker_index", 0) or 0
        normalizer = Normalizer(layout, self._settings.env, survey.statistics)
        self.ledger = Ledger(normalizer, StatisticsRecorder(layout))

        self._vector_of = config.get("as_vector") and layout.network_spec(self._settings).arrays
        self._example = normalizer.observation(survey.example)
        self._idle_observation = self._for_rllib(self._example)
        self.observation_space = _space_of(self._idle_observation)
        self.action_space = layout.actions.network_space

        self._supervised = False
        self.fault: UserError | None = None
        try:
            self.inner = CanonicalEnv(self._settings)
            if self.inner.layout.spaces != layout.spaces:
                raise UserError(
                    "Two copies of the env have different spaces. Their keys, shapes and actions "
                    "must agree: fix the env's size with env.kwargs, or pad to the largest."
                )
            self._batch = EnvBatch([self.inner], self.ledger)
        except UserError as fault:
            self.fault = fault

    def supervise(self, normalizer: Normalizer, training: bool) -> None:
        """Use `normalizer` from now on. Rewards are scaled only for `training`."""
        self.ledger.normalizer, self.ledger.training = normalizer, training
        self._supervised = True

    def collect(self) -> Tally:
        tally, self.ledger.tally = self.ledger.tally, Tally()
        tally.statistics, tally.fault = self.ledger.recorder.drain(), self.fault
        return tally

    def own_seed(self, seed: int | None) -> int | None:
        """RLlib's seeds overlap: a second env would get the first of the next worker or seed."""
        stream = (self._worker, self._settings.train.seed)
        if seed is None or not any(stream):
            return seed
        return int(np.random.SeedSequence([seed, *stream]).generate_state(1)[0] >> 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        if self.fault is None:
            try:
                self._batch.reset([self.own_seed(seed)])
                return self._for_rllib(self._batch.observation), {}
            except UserError as fault:
                self.fault = fault
        return self._idle(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if self.fault is None:
            try:
                rewards, _ = self._batch.step(np.array([action]))
                observation, env = self._for_rllib(self._batch.observation), self.inner
                return observation, float(rewards[0]), env.terminated, env.truncated, {}
            except UserError as fault:
                self.fault = fault
        return self._idle(), 0.0, True, False, {}

    def close(self) -> None:
        if hasattr(self, "inner"):
            self.inner.close()

    def _for_rllib(self, observation: Observation) -> Any:
        if self._vector_of:
            return as_vector(observation, self._vector_of)[0]
        for name, example in self._example.items():
            if observation[name].itemsize > example.itemsize:  # RLlib's buffer has the smaller type
                raise ObservationError(
                    f"{self.inner.layout.named_leaves[name].name} is outside its space: it holds "
                    f"a value that is no {example.dtype}. Declare it as float32."
                )
        return {name: array[0, ...] for name, array in observation.items()}

    def _idle(self) -> Any:
        if self.fault is not None and not self._supervised:
            raise self.fault
        return self._idle_observation


def _space_of(example: Any) -> gym.Space:
    if isinstance(example, dict):
        return gym.spaces.Dict({name: _space_of(array) for name, array in example.items()})
    limits: Any = np.finfo(example.dtype) if example.dtype.kind == "f" else np.iinfo(example.dtype)
    return gym.spaces.Box(limits.min, limits.max, example.shape, example.dtype)
