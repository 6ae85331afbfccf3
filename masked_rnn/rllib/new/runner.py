"""An env runner that steps all its envs into arrays, with no episodes or connectors."""

from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core import DEFAULT_MODULE_ID
from torch import Tensor

from masked_rnn.envs.seeds import training_seed
from masked_rnn.envs.vector import Vector
from masked_rnn.errors import UserError
from masked_rnn.rllib.brief import brief_of
from masked_rnn.rllib.env_batch import EnvBatch
from masked_rnn.torch.transfer import to_device, to_host

from .episode_runner import EpisodeRunner
from .module import MaskedModule
from .sequences import Rollout, Tick
from .tries import require_same_starts


class BatchedRunner(EpisodeRunner):
    """`sample_sequences` takes the very steps that `sample` would, which stays for evaluation."""

    def make_env(self) -> None:
        config: Any = self.config
        self._is_vector = bool(brief_of(config).rows) and not config.in_evaluation
        self._tries = brief_of(config).settings.train.tries
        if self._is_vector:  # RLlib is to make it once
            self.config: Any = config.copy(copy_frozen=False).env_runners(num_envs_per_env_runner=1)
        try:
            super().make_env()
        finally:
            self.config = config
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
        sequences = rollout.sequences(self.config.gamma, self.config.lambda_, self._tries)
        if self.worker_index:  # the main process may have no GPU
            sequences = tree.map_structure(Tensor.cpu, sequences)
        return {DEFAULT_MODULE_ID: sequences}

    def _start(self) -> EnvBatch:
        envs = [env.unwrapped for env in self.env.unwrapped.envs]
        for env in envs:
            if env.fault is not None:
                raise env.fault
        copies = [env.inner for env in envs]
        rows = Vector(*copies) if self._is_vector else copies
        self._batch = batch = EnvBatch(rows, envs[0].ledger, goes_on=self._tries == 1)
        self._state = torch.zeros(batch.size, self.module.network.state_size)
        first = self._seed  # as RLlib's vector env would seed them
        seeds = [envs[0].own_seed(None if first is None else first + i) for i in range(batch.size)]
        if self._tries == 1:
            batch.reset(seeds)
        else:
            self._instances = np.random.default_rng(seeds[0])
            for env in copies:
                env.cut_endless_episodes()
            self._begin_round(batch)
        return batch

    def _begin_round(self, envs: EnvBatch) -> None:
        """Each group of tries gets a new instance."""
        seeds = self._instances.integers(2**62, size=envs.size // self._tries).repeat(self._tries)
        envs.reset([training_seed(seed) for seed in seeds.tolist()])
        require_same_starts(envs.observation, self._tries)

    def _roll_out(self, envs: EnvBatch, module: MaskedModule, device: torch.device) -> Rollout:
        """All that the network reads or gives stays on its device, but for each tick's actions."""
        wanted = (
            self.config.get_rollout_fragment_length(self.worker_index)
            * self.config.num_envs_per_env_runner
        )
        max_seq_len = module.model_config["max_seq_len"]
        scaler = self.reward_scaler()
        rollout = Rollout(wanted, max_seq_len, self.config.use_kl_loss)
        self._state = self._state.to(device)
        into_sequence = np.zeros(envs.size, int)
        steps = episodes = 0
        may_stop = True  # tries play in rounds of whole episodes
        while True:
            observation = {name: to_device(x, device) for name, x in envs.observation.items()}
            if steps >= wanted and may_stop:
                break
            # At the tick of a reset the network sees the last observation of the episode before.
            # That is no step, but its value is what a truncation bootstraps from.
            live = ~envs.done
            starts = live & (into_sequence == 0)
            if (rows := starts.nonzero()[0]).size:
                rollout.first_states.add(self._state.index_select(0, to_device(rows, device)))
            decision = module.decide(observation, self._state, self.config.explore)
            self._state = decision.state
            self._forget(envs.done, device)
            rewards, terminated = envs.step(*to_host([decision.actions]))
            rewards = scaler.rewards(rewards) if scaler else rewards
            into_sequence = (into_sequence + 1) * live % max_seq_len
            rollout.add(observation, decision, Tick(rewards, terminated, live, starts))
            if (renewed := envs.renewed) is not None:  # a vector env has reset them in this tick
                rollout.end(renewed, self._last_values(envs, renewed & ~terminated, module, device))
                self._forget(renewed, device)
                into_sequence[renewed] = 0
                episodes += int(np.count_nonzero(renewed))
            steps += int(np.count_nonzero(live))
            episodes += int(np.count_nonzero(envs.done & live))
            may_stop = self._tries == 1 or not live.any()
            if self._tries > 1 and may_stop:
                self._begin_round(envs)
        self._increase_sampled_metrics(steps, episodes)
        rollout.values.add(module.decide(observation, self._state, False).values)
        return rollout

    def _forget(self, flags: np.ndarray, device: torch.device) -> None:
        if (rows := flags.nonzero()[0]).size:
            self._state = self._state.index_fill(0, to_device(rows, device), 0)

    def _last_values(
        self, envs: EnvBatch, truncated: np.ndarray, module: MaskedModule, device: torch.device
    ) -> np.ndarray:
        """What a truncation bootstraps from, and 0 for the other rows."""
        values = np.zeros(envs.size)
        if envs.last:
            last = {name: to_device(x, device) for name, x in envs.last.items()}
            state = self._state[to_device(truncated.nonzero()[0], device)]
            (values[truncated],) = to_host([module.decide(last, state, False).values])
        return values
