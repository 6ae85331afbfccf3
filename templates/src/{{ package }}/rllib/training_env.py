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

        self._normalizer = Normalizer(self._layout, self._settings.env, survey.statistics)
        self._recorder = StatisticsRecorder(self._settings.train.gamma)
        self._supervised = self._training = False
        self._tally, self._return = Tally(), 0.0
        self._fault: UserError | None = None
        try:
            self._env = CanonicalEnv(self._settings)
            if self._env.layout != self._layout:
                raise UserError(
                    "Two copies of the env have different spaces. Their keys, shapes and actions "
                    "must agree: fix the env's size with env.kwargs, or pad to the largest."
                )
        except UserError as fault:
            self._fault = fault

    def supervise(self, statistics: Statistics, training: bool) -> None:
        """Normalise with `statistics` from now on. Rewards are scaled only for `training`."""
        self._normalizer = Normalizer(self._layout, self._settings.env, statistics)
        self._supervised, self._training = True, training

    def collect(self) -> Tally:
        tally, self._tally = self._tally, Tally()
        tally.statistics, tally.fault = self._recorder.drain(), self._fault
        if self._fault is None:
            tally.illegal_actions, self._env.illegal_actions = self._env.illegal_actions, 0
        return tally

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        if seed is not None and self._worker:
            # RLlib's seeds overlap: worker 1's second env would get worker 2's first.
            seed = int(np.random.SeedSequence([seed, self._worker]).generate_state(1)[0] >> 1)
        self._return = 0.0
        if self._fault is None:
            try:
                return self._observe(self._env.reset(seed), None), {}
            except UserError as fault:
                self._fault = fault
        return self._idle(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        if self._fault is None:
            try:
                return self._step(action)
            except UserError as fault:
                self._fault = fault
        return self._idle(), 0.0, True, False, {}

    def close(self) -> None:
        if hasattr(self, "_env"):
            self._env.close()

    def _step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        vector, reward, terminated, truncated = self._env.step(action)
        observation = self._observe(vector, reward)
        if self._training:
            self._tally.steps += 1
            self._return += reward
            if terminated or truncated:
                self._tally.episodes.append((self._return, self._env.steps))
            reward = self._normalizer.reward(reward)
        return observation, reward, terminated, truncated, {}

    def _observe(self, vector: np.ndarray, reward: float | None) -> np.ndarray:
        if self._training:
            self._recorder.record(vector, reward)
        return self._normalizer.observation(vector)

    def _idle(self) -> np.ndarray:
        if self._fault is not None and not self._supervised:
            raise self._fault
        return self._idle_observation
