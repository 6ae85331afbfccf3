"""The algorithms and their configuration on RLlib's old API stack."""

import importlib
import inspect
import logging
import queue
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.appo import APPO
from ray.rllib.algorithms.impala import IMPALA
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.policy.sample_batch import DEFAULT_POLICY_ID, SampleBatch
from ray.rllib.utils import metrics as keys
from ray.rllib.utils.numpy import convert_to_numpy

from masked_rnn.project import Project
from masked_rnn.rllib.algorithm import OWN_STATE, MaskedAlgorithm, pick_losses
from masked_rnn.rllib.brief import brief_of
from masked_rnn.rllib.diagnostics import COLUMNS, UpdateLog
from masked_rnn.rllib.thread_guard import ThreadGuard
from masked_rnn.settings import Settings
from masked_rnn.spec import NetworkSpec
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.storage.checkpoint import Checkpoint
from masked_rnn.storage.files import Arrays

logger = logging.getLogger(__name__)


def configure(config: Any, settings: Settings, spec: NetworkSpec) -> None:
    train, project = settings.train, settings.project
    if project.custom.LOSSES:
        project.require_new_stack("LOSSES in custom.py")
    exploration = config.exploration_config or {"type": "StochasticSampling"}
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    config.exploration_config = exploration
    config.learners(num_learners=0)
    config.env_runners(create_local_env_runner=False)  # beside workers, its envs would only idle
    config.resources(num_gpus=train.gpus)
    brief_of(config).as_vector = True
    config.experimental(_disable_preprocessor_api=True)  # it could swap the keys of a Dict
    config.simple_optimizer = True  # the other one exists for several GPUs
    config.training(model={"max_seq_len": settings.model.max_seq_len})
    _for_framework(project, "model_v2").configure_model(config, project, spec)
    if train.algorithm != "ppo":
        # A longer queue only makes samples stale when the learner is the slower side.
        config.learner_queue_size = 1
    if train.algorithm != "ppo" and not train.workers:
        logger.warning(
            "%s has no remote runner, so sampling and learning take turns. Set train.workers to "
            "sample on a remote worker meanwhile.",
            train.algorithm.upper(),
        )


def fit_batches(config: Any, settings: Settings) -> None:
    """RLlib first tries the loss on a dummy batch of this size, cut into four sequences."""
    if settings.train.algorithm != "ppo":
        config.train_batch_size = max(4, config.train_batch_size // 4 * 4)
    elif config.train_batch_size < 32:
        config.train_batch_size += -config.train_batch_size % 4


def _for_framework(project: Project, module: str) -> ModuleType:
    return importlib.import_module(f"masked_rnn.rllib.{project.framework_name}.{module}")


def _folder_being_opened() -> Path | None:
    """`from_checkpoint` hands over only the pickled state, and has no hook that gets the folder."""
    openers = Algorithm.from_checkpoint.__code__, Algorithm.load_checkpoint.__code__
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code in openers:
            return Path(frame.f_locals["checkpoint_info"]["checkpoint_dir"])
    return None


class _OldStack(MaskedAlgorithm):
    def __getstate__(self) -> Any:
        """In TensorFlow, RLlib restores nothing to an optimiser that has made no update yet."""
        optimizer = {"optimizer": self._get_learner_state()[1]}
        return super().__getstate__() | {OWN_STATE: self._own_state() | optimizer}

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        if OWN_STATE in state:
            own, policy = state[OWN_STATE], self.get_policy()
            self._set_own_state(own)
            self._adam.set_optimizer_state(
                policy.model.network, policy._optimizers[0], own["optimizer"]
            )
        elif folder := _folder_being_opened():
            self._read_side_files(folder)

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        super().save_checkpoint(checkpoint_dir)
        self._add_policy(Path(checkpoint_dir))

    def restore_from_path(self, path: Any, *args: Any, **kwargs: Any) -> None:
        """RLlib's own finds nothing that it knows in a checkpoint of this stack, and says nothing."""
        self.load_checkpoint(str(path).removeprefix("file://"))

    @property
    def _adam(self) -> ModuleType:
        return _for_framework(self.project, "optimizer")

    @staticmethod
    def _env_caller(method: str, args: tuple[Any, ...]) -> Callable[[Any], list[Any]]:
        return lambda runner: runner.foreach_env(lambda env: getattr(env.unwrapped, method)(*args))

    def _losses(self, result: Mapping[str, Any]) -> dict[str, float]:
        learner = result["info"].get("learner", {}).get(DEFAULT_POLICY_ID, {})
        losses = pick_losses(learner.get("learner_stats", {}))
        if losses and "loss" not in losses:  # IMPALA on TensorFlow reports only the terms
            bonus = self.config.entropy_coeff * losses["entropy"]
            losses["loss"] = (
                losses["policy_loss"] + self.config.vf_loss_coeff * losses["value_loss"] - bonus
            )
        return losses

    def _diagnostics(self) -> dict[str, float]:
        return self.get_policy().update_log.drain()

    def _get_learner_state(self) -> tuple[Arrays, Arrays]:
        policy = self.get_policy()
        network = policy.model.network
        with policy._lock:  # APPO and IMPALA learn on another thread
            weights = self.project.framework.get_weights(network)
            return weights, self._adam.get_optimizer_state(network, policy._optimizers[0])

    def _set_learner_state(self, checkpoint: Checkpoint) -> None:
        policy = self.get_policy()
        self.project.framework.set_weights(policy.model.network, checkpoint.weights)
        if hasattr(policy, "update_target"):
            policy.update_target(1.0)
        self._adam.set_optimizer_state(
            policy.model.network, policy._optimizers[0], checkpoint.optimizer
        )
        # Schedules follow these counts.
        self._counters[keys.NUM_ENV_STEPS_SAMPLED] = checkpoint.steps
        self._counters[keys.NUM_AGENT_STEPS_SAMPLED] = checkpoint.steps
        self._counters[keys.NUM_AGENT_STEPS_TRAINED] = checkpoint.steps

    def _follow_schedules(self) -> None:
        self.env_runner.set_global_vars({"timestep": self.steps})

    def _share_normalizer(self, normalizer: Normalizer) -> None:
        super()._share_normalizer(normalizer)
        self.env_runner_group.foreach_env_runner(
            lambda runner: setattr(runner.get_policy(), "reward_scaler", normalizer)
        )

    @classmethod
    def get_default_policy_class(cls, config: Any) -> type:
        finish, project = cls._finish_trajectory, brief_of(config).settings.project
        keeping_norms = _for_framework(project, "model_v2").NormKeeping
        mean_slip = _for_framework(project, "anchor").mean_slip
        anchor = brief_of(config).anchor

        class Policy(keeping_norms, super().get_default_policy_class(config)):  # type: ignore[misc, valid-type]
            reward_scaler: Normalizer | None = None

            def __init__(self, *args: Any, **kwargs: Any) -> None:
                self.update_log = UpdateLog()
                super().__init__(*args, **kwargs)

            def loss(self, model: Any, dist_class: Any, train_batch: SampleBatch) -> Any:
                loss = super().loss(model, dist_class, train_batch)
                if anchor:
                    logps = self._log_probabilities(model, train_batch)
                    loss = loss + anchor * mean_slip(*logps, train_batch[SampleBatch.SEQ_LENS])
                return loss

            def _log_probabilities(self, model: Any, batch: SampleBatch) -> tuple[Any, Any]:
                """The sampler's and the latest. In the padding, the sampler's are uniform."""
                sampled, current = (
                    self.dist_class(logits, model).logp(batch[SampleBatch.ACTIONS])
                    for logits in (batch[SampleBatch.ACTION_DIST_INPUTS], model.logits)
                )
                return sampled, current

            def stats_fn(self, batch: SampleBatch) -> dict[str, Any]:
                """The only way out of a traced TensorFlow update."""
                sampled, current = self._log_probabilities(self.model, batch)
                columns = {name: batch[name] for name in COLUMNS[1:] if name in batch}
                columns |= {
                    "action_logp": sampled,
                    "logp": current,
                    "values": self.model.value_function(),
                }
                ours = columns, batch[SampleBatch.SEQ_LENS], self.gradient_norm
                return super().stats_fn(batch) | {"ours": ours}

            def learn_on_batch(self, batch: SampleBatch) -> dict[str, Any]:
                result = super().learn_on_batch(batch)
                columns, lengths, norm = convert_to_numpy(result["learner_stats"].pop("ours"))
                columns = {name: x.reshape(len(lengths), -1) for name, x in columns.items()}
                columns["real"] = np.arange(columns["logp"].shape[1]) < lengths[:, None]
                self.update_log.add_minibatch(columns, config)
                self.update_log.add(gradient_norm=float(norm))
                return result

            def postprocess_trajectory(self, batch: SampleBatch, *args: Any, **kwargs: Any) -> Any:
                """Rewards are scaled only here, so that episodes hold the env's own."""
                if self.reward_scaler:
                    scaled = self.reward_scaler.rewards(batch[SampleBatch.REWARDS])
                    batch[SampleBatch.REWARDS] = scaled.astype(np.float32)
                batch = super().postprocess_trajectory(batch, *args, **kwargs)
                return finish(batch, self.config["gamma"])

        return Policy

    @staticmethod
    def _finish_trajectory(batch: SampleBatch, gamma: float) -> SampleBatch:
        return batch

    def _set_learning_rate(self, rate: float) -> None:
        self._adam.set_learning_rate(self.get_policy()._optimizers[0], rate)

    def _sync_weights(self) -> None:
        self.env_runner_group.sync_weights()


class _VTrace(_OldStack):
    def setup(self, config: Any) -> None:
        super().setup(config)
        self._guard = self.env_runner.learn_on_batch = ThreadGuard(self.env_runner.learn_on_batch)

    def training_step(self) -> Any:
        results = super().training_step()
        self._guard.check()
        return results

    def _place_processed_samples_on_learner_thread_queue(self) -> None:
        """With no workers, sampler and learner share one model, so they must take turns.

        Left to race, they overwrite each other's value outputs, and the loss fails on a shape.
        """
        thread = self._learner_thread
        must_wait = self.data_to_place_on_learner and not self.config.num_env_runners
        passes = thread.minibatch_buffer.cur_initial_ttl if must_wait else 0
        super()._place_processed_samples_on_learner_thread_queue()
        while thread.outqueue.qsize() < passes and thread.is_alive():
            time.sleep(0.002)

    def cleanup(self) -> None:
        """RLlib would leave the thread running, and the process could not end cleanly."""
        thread = self._learner_thread
        thread.stopped = True
        self.env_runner.learn_on_batch = lambda batch: {}
        with suppress(queue.Full):
            thread.inqueue.put_nowait(SampleBatch().as_multi_agent())  # wakes it
        thread.join(timeout=60)
        super().cleanup()

    @staticmethod
    def _finish_trajectory(batch: SampleBatch, gamma: float) -> SampleBatch:
        """Fold the bootstrap into the last reward, and mark that step as terminal.

        Otherwise V-trace runs on into the padding wherever an episode is truncated or cut, and
        bootstraps from the value of an all-zero observation.
        """
        rewards = np.array(batch[SampleBatch.REWARDS])
        terminated = np.array(batch[SampleBatch.TERMINATEDS])
        rewards[-1] += gamma * batch[SampleBatch.VALUES_BOOTSTRAPPED][-1]
        terminated[-1] = True
        batch[SampleBatch.REWARDS], batch[SampleBatch.TERMINATEDS] = rewards, terminated
        return batch


class MaskedPPO(_OldStack, PPO):
    pass


class MaskedAPPO(_VTrace, APPO):
    pass


class MaskedIMPALA(_VTrace, IMPALA):
    pass


ALGORITHMS = {"ppo": MaskedPPO, "appo": MaskedAPPO, "impala": MaskedIMPALA}
