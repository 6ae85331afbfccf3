"""An env runner that steps all its envs into arrays, with no episodes or connectors."""

from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core import DEFAULT_MODULE_ID
from torch import Tensor

from masked_rnn.errors import UserError
from masked_rnn.rllib.env_batch import EnvBatch
from masked_rnn.torch.transfer import to_device, to_host

from .episode_runner import EpisodeRunner
from .module import MaskedModule
from .sequences import Rollout, Tick


class BatchedRunner(EpisodeRunner):
    """`sample_sequences` takes the very steps that `sample` would, which stays for evaluation."""

    def make_env(self) -> None:
        super().make_env()
        self._batch: EnvBatch | None = None

    def sample_sequences(self, device: torch.device | None = None) -> dict[str, Any] | UserError:
        """One fragment from each env, as sequences with advantages, by module.

        A fault is returned: if it were raised, RLlib would restart the worker and go on.
        """
        device = device or self._device
        module = self.module.itself_or_copy_on(device)
        try:
            with torch.inference_mode():
                rollout = self._roll_out(self._batch or self._start(), module, device)
        except UserError as fault:
            return fault
        sequences = rollout.sequences(self.config.gamma, self.config.lambda_)
        if self.worker_index:  # the main process may have no GPU
            sequences = tree.map_structure(Tensor.cpu, sequences)
        return {DEFAULT_MODULE_ID: sequences}

    def _start(self) -> EnvBatch:
        envs = [env.unwrapped for env in self.env.unwrapped.envs]
        for env in envs:
            if env.fault is not None:
                raise env.fault
        self._state = torch.zeros(self.num_envs, self.module.network.state_size)
        self._batch = EnvBatch([env.inner for env in envs], envs[0].ledger)
        first = self._seed  # as the vector env would seed them
        self._batch.reset(
            [env.own_seed(None if first is None else first + i) for i, env in enumerate(envs)]
        )
        return self._batch

    def _roll_out(self, envs: EnvBatch, module: MaskedModule, device: torch.device) -> Rollout:
        """All that the network reads or gives stays on its device, but for each tick's actions."""
        wanted = self.config.get_rollout_fragment_length(self.worker_index) * self.num_envs
        max_seq_len = module.model_config["max_seq_len"]
        scaler = self.reward_scaler()
        rollout = Rollout(self.num_envs, wanted, max_seq_len, self.config.use_kl_loss)
        self._state = self._state.to(device)
        into_sequence = np.zeros(self.num_envs, int)
        steps = episodes = 0
        while True:
            observation = {name: to_device(x, device) for name, x in envs.observation.items()}
            if steps >= wanted:
                break
            # At the tick of a reset the network sees the last observation of the episode before.
            # That is no step, but its value is what a truncation bootstraps from.
            live = ~envs.done
            starts = live & (into_sequence == 0)
            if starts.any():
                rollout.first_states.add(self._state[to_device(starts.nonzero()[0], device)])
            decision = module.decide(observation, self._state, self.config.explore)
            self._state = decision.state.masked_fill(to_device(envs.done[:, None], device), 0)
            rewards, terminated = envs.step(*to_host([decision.actions]))
            rewards = scaler.rewards(rewards) if scaler else rewards
            rollout.add(observation, decision, Tick(rewards, terminated, live, starts))
            into_sequence = (into_sequence + 1) * live % max_seq_len
            steps += int(np.count_nonzero(live))
            episodes += int(np.count_nonzero(envs.done))
        self._increase_sampled_metrics(steps, episodes)
        rollout.values.add(module.decide(observation, self._state, False).values)
        return rollout
