"""The examination from start to end, on a small copy of the config that learns at a rate of 0."""

from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig

from ..errors import UsageError
from . import checks
from .mask_wrapper import wrap_envs
from .new_stack import NewStack
from .old_stack import OldStack
from .report import CHECKS, Report

_MOST_ENVS = 3  # enough to show a mask that broadcasts
_STEPS = 512


def examine(config: Any, mask_key: str | None, report: Report) -> None:
    if not isinstance(config, AlgorithmConfig):
        raise UsageError(
            f"doctor's callable must return an AlgorithmConfig, not {config!r:.80}. Return the "
            "config before build_algo()."
        )
    config = _small(config.copy(copy_frozen=False))
    report.begin("looking for the env's mask")
    mask = wrap_envs(config, mask_key, report)
    report.begin("building the algorithm")
    algorithm = config.build_algo()
    if config.is_multi_agent:
        report.unchecked("it has several agents", *CHECKS.keys() - {"runs"})
        report.begin("learning")
        algorithm.train()
    else:
        stack = (NewStack if config.enable_rl_module_and_learner else OldStack)(algorithm)
        checks.model(stack, report)
        stack.change_weights(checks.shaken)
        for explore, check in ((True, "exploration"), (False, "inference")):
            report.begin(f"sampling for {check}")
            steps = stack.sample(_STEPS // 2, explore)
            stack.has_infinite_logits |= checks.are_infinite(steps)
            if mask and report.has_fault("env"):
                report.unchecked("the env's own mask is at fault", "given", check)
            elif mask:
                checks.given_mask(stack, mask, steps, report)
                checks.illegal_actions(check, stack, mask, steps, report)
            if explore:
                checks.state(stack, report)
        report.begin("learning")
        checks.updates(stack, mask, report)
        report.begin("changing later steps")
        checks.order(stack, report)
    report.ok("runs", f"{type(algorithm).__name__}, {config.framework_str}")


def _small(config: Any) -> Any:
    """All in this process, where it can be watched."""
    envs = min(config.num_envs_per_env_runner, _MOST_ENVS)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=envs, num_gpus_per_env_runner=0)
    config.env_runners(gym_env_vectorize_mode="sync", remote_worker_envs=False)
    config.learners(num_learners=0, num_gpus_per_learner=0, num_aggregator_actors_per_learner=0)
    config.resources(num_gpus=0)
    config.evaluation(evaluation_interval=None, evaluation_num_env_runners=0)
    config.evaluation(evaluation_parallel_to_training=False)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0)
    config.fault_tolerance(restart_failed_sub_environments=False)
    if hasattr(config, "num_steps_sampled_before_learning_starts"):
        config.num_steps_sampled_before_learning_starts = 0
    if isinstance(config, DQNConfig):  # enough steps to replay at the first update
        config.env_runners(rollout_fragment_length=_STEPS // 4).training(training_intensity=None)
        config.train_batch_size = config.train_batch_size_per_learner = _STEPS // 4
    if isinstance(config, PPOConfig | IMPALAConfig):
        config.lr, config.lr_schedule = 0.0, None
        config.train_batch_size = size = min(config.total_train_batch_size, _STEPS)
        config.train_batch_size_per_learner = size
        config.minibatch_size = config.minibatch_size and min(config.minibatch_size, size)
    if isinstance(config, PPOConfig):
        config.env_runners(rollout_fragment_length="auto").training(num_epochs=1)
        if not config.enable_rl_module_and_learner:  # so that it reports the KL
            config.training(use_kl_loss=True, kl_coeff=config.kl_coeff or 0.2)
    return config
