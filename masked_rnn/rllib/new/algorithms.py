"""The algorithms and their configuration on RLlib's new API stack."""

import logging
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ray.rllib.algorithms.appo import APPO
from ray.rllib.algorithms.impala import IMPALA
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils import metrics as keys
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from masked_rnn.rllib.algorithm import OWN_STATE, MaskedAlgorithm, pick_losses
from masked_rnn.rllib.torch.optimizer import (
    get_optimizer_state,
    set_learning_rate,
    set_optimizer_state,
)
from masked_rnn.settings import Settings
from masked_rnn.spaces.roles import join_roles, of_role
from masked_rnn.spec import NetworkSpec
from masked_rnn.storage.checkpoint import Checkpoint
from masked_rnn.storage.files import Arrays
from masked_rnn.torch.weights import get_weights, set_weights

from .batched import batched_training_step, needs_stock_runner
from .episode_runner import EpisodeRunner
from .learners import LEARNERS
from .module import MaskedModule
from .runner import BatchedRunner

logger = logging.getLogger(__name__)


def module_spec(settings: Settings, spec: NetworkSpec) -> RLModuleSpec:
    options = {"project": settings.project, "spec": spec, "max_seq_len": settings.model.max_seq_len}
    if settings.train.precision == "bf16":  # not in a CPU sampler beside a GPU: there it is slow
        has_gpu = settings.rllib.get("num_gpus_per_learner", settings.train.gpus)
        options["bf16_on"] = "cuda" if has_gpu else "cpu"
    return RLModuleSpec(MaskedModule, model_config=options)


def configure(config: Any, settings: Settings, spec: NetworkSpec) -> None:
    train = settings.train
    config.rl_module(rl_module_spec=module_spec(settings, spec))
    learners = train.gpus if train.gpus > 1 else 0  # with none, the main process learns
    config.learners(num_learners=learners, num_gpus_per_learner=min(train.gpus, 1))
    config.framework(torch_ddp_kwargs={"find_unused_parameters": True})  # custom.py may have some
    config.learners(learner_class=LEARNERS[train.algorithm])
    config.resources(num_gpus=0)
    is_batched = train.algorithm == "ppo" and train.runner == "batched"
    config.env_runners(env_runner_cls=BatchedRunner if is_batched else EpisodeRunner)
    if train.algorithm == "appo":
        # A queue trains on each sample, in order; RLlib's ring buffer drops and repeats them.
        config.training(use_circular_buffer=False, simple_queue_size=2)
        # With the buffer gone, these only set how often the target network is renewed.
        config.circular_buffer_num_batches = config.circular_buffer_iterations_per_batch = 1


def fit_batches(config: Any, settings: Settings) -> None:
    if config.num_learners and config.minibatch_size and settings.train.algorithm == "ppo":
        # RLlib counts it per learner.
        config.training(minibatch_size=math.ceil(config.minibatch_size / config.num_learners))


class NewStack(MaskedAlgorithm):
    def setup(self, config: Any) -> None:
        is_ours = issubclass(self.config.env_runner_cls or object, EpisodeRunner)
        if not (is_ours or self.config.is_multi_agent):
            logger.warning(
                "Rewards are not scaled: env_runner_cls is no subclass of EpisodeRunner."
            )
        super().setup(config)
        if self.config.num_learners:
            logger.warning(
                "The learners meet through torch.distributed, which listens on every network "
                "interface and asks for no token. Use a network that you trust, or a firewall."
            )

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> Any:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self._check_component(OWN_STATE, components, not_components):
            state[OWN_STATE] = self._own_state()
        return state

    def set_state(self, state: Any) -> None:
        super().set_state(state)
        if OWN_STATE in state:
            self._set_own_state(state[OWN_STATE])

    def save_to_path(self, path: Any = None, **options: Any) -> str:
        is_local = not (options.get("filesystem") or "://" in str(path))
        saved = super().save_to_path(Path(path).resolve() if path and is_local else path, **options)
        if is_local and options.get("state") is None:
            self._add_policy(Path(saved))
        return saved

    def restore_from_path(self, path: Any, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("component"):
            self._read_side_files(Path(str(path).removeprefix("file://")))
        super().restore_from_path(path, *args, **kwargs)
        self._follow_schedules()

    @staticmethod
    def _env_caller(method: str, args: tuple[Any, ...]) -> Callable[[Any], list[Any]]:
        return lambda runner: (
            runner.env.unwrapped.call("call_own", method, *args) if runner.env else []
        )

    def _losses(self, result: Mapping[str, Any]) -> dict[str, float]:
        """The mean over the roles."""
        found: dict[str, list[float]] = {}
        for module_id in self.config.policies:
            stats = result.get(keys.LEARNER_RESULTS, {}).get(module_id, {})
            for name, value in pick_losses(stats).items():
                # Here NaN means that no update took place. The learner raises at a NaN loss.
                if not math.isnan(value):
                    found.setdefault(name, []).append(value)
        return {name: sum(values) / len(values) for name, values in found.items()}

    def _diagnostics(self) -> dict[str, float]:
        drained = self.learner_group.foreach_learner(lambda learner: learner.readings.log.drain())
        return next(iter(drained)).get()

    def _get_learner_state(self) -> tuple[Arrays, Arrays]:
        def read(learner: Any) -> tuple[Arrays, Arrays]:
            weights, states = [], []
            for module, optimizer in learner.roles():
                weights.append(get_weights(module.network))
                state = get_optimizer_state(module.network, optimizer)
                states.append(state | module.losses.stored(optimizer))
            return join_roles(weights), join_roles(states)

        return next(iter(self.learner_group.foreach_learner(read))).get()

    def _set_learner_state(self, checkpoint: Checkpoint) -> None:
        def write(learner: Any) -> None:
            for role, (module, optimizer) in enumerate(learner.roles()):
                weights = of_role(checkpoint.weights, role)
                state = of_role(checkpoint.optimizer, role)
                set_weights(module.network, weights)
                if hasattr(module, "target"):
                    set_weights(module.target, weights)
                set_optimizer_state(module.network, optimizer, state)
                module.losses.restore(optimizer, state)
            learner._weights_seq_no += 1  # or the runners would keep theirs

        for outcome in self.learner_group.foreach_learner(write):
            outcome.get()
        # Schedules follow this count, which RLlib accepts only as a runner's report.
        report = MetricsLogger(root=False)
        report.log_value(
            keys.NUM_ENV_STEPS_SAMPLED_LIFETIME,
            checkpoint.steps,
            reduce="lifetime_sum",
            with_throughput=True,
        )
        self.metrics.aggregate([report.reduce()], key=keys.ENV_RUNNER_RESULTS)

    def _follow_schedules(self) -> None:
        steps = self.steps

        def follow(learner: Any) -> None:
            for optimizer, schedule in learner._optimizer_lr_schedules.items():
                learner._set_optimizer_lr(optimizer, lr=schedule.update(timestep=steps))
            for module_id in learner.config.policies:
                learner.entropy_coeff_schedulers_per_module[module_id].update(timestep=steps)

        for outcome in self.learner_group.foreach_learner(follow):
            outcome.get()

    def _set_learning_rate(self, rate: float) -> None:
        def set_rates(learner: Any) -> None:
            for _, optimizer in learner.roles():
                set_learning_rate(optimizer, rate)

        self.learner_group.foreach_learner(set_rates)

    def _sync_weights(self) -> None:
        self.env_runner_group.sync_weights(
            from_worker_or_learner_group=self.learner_group, inference_only=True
        )


class MaskedPPO(NewStack, PPO):
    def setup(self, config: Any) -> None:
        super().setup(config)
        self._batched = self._is_batched()
        if self.config.env_runner_cls is BatchedRunner and not self._batched:
            reason = needs_stock_runner(self.config)
            logger.warning("Sampling with RLlib's slower stock runner, because of %s.", reason)

    def _is_batched(self) -> bool:
        return self.config.env_runner_cls is BatchedRunner and not needs_stock_runner(self.config)

    def training_step(self) -> None:
        if self._batched:
            batched_training_step(self)
        else:
            super().training_step()


class MaskedAPPO(NewStack, APPO):
    pass


class MaskedIMPALA(NewStack, IMPALA):
    pass


ALGORITHMS = {"ppo": MaskedPPO, "appo": MaskedAPPO, "impala": MaskedIMPALA}
