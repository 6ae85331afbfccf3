"""RLlib's own runner, whose episodes hold the env's own `info` and rewards."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from masked_rnn.envs.seeds import training_seed
from masked_rnn.rllib.brief import brief_of
from masked_rnn.steps.normalizing import Normalizer


class EpisodeRunner(SingleAgentEnvRunner):
    def make_env(self) -> None:
        """A callback may call this again. The new envs then go on where the old ones were."""
        ledgers = self.env and self.env.unwrapped.call("call_own", "ledger")
        super().make_env()
        if ledgers:
            self.env.unwrapped.call("call_own", "inherit", ledgers)
            self._seed: int | None = None if self._seed is None else training_seed(self._seed, 1)
        if brief_of(self.config).share_info:
            self.env: Any = _OwnInfos(self.env)

    def sample(self, **options: Any) -> Any:
        """The learner gets copies with scaled rewards. Callbacks and metrics keep the originals."""
        episodes = super().sample(**options)
        scaler = self.reward_scaler()
        return [_scaled(episode, scaler) for episode in episodes] if scaler else episodes

    def reward_scaler(self) -> Normalizer | None:
        return self.env.unwrapped.call("call_own", "reward_scaler")[0]


def _scaled(episode: Any, scaler: Normalizer) -> Any:
    episode = copy.copy(episode)
    episode.rewards = rewards = copy.copy(episode.rewards)
    scaled = scaler.rewards(np.asarray(rewards.data, np.float64))
    rewards.data = scaled if rewards.finalized else scaled.tolist()
    return episode


class _OwnInfos(gym.vector.VectorWrapper):
    """Gymnasium would merge them into arrays of the first one's type and shape, which loses values."""

    def reset(self, **options: Any) -> Any:
        return self.env.reset(**options)[0], self._infos()

    def step(self, actions: Any) -> Any:
        return *self.env.step(actions)[:4], self._infos()

    def _infos(self) -> list[dict]:
        envs: Any = self.unwrapped
        return list(envs.call("call_own", "_info"))
