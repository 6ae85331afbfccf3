"""The env as RLlib sees it: normalised, and keeping a tally for the algorithm to collect."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from ..errors import UserError
from ..settings import Settings
from ..wrapping.canonical import CanonicalEnv
from ..wrapping.normalizing import Normalizer, Statistics, StatisticsRecorder
from ..wrapping.survey import Survey


@dataclass
class Tally:
    """What one env has seen since it was last asked."""

    steps: int = 0
    illegal_actions: int = 0
    episodes: list[tuple[float, int]] = field(default_factory=list)  # unscaled return, length
    statistics: Statistics = field(default_factory=Statistics)
    fault: UserError | None = None


class TrainingEnv(gym.Env):
    """Once an algorithm of this package supervises it, a fault goes into the tally, and it idles.

    If it raised, RLlib would bury the message, and restart a remote worker again and again.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._settings: Settings = config["settings"]
        survey: Survey = config["survey"]
        self._layout = survey.layout
        self._worker = getattr(config, "worker_index", 0) or 0
        spec = self._layout.network_spec(self._settings)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (spec.observation_size,))
        self.action_space = self._layout.actions.network_space
        self._idle_observation = np.zeros(spec.observation_size, np.float32)
        self._idle_observation[spec.observation_size - sum(spec.choices) :] = 1.0

        self.normalizer = Normalizer(self._layout, self._settings.env, survey.statistics)
        self.recorder = StatisticsRecorder(self._settings.train.gamma)
        self._supervised = self.training = False
        self.tally, self._return = Tally(), 0.0
        self.fault: UserError | None = None
        try:
            self.inner = CanonicalEnv(self._settings)
            if self.inner.layout != self._layout:
                raise UserError(
                    "Two copies of the env have different spaces. Their keys, shapes and actions "
                    "must agree: fix the env's size with env.kwargs, or pad to the largest."
                )
        except UserError as fault:
            self.fault = fault

    def supervise(self, normalizer: Normalizer, training: bool) -> None:
        """Use `normalizer` from now on. Rewards are scaled only for `training`."""
        self.normalizer = normalizer
        self._supervised, self.training = True, training

    def collect(self) -> Tally:
        tally, self.tally = self.tally, Tally()
        tally.statistics, tally.fault = self.recorder.drain(), self.fault
        if self.fault is None:
            tally.illegal_actions += self.inner.illegal_actions
            self.inner.illegal_actions = 0
        return tally

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        stream = (self._worker, self._settings.train.seed)
        if seed is not None and any(stream):
            # RLlib's seeds overlap: a second env would get the first of the next worker or seed.
            seed = int(np.random.SeedSequence([seed, *stream]).generate_state(1)[0] >> 1)
        self._return = 0.0
        if self.fault is None:
            try:
                return self._observe(self.inner.reset(seed), None), {}
            except UserError as fault:
                self.fault = fault
        return self.idle(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        if self.fault is None:
            try:
                return self._step(action)
            except UserError as fault:
                self.fault = fault
        return self.idle(), 0.0, True, False, {}

    def close(self) -> None:
        if hasattr(self, "inner"):
            self.inner.close()

    def _step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        vector, reward, terminated, truncated = self.inner.step(action)
        observation = self._observe(vector, reward)
        if self.training:
            self.tally.steps += 1
            self._return += reward
            if terminated or truncated:
                self.tally.episodes.append((self._return, self.inner.steps))
            reward = float(self.normalizer.reward(reward))
        return observation, reward, terminated, truncated, {}

    def _observe(self, vector: np.ndarray, reward: float | None) -> np.ndarray:
        if self.training:
            self.recorder.record(vector, reward)
        return self.normalizer.observation(vector)

    def idle(self) -> np.ndarray:
        if self.fault is not None and not self._supervised:
            raise self.fault
        return self._idle_observation
