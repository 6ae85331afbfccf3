"""The settings that RLlib takes and then never reads, at least in this project."""

from fnmatch import fnmatchcase
from typing import Any

# Each table leads from names, which may hold a *, to the reason or to what to use instead.
_RENAMED = {
    "sgd_minibatch_size": "train.minibatch_size",
    "evaluation_num_episodes": "rllib.evaluation_duration",
    "enable_async_evaluation": "rllib.evaluation_parallel_to_training",
    "metrics_smoothing_episodes": "rllib.metrics_num_episodes_for_smoothing",
    "collect_metrics_timeout": "rllib.metrics_episode_collection_timeout_s",
    "timesteps_per_iteration min_sample_timesteps_per_reporting": "train.batch_size",
    "min_train_timesteps_per_reporting": "rllib.min_train_timesteps_per_iteration",
    "min_iter_time_s min_time_s_per_reporting": "rllib.min_time_s_per_iteration",
    "target_update_frequency": "rllib.target_network_update_freq",
    "num_aggregation_workers": "rllib.num_aggregator_actors_per_learner",
    "synchronize_filters": "env.normalize_observations",
    "monitor env_task_fn": "wrap_env in custom.py",
}
_NEVER = {
    "vf_share_layers": "policy and value share the core; env.critic_keys adds layers for the value",
    "optimizer": "it is Adam; use train.lr",
    "exploration_config": "actions are drawn from the masked policy alone; use train.entropy",
    "action_mask_key": "use env.mask_key",
    "observation_space action_space": "the env declares its spaces; change them in custom.py's wrap_env",
    "render_env _is_atari": "RLlib sees only the network's arrays; use wrap_env in custom.py",
    "disable_env_checking": "the project checks the env itself; see env.check_bounds",
    "restart_failed_sub_environments num_consecutive_env_runner_failures_tolerance": "use env.on_error",
    "preprocessor_pref *filter_stats sync_filters_* _disable_preprocessor_api": "use env.normalize_observations",
    "buffer_size prioritized_replay* learning_starts replay_batch_size replay_mode replay_sequence_length": (
        "these algorithms have no such replay buffer; use train.batch_size and train.epochs"
    ),
    "policies* policy_m* policy_states_* observation_fn count_steps_by *per_module*": (
        "there is one agent and one policy; use [train]"
    ),
    "input_* *offline* prelearner_* materialize_* *_batches_kwargs dataset_* ope_* off_policy_* "
    "ignore_final_observation actions_in_input_* postprocess_inputs shuffle_buffer_size _is_online": (
        "it is for learning from stored data, and this project plays env.id"
    ),
    "export_native_model_files checkpoint_trainable_* _use_msgpack_*": (
        "a run has its own checkpoint; use train.checkpoint_seconds, or the export command"
    ),
    "_model_config _rl_module_spec": "use [model]",
    "*tf_session_args enable_tf1_*": "TensorFlow runs eagerly; use train.threads",
    "torch_compile_worker* torch_skip_nan_gradients learner_config_dict timeout_s_aggregator_manager "
    "target_worker_clipping in_evaluation fake_sampler _is_frozen _prior_* _tf_policy_*": (
        "nothing reads it; remove it"
    ),
}
_ON_NEW_STACK = {
    "num_gpus _fake_gpus num_multi_gpu_tower_stacks simple_optimizer": "use train.gpus",
    "use_gae": "set rllib.lambda_ = 1 for plain returns",
    "clip_rewards": "clip them in custom.py's wrap_env",
    "opt_type decay momentum epsilon _separate_vf_optimizer _lr_vf": "the optimiser is Adam; use train.lr",
    "minibatch_buffer_size replay_proportion replay_buffer_num_slots": "use train.epochs",
    "remote_worker_envs remote_env_batch_wait_ms": "use train.workers",
    "vtrace": "V-trace is always on; use train.algorithm",
    "eager_* extra_python_environs_* compress_observations sample_collector sampler_perf_* "
    "keep_per_episode_* learner_queue_timeout _disable_action_* _disable_initialize_*": "remove it",
}
_ON_OLD_STACK = {
    "train_batch_size_per_learner _train_batch_size_per_learner": "use train.batch_size",
    "num_learners *_per_learner *_aggregator_actor local_gpu_idx torch_ddp_* num_gpu_loader_*": (
        "use train.gpus and train.threads"
    ),
    "shuffle_batch_per_epoch *circular_buffer* simple_queue_size": "use train.epochs",
    "grad_clip_by": "gradients are clipped by their global norm; use rllib.grad_clip",
    "gym_env_vectorize_mode": "use train.workers",
    "*_connector add_default_connectors_* episodes_to_numpy episode_lookback_* *_env_runner_state* "
    "env_runner_state_* log_gradients never_skip_update torch_compile_learner_what_* _torch_* "
    "_learner_class _env_runners_only _skip_learners stats_cls_lookup callbacks_on_episode_* "
    "callbacks_on_sample_end callbacks_on_environment_*": (
        "remove it, or move with `copier update --data framework=torch --data api_stack=new`"
    ),
}
_COMPANIONS = {
    "kl_coeff kl_target": "use_kl_loss",
    "evaluation_* custom_evaluation_function": "evaluation_interval",
    "output_*": "output",
    "torch_compile_learner_*": "torch_compile_learner",
    "decay momentum epsilon": "opt_type",
    "num_?pus_per_env_runner custom_resources_per_env_runner max_requests_in_flight_per_env_runner": "num_env_runners",
}
_DEPRECATED = -1  # RLlib's default for such a setting
_STILL_READ = ("use_critic", "simple_optimizer")


def why_ineffective(name: str, default: Any, config: Any) -> str | None:
    if reason := _look_up(name, _NEVER):
        return reason
    if default == _DEPRECATED and name not in _STILL_READ:
        instead = _look_up(name, _RENAMED)
        return "RLlib has retired it; " + (f"use {instead}" if instead else "remove it")
    is_new = config.enable_rl_module_and_learner
    if advice := _look_up(name, _ON_NEW_STACK if is_new else _ON_OLD_STACK):
        return f"the {'new' if is_new else 'old'} API stack does not read it; {advice}"
    if name.startswith("eager_") and config.framework_str == "torch":
        return "it is for TensorFlow; remove it"
    if name.startswith("torch_") and config.framework_str != "torch":
        return "it is for torch; remove it"
    if name in ("use_critic", "use_gae") and hasattr(config, "vtrace") and config.vtrace:
        return 'it is for train.algorithm = "ppo"'
    return None


def missing_companion(name: str, config: Any) -> str | None:
    """The setting that must be on for `name` to matter, if it is off."""
    needed = _look_up(name, _COMPANIONS)
    if needed is None or name == needed:
        return None
    if why_ineffective(name, vars(type(config)()).get(name), config):
        return None  # that has been said
    if needed == "opt_type":
        return 'rllib.opt_type = "rmsprop"' if config.opt_type == "adam" else None
    ours = {"num_env_runners": "train.workers"}
    return None if getattr(config, needed) else ours.get(needed, f"rllib.{needed}")


def _look_up(name: str, table: dict[str, str]) -> str | None:
    rows = ((pattern, text) for patterns, text in table.items() for pattern in patterns.split())
    return next((text for pattern, text in rows if fnmatchcase(name, pattern)), None)
