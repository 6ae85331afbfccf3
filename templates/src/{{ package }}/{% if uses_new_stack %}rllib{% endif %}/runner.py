"""An env runner that steps all its envs into arrays, with no episodes or connectors."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID

from ..errors import UserError
from .env_batch import EnvBatch
from .episode_runner import EpisodeRunner
from .sequences import Rollout, Tick, to_sequences


class BatchedRunner(EpisodeRunner):
    """`sample_sequences` takes the very steps that `sample` would, which stays for evaluation."""

    def make_env(self) -> None:
        super().make_env()
        self._batch: EnvBatch | None = None

    def sample_sequences(self) -> dict[str, Any] | UserError:
        """One fragment from each env, as sequences with advantages, by module.

        A fault is returned: if it were raised, RLlib would restart the worker and go on.
        """
        try:
            with torch.inference_mode():
                rollout = self._roll_out(self._batch or self._start())
        except UserError as fault:
            return fault
        distribution = self.module.get_exploration_action_dist_cls()
        sequences = to_sequences(rollout, distribution, self.config.gamma, self.config.lambda_)
        return {DEFAULT_MODULE_ID: sequences}

    def _start(self) -> EnvBatch:
        envs = [env.unwrapped for env in self.env.unwrapped.envs]
        for env in envs:
            if env.fault is not None:
                raise env.fault
        self._state = np.zeros((self.num_envs, self.module.network.state_size), np.float32)
        self._batch = EnvBatch([env.inner for env in envs], envs[0].ledger)
        first = self._seed  # as the vector env would seed them
        self._batch.reset(
            [env.own_seed(None if first is None else first + i) for i, env in enumerate(envs)]
        )
        return self._batch

    def _roll_out(self, envs: EnvBatch) -> Rollout:
        wanted = self.config.get_rollout_fragment_length(self.worker_index) * self.num_envs
        max_seq_len = self.module.model_config["max_seq_len"]
        scaler = self.reward_scaler()
        ticks, first_states = [], []
        into_sequence = np.zeros(self.num_envs, int)
        steps = episodes = 0
        while steps < wanted:
            # At the tick of a reset the network sees the last observation of the episode before.
            # That is no step, but its value is what a truncation bootstraps from.
            observation, live = envs.observation, ~envs.done
            starts = live & (into_sequence == 0)
            first_states.append(self._state[starts])
            logits, values, self._state, actions = self.module.step_arrays(
                observation, self._state, self._device, self.config.explore
            )
            self._state[envs.done] = 0
            rewards, terminated = envs.step(actions)
            rewards = scaler.rewards(rewards) if scaler else rewards
            ticks.append(
                Tick(observation, logits, values, actions, rewards, terminated, live, starts)
            )
            into_sequence = (into_sequence + 1) * live % max_seq_len
            steps += int(np.count_nonzero(live))
            episodes += int(np.count_nonzero(envs.done))
        self._increase_sampled_metrics(steps, episodes)
        last_values = self.module.step_arrays(envs.observation, self._state, self._device, False)[1]
        return Rollout(ticks, np.concatenate(first_states), last_values)
