"""PPO's training step on finished batches. Most of the stock step's time goes to connectors."""

from typing import Any

import torch
import tree
from ray.rllib.core import ALL_MODULES
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils import metrics as keys

from masked_rnn.errors import UserError
from masked_rnn.rllib.brief import brief_of
from masked_rnn.rllib.episodes import episode_reader

from .minibatches import count_minibatches, deal
from .module import MEMORY
from .sequences import equally_long


def needs_stock_runner(config: Any) -> str | None:
    """The first setting that only episodes and connectors can honour, if any."""
    reasons = {
        "batch_mode": config.batch_mode != "truncate_episodes",
        "clip_rewards": config.clip_rewards,
        "gym_env_vectorize_mode": "sync"
        not in str(config.gym_env_vectorize_mode).lower().split("."),
    }
    return episode_reader(config) or next((name for name in reasons if reasons[name]), None)


def batched_training_step(algorithm: Any) -> None:
    config, metrics, runners = algorithm.config, algorithm.metrics, algorithm.env_runner_group
    with metrics.log_time((keys.TIMERS, keys.ENV_RUNNER_SAMPLING_TIMER)):
        batches = vars(runners).pop("sampled_ahead", None) or _sample(algorithm)
    if not batches:
        return
    if overlaps := brief_of(config).settings.train.overlap:
        runners.foreach_env_runner_async_fetch_ready(_sample_ahead, tag="sample ahead")
    with metrics.log_time((keys.TIMERS, keys.LEARNER_UPDATE_TIMER)):
        sampled = keys.NUM_ENV_STEPS_SAMPLED_LIFETIME
        trained = keys.NUM_MODULE_STEPS_TRAINED_LIFETIME
        shares = _train_batches(batches, config.num_learners or 1)
        results = algorithm.learner_group.update(
            **{"batches": shares} if config.num_learners else {"batch": shares[0]},
            timesteps={
                sampled: metrics.peek((keys.ENV_RUNNER_RESULTS, sampled)),
                trained: metrics.peek((keys.LEARNER_RESULTS, ALL_MODULES, trained), default=0),
            },
            num_epochs=config.num_epochs,
            counts=count_minibatches(shares, config.minibatch_size),
        )
        metrics.aggregate(results, key=keys.LEARNER_RESULTS)
    if overlaps:  # fetched now, so that a fault in a run's last batch is not lost
        runners.sampled_ahead = _sample(algorithm)
    with metrics.log_time((keys.TIMERS, keys.SYNCH_WORKER_WEIGHTS_TIMER)):
        runners.sync_weights(
            from_worker_or_learner_group=algorithm.learner_group, inference_only=True
        )


def _sample(algorithm: Any) -> dict[str, list[dict[str, Any]]]:
    """By module."""
    runners, steps = algorithm.env_runner_group, 0
    batches: dict[str, list[dict[str, Any]]] = {}
    is_local, learners = runners.num_remote_workers() == 0, algorithm.learner_group
    device = learners._learner.device if is_local and learners.is_local else None
    while steps < algorithm.config.total_train_batch_size:
        answers = runners.foreach_env_runner(
            lambda runner: (_take_sample(runner, device), runner.get_metrics()),
            local_env_runner=is_local,
            timeout_seconds=algorithm.config.sample_timeout_s,
        )
        if not answers:  # every worker died; RLlib replaces them before the next step
            break
        algorithm.metrics.aggregate(
            [metrics for _, metrics in answers], key=keys.ENV_RUNNER_RESULTS
        )
        for answer, _ in answers:
            if isinstance(answer, UserError):
                raise answer
            for module_id, batch in answer.items():
                batches.setdefault(module_id, []).append(batch)
                steps += len(batch[Columns.REWARDS])
    return batches


def _sample_ahead(runner: Any) -> None:
    """While the learner works, and so with the weights from before that update."""
    runner.sampled_ahead = runner.sample_sequences()


def _take_sample(runner: Any, device: torch.device | None) -> Any:
    return vars(runner).pop("sampled_ahead", None) or runner.sample_sequences(device)


def _train_batches(batches: dict[str, list[dict[str, Any]]], count: int) -> list[MultiAgentBatch]:
    """One for each learner. It empties `batches`, whose frames would otherwise be held twice."""
    shares: list[dict[str, SampleBatch]] = [{} for _ in range(count)]
    for module_id in list(batches):
        columns = _join(batches.pop(module_id))
        gains = columns[Columns.ADVANTAGES].numpy()
        gains = (gains - gains.mean()) / max(gains.std(), 1e-4)
        columns[Columns.ADVANTAGES] = torch.from_numpy(gains)
        columns[Columns.STATE_IN] = {MEMORY: columns[Columns.STATE_IN]}
        for share, batch in zip(shares, deal(SampleBatch(columns), count), strict=True):
            share[module_id] = batch
    return [MultiAgentBatch(share, env_steps=sum(map(len, share.values()))) for share in shares]


def _join(parts: list[dict[str, Any]]) -> dict[str, Any]:
    if len(parts) == 1:
        return parts[0]
    return dict(tree.map_structure(lambda *columns: torch.cat(equally_long(columns)), *parts))
