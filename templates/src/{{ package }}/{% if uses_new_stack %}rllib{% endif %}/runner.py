"""An env runner that steps all its envs into arrays, with no episodes or connectors."""

from typing import Any

import numpy as np
import torch
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from .sequences import Rollout, to_sequences


class BatchedRunner(SingleAgentEnvRunner):
    """`sample_sequences` takes the very steps that `sample` would, which stays for evaluation."""

    def make_env(self) -> None:
        super().make_env()
        self._observations: np.ndarray | None = None

    @torch.inference_mode()
    def sample_sequences(self) -> dict[str, Any]:
        """One fragment from each env, as padded sequences with advantages."""
        if self._observations is None:
            self._start()
        wanted = self.config.get_rollout_fragment_length(self.worker_index) * self.num_envs
        max_seq_len = self.module.model_config["max_seq_len"]
        distribution = self.module.get_exploration_action_dist_cls()
        rollout = Rollout()
        into_sequence = np.zeros(self.num_envs, int)
        steps = 0
        while steps < wanted:
            # As in Gymnasium's vector envs, an env that is done spends the next tick on its reset.
            # That tick's value is of its last observation, which a truncation bootstraps from.
            live = ~self._done
            starts = live & (into_sequence == 0)
            if starts.any():
                rollout.first_states.append(self._state[starts])
            logits, values, self._state = self._forward()
            policy = distribution.from_logits(logits)
            actions = (policy if self.config.explore else policy.to_deterministic()).sample()
            observations = self._observations
            rewards, terminated = self._step_envs(actions.numpy())
            rollout.ticks.append(
                (observations, logits.numpy(), values, actions.numpy(), rewards, terminated, live, starts)
            )
            into_sequence = (into_sequence + 1) * live % max_seq_len
            steps += np.count_nonzero(live)
        rollout.last_values = self._forward()[1]

        self._increase_sampled_metrics(int(steps), self._log_episodes())
        return to_sequences(rollout, distribution, self.config.gamma, self.config.lambda_)

    def _start(self) -> None:
        self._observations, _ = self.env.reset(seed=self._seed)
        self._envs = [env.unwrapped for env in self.env.unwrapped.envs]
        self._state = np.zeros((self.num_envs, self.module.network.state_size), np.float32)
        self._done = np.zeros(self.num_envs, bool)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        self._finished: list[tuple[int, float]] = []

    def _forward(self) -> tuple[torch.Tensor, np.ndarray, np.ndarray]:
        observations = torch.from_numpy(self._observations).to(self._device)
        state = torch.from_numpy(self._state).to(self._device)
        logits, values, state = self.module.network(observations[:, None], state)
        return logits[:, 0].cpu(), values[:, 0].cpu().numpy(), state.cpu().numpy()

    def _step_envs(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        results = [
            (env.reset()[0], 0.0, False, False, None) if done else env.step(action)
            for env, done, action in zip(self._envs, self._done.tolist(), actions, strict=True)
        ]
        observations, rewards, terminated, truncated = map(np.array, list(zip(*results, strict=True))[:4])
        self._returns += rewards
        self._lengths += 1
        for index in np.flatnonzero(self._done):
            self._finished.append((int(self._lengths[index]) - 1, float(self._returns[index])))
            self._state[index] = self._returns[index] = self._lengths[index] = 0
        self._observations, self._done = observations, terminated | truncated
        return rewards, terminated

    def _log_episodes(self) -> int:
        finished, self._finished = self._finished, []
        # RLlib keeps only a window of the latest.
        for length, total in finished[-self.config.metrics_num_episodes_for_smoothing :]:
            self._log_episode_metrics(length, total, 0.0)
        return len(finished)
