"""Apply config.py and `[rllib]`. RLlib takes any name and type, and ignores what it does not know."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from masked_rnn.envs.loading import import_module
from masked_rnn.errors import FAILURES, UserError, describe, did_you_mean, nearest
from masked_rnn.settings import Settings

from .ineffective import missing_companion, why_ineffective

# What would replace the network or the env wrapper, or has a setting of ours: where to go instead.
_OURS = {
    "env": "env.id",
    "env_config": "env.kwargs",
    "max_seq_len": "model.max_seq_len",
    "use_lstm": "model.core",
    "use_attention": "model.core",
    "custom_model": "model.core",
    "model": "[model]",
    "model_config": "[model]",
    "rl_module_spec": "[model], or edit network/",
    "framework": "`copier update`",
    "framework_str": "`copier update`",
    "enable_rl_module_and_learner": "`copier update`",
    "enable_env_runner_and_connector_v2": "`copier update`",
    "observation_filter": "env.normalize_observations",
    "normalize_actions": "the env's action_space",
    "clip_actions": "the env's action_space",
}
_CHOICES = {
    "batch_mode": ("truncate_episodes", "complete_episodes"),
    "grad_clip_by": ("value", "norm", "global_norm"),
}
_OBJECTS = ("_cls", "_connector", "_function", "algo_class", "_learner_class", "_scaler_class")
_SCHEDULES = ("lr", "entropy_coeff")  # a number, or a list of [step, value]

logger = logging.getLogger(__name__)


def apply_configure(config: Any, settings: Settings) -> None:
    """Whatever `configure` changes meets the same guards as `[rllib]`."""
    before = {name: dict(x) if isinstance(x, dict) else x for name, x in vars(config).items()}
    try:
        settings.project.configure(config, settings)
    except FAILURES as error:
        raise UserError(f"configure of config.py failed. {describe(error)}") from error
    defaults = vars(type(config)())
    for name, value in vars(config).items():
        if value is before.get(name) or value == before.get(name):
            continue
        what = f"{name.lstrip('_')} in configure of config.py"
        if instead := _OURS.get(name.lstrip("_")):
            raise UserError(f"{what} would bypass this project's own handling. Use {instead}.")
        if reason := why_ineffective(name, defaults.get(name), config):
            logger.warning(f"{what} has no effect: {reason}.")


def apply_overrides(config: Any, overrides: Mapping[str, Any]) -> None:
    defaults = vars(type(config)())
    known = {*defaults, "train_batch_size_per_learner"}
    named = {"lambda_" if name == "lambda" else name: value for name, value in overrides.items()}
    for name, value in named.items():
        if name in _OURS or name not in known:
            raise UserError(_refusal(name, known))
        if reason := why_ineffective(name, defaults.get(name), config):
            logger.warning(f"rllib.{name} has no effect: {reason}.")
            continue
        value = _typed(name, value, defaults.get(name))
        if name == "evaluation_config" and isinstance(value, dict):
            value = _for_evaluation(value, defaults, config)
        changes = _changes(name, value, config)
        with _worded(f"RLlib refuses rllib.{name}"):
            config.update_from_dict(changes)
    for name in named:
        if needed := missing_companion(name, config):
            logger.warning(f"rllib.{name} has no effect without {needed}.")
    with _worded("RLlib refuses these settings"):
        trial = config.copy(copy_frozen=False)
        trial.validate()
        trial.get_evaluation_config_object().validate()


@contextmanager
def _worded(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = str(error).partition("\nTo suppress")[0].strip()
        raise UserError(f"{what}: {reason}") from error


def _for_evaluation(table: dict[str, Any], defaults: dict[str, Any], config: Any) -> dict[str, Any]:
    kept = {}
    for name, value in table.items():
        reason = why_ineffective(name, defaults.get(name), config)
        if name in _OURS:
            reason = f"use {'[eval] and its kwargs' if name == 'env_config' else _OURS[name]}"
        elif name not in defaults and not hasattr(config, name):
            reason = "RLlib has no such setting"
        if reason:
            logger.warning(f"rllib.evaluation_config.{name} has no effect: {reason}.")
        else:
            kept[name] = value
    return config.evaluation_config | kept


def _changes(name: str, value: Any, config: Any) -> dict[str, Any]:
    if name == "callbacks_class":
        classes = [_callback_class(path) for path in force_list(value)]
        return {name: classes[0] if len(classes) == 1 else classes}
    if name in _SCHEDULES and isinstance(value, list) and not config.enable_rl_module_and_learner:
        return {name: value[0][1], f"{name}_schedule": value}
    return {name: value}


def _callback_class(path: Any) -> Any:
    if not isinstance(path, str):  # from a script
        return path
    module, _, name = path.replace(":", ".").rpartition(".")
    try:
        found = getattr(import_module(module), name)
        if not issubclass(found, RLlibCallback):
            raise TypeError("it is no subclass of RLlibCallback")
    except FAILURES as error:
        raise UserError(
            f"rllib.callbacks_class cannot use {path!r}. Name a class as module.Class, with the "
            f"module installed or in the project's folder. {describe(error)}"
        ) from error
    return found


def _is_schedule(value: Any) -> bool:
    try:
        steps, _ = np.array(value, float).T
    except (TypeError, ValueError):
        return False
    return steps.ndim == 1 and bool((np.diff(steps) >= 0).all())


def _refusal(name: str, known: set[str]) -> str:
    if name in _OURS:
        return f"rllib.{name} would bypass this project's own handling. Use {_OURS[name]}."
    match = nearest(name, [*known, *_OURS])
    hint = f" Did you mean {_OURS[match]}?" if match in _OURS else did_you_mean(name, known)
    return f"RLlib's AlgorithmConfig has no setting {name} (under [rllib]).{hint}"


def _typed(name: str, value: Any, default: Any) -> Any:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if name.startswith("callbacks_on_") or name.endswith(_OBJECTS):
        expected = "a Python object, which only a script can give to build_config"
        fits = callable(value) or isinstance(value, list) and all(map(callable, value))
    elif name in _CHOICES:
        expected, fits = f"one of {', '.join(_CHOICES[name])}", value in _CHOICES[name]
    elif isinstance(value, list) and name.removesuffix("_schedule") in _SCHEDULES:
        expected = "a schedule, [[step, value], ...], whose steps rise"
        fits = _is_schedule(value)
    elif isinstance(default, bool) or name in ("use_critic", "simple_optimizer"):
        expected, fits = "true or false", isinstance(value, bool)
    elif isinstance(default, int | float):
        expected = "a number"
        fits = is_number or value == "auto"
    elif isinstance(default, dict):
        expected, fits = "a table", isinstance(value, dict)
    elif isinstance(default, str):
        expected, fits = "text", isinstance(value, str) or default == "auto"
    else:
        # With no default there is no type to go by, but these are numbers wherever they are set.
        numeric = name.endswith(("_clip", "_interval", "_size", "_s", "seed", "_per_learner"))
        expected, fits = "a number", is_number or not numeric
    if not fits:
        raise UserError(f"rllib.{name} should be {expected}, not {value!r}.")
    is_count = isinstance(value, float) and value.is_integer() and not isinstance(default, float)
    return int(value) if is_count else value
