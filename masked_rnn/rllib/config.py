"""config.toml -> an ordinary RLlib AlgorithmConfig."""

import logging
import math
from pathlib import Path
from typing import Any

from .rllib import backend
from .rllib.overrides import apply_overrides
from .rllib.training_env import TrainingEnv
from .settings import Settings, load_settings
from .settings.limits import check_sizes, short_sequences
from .settings.reader import Overrides
from .several import for_games
from .wrapping.survey import Survey, survey_env

logger = logging.getLogger(__name__)

# Their sure actions seldom slip, and the whole anchor slows learning from rare observations.
_STEADY_CORES = ("lstm", "gru", "none")


def build_config(path: str | Path = "config.toml", overrides: Overrides = ()) -> Any:
    """For Ray Tune or a script: `build_config(overrides={"train.lr": 1e-3}).build_algo()`.

    It plays the env for a moment, to learn its spaces. It does not start Ray; `build_algo` does.
    """
    settings = load_settings(path, overrides)
    return algorithm_config(settings, survey_env(settings))


def algorithm_config(settings: Settings, survey: Survey) -> Any:
    train = settings.train
    spec = survey.layout.network_spec(settings)
    check_sizes(settings, spec)
    algorithm = backend.ALGORITHMS[train.algorithm]
    config = algorithm.get_default_config()
    config.algo_class = algorithm
    config.debugging(seed=train.seed, log_sys_usage=False)
    config.environment(
        TrainingEnv,
        env_config={"settings": settings, "survey": survey},
        # The wrapper keeps actions within bounds, and checks more than RLlib would.
        normalize_actions=False,
        clip_actions=False,
        disable_env_checking=True,
    )
    config.env_runners(
        num_env_runners=train.workers,
        num_envs_per_env_runner=train.envs_per_worker,
        sample_timeout_s=None,  # a slow env is not a failure
    )
    # Of several envs, RLlib would count the episodes that end first, which favours short ones.
    for_evaluation = {"num_envs_per_env_runner": 1, "env_config": {"evaluating": True}}
    config.evaluation(evaluation_config=for_evaluation)
    config.reporting(min_time_s_per_iteration=None)
    config.training(
        lr=train.lr,
        gamma=train.gamma,
        entropy_coeff=train.entropy,
        num_epochs=train.epochs,
        vf_loss_coeff=0.5,
        grad_clip=0.5,
        grad_clip_by="global_norm",
    )
    if train.algorithm == "ppo":
        _configure_ppo(config, settings)
    else:
        _configure_vtrace(config, settings)
    # A density is no measure of being sure, and self-play has its magnet.
    is_anchored = train.algorithm == "ppo" and not (spec.continuous or survey.layout.players)
    share = 0.2 if spec.core in _STEADY_CORES else 1
    config.env_config["anchor"] = train.anchor * share * is_anchored
    backend.configure(config, settings, spec)
    games = for_games("rllib.self_play") if survey.layout.players else None
    if games:
        games.configure(config, settings, survey.layout)
    apply_overrides(config, settings.rllib)
    if train.algorithm != "ppo" and config.num_learners > 1:
        # RLlib deals out whole deliveries, and if one learner gets none, all skip the update.
        delivery = config.get_rollout_fragment_length() * config.num_envs_per_env_runner
        per_learner = max(config.train_batch_size_per_learner, delivery)
        config.training(train_batch_size_per_learner=per_learner)
    if games:
        games.refuse_what_cannot_work(config)
    if config.batch_mode == "truncate_episodes" and (
        notice := short_sequences(settings, config.get_rollout_fragment_length(), survey.seats)
    ):
        logger.warning(notice)
    return config


def _configure_ppo(config: Any, settings: Settings) -> None:
    config.training(
        train_batch_size=settings.train.batch_size,
        minibatch_size=settings.train.minibatch_size,
        lambda_=0.95,
        clip_param=0.2,
        use_kl_loss=False,
        # RLlib's clip, 10, stops the value function from learning wherever it is far off.
        vf_clip_param=math.inf,
    )
    if settings.env.set_keys:
        # Rows learn their features sooner from the value than from noisy advantages.
        config.training(vf_loss_coeff=4.0)


def _configure_vtrace(config: Any, settings: Settings) -> None:
    """APPO and IMPALA learn from each delivery of samples as a whole."""
    train = settings.train
    fragment = max(settings.model.max_seq_len, train.minibatch_size // train.envs_per_worker)
    config.env_runners(rollout_fragment_length=fragment)
    config.reporting(min_sample_timesteps_per_iteration=train.batch_size)
    config.training(
        train_batch_size=fragment * train.envs_per_worker,
        # At RLlib's 0 the main process polls without a pause, and takes a CPU from the others.
        timeout_s_sampler_manager=0.02,
    )
    if train.algorithm == "appo":
        config.training(clip_param=0.2)
