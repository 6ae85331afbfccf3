"""Settings -> an ordinary RLlib AlgorithmConfig."""

import copy
import importlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from masked_rnn.envs.instances import HOW_TO_SEED, Instances, of_training, require_held_out
from masked_rnn.envs.survey import Survey, needs_copies
from masked_rnn.project import Project
from masked_rnn.settings import Overrides, Settings, load_settings
from masked_rnn.settings.auto import resolved
from masked_rnn.settings.limits import check_sizes, short_sequences
from masked_rnn.settings.reader import as_table
from masked_rnn.survey import survey_env

from .brief import BRIEF, EVALUATING, Brief, as_auto, brief_of, is_plain
from .overrides import apply_configure, apply_overrides
from .training_env import TrainingEnv

MAY_BE_AUTO = ("gamma", "lambda_", "lr", "vf_loss_coeff", "num_envs_per_env_runner")
_OF_THE_ENV = ("env.kwargs", "eval.kwargs", "env.curriculum")

logger = logging.getLogger(__name__)


def build_config(
    project: Project, path: str | Path = "config.toml", overrides: Overrides = ()
) -> Any:
    """It plays the env for a moment, to learn its spaces. It does not start Ray; `build_algo` does."""
    settings = load_settings(project, path, overrides)
    config = algorithm_config(settings, surveyed(settings))
    brief_of(config).plays_held_out = True
    vars(config).update(
        {name: as_auto(x) for name, x in vars(config).items() if name in MAY_BE_AUTO}
    )
    config.settings |= {name: as_auto(config.settings[name]) for name in settings.auto}
    return config


def surveyed(settings: Settings) -> Survey:
    survey = survey_env(settings)
    if settings.eval.every_steps:
        require_held_out(settings, settings.eval.kwargs, survey.layout)
    return survey


def algorithm_config(settings: Settings, survey: Survey, steps: int = 0) -> Any:
    """For the stage of env.curriculum that holds after so many `steps`."""
    brief = Brief(resolved(settings, survey.reach), survey, settings.env.stage_at(steps))
    settings, survey = brief.for_the_env({})
    train, project = settings.train, settings.project
    spec = survey.layout.network_spec(settings)
    check_sizes(settings, spec)
    stack = importlib.import_module(
        f".{'new' if project.is_new_stack else 'old'}.algorithms", __package__
    )
    algorithm = stack.ALGORITHMS[train.algorithm]
    config = algorithm.get_default_config()
    config.algo_class = algorithm
    config.debugging(seed=train.seed, log_sys_usage=False)
    config.environment(
        TrainingEnv,
        env_config={BRIEF: brief},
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
    for_evaluation = {"num_envs_per_env_runner": 1, "env_config": {EVALUATING: True}}
    config.evaluation(evaluation_config=for_evaluation)
    config.reporting(min_time_s_per_iteration=None)
    if train.algorithm != "ppo":
        _deliver_in_fragments(config, settings)
    # A density is no measure of being sure, and self-play has its magnet.
    is_anchored = train.algorithm == "ppo" and not (spec.continuous or survey.layout.players)
    brief.anchor = train.anchor * is_anchored
    instances = _instances(settings, survey)
    brief.way_to_seed, brief.may_be_single = instances.way, instances.may_be_single
    stack.configure(config, settings, spec)
    games = (
        importlib.import_module(".new.self_play", __package__) if survey.layout.players else None
    )
    if games:
        games.configure(config, settings, survey.layout)

    apply_configure(config, settings)
    stack.fit_batches(config, settings)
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
    brief.built = copy.deepcopy({name: x for name, x in vars(config).items() if is_plain(x)})
    config.settings = flat_settings(brief.settings)
    return config


def flat_settings(settings: Settings) -> dict[str, Any]:
    """By dotted name, for Tune's loggers. Text among the env's arguments may be a secret."""

    def flatten(table: dict[str, Any], parent: str) -> Iterator[tuple[str, Any]]:
        for key, value in table.items():
            if isinstance(value, dict):
                yield from flatten(value, f"{parent}{key}.")
            elif is_plain(value):
                yield f"{parent}{key}", value

    return {
        name: value
        for name, value in flatten(as_table(settings), "")
        if isinstance(value, int | float) or not name.startswith(_OF_THE_ENV)
    }


def _instances(settings: Settings, survey: Survey) -> Instances:
    """A process that needs only one copy of the env is not asked for a second."""
    workers = settings.rllib.get("num_env_runners", settings.train.workers)
    if survey.layout.players or not (needs_copies(settings) or workers not in (0, 1)):
        return Instances(may_be_single=not survey.layout.players)
    instances = of_training(settings, survey.layout)
    if instances.are_replayed and not (survey.is_vector and workers in (0, 1)):
        logger.warning(f"All copies of the env go through the same episodes. {HOW_TO_SEED}")
    return instances


def _deliver_in_fragments(config: Any, settings: Settings) -> None:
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
