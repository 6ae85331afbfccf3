"""Apply `[rllib]`. RLlib itself accepts any name and any type, and ignores what it does not know."""

from collections.abc import Mapping
from typing import Any

from ..errors import UserError, did_you_mean, nearest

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
_SCHEDULES = ("lr", "entropy_coeff")  # a number, or a list of [step, value]


def apply_overrides(config: Any, overrides: Mapping[str, Any]) -> None:
    defaults = vars(type(config)())
    known = {*defaults, "train_batch_size_per_learner"}
    for given, value in overrides.items():
        name = "lambda_" if given == "lambda" else given
        if name in _OURS or name not in known:
            raise UserError(_refusal(name, known))
        config.update_from_dict({name: _typed(name, value, defaults.get(name))})
    try:
        config.copy(copy_frozen=False).validate()
    except (ValueError, TypeError) as error:
        reason = str(error).partition("\nTo suppress")[0]
        raise UserError(f"RLlib refuses these settings: {reason}") from error


def _refusal(name: str, known: set[str]) -> str:
    if name in _OURS:
        return f"rllib.{name} would bypass this project's own handling. Use {_OURS[name]}."
    match = nearest(name, [*known, *_OURS])
    hint = f" Did you mean {_OURS[match]}?" if match in _OURS else did_you_mean(name, known)
    return f"RLlib's AlgorithmConfig has no setting {name} (under [rllib]).{hint}"


def _typed(name: str, value: Any, default: Any) -> Any:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if name in _CHOICES:
        expected, fits = f"one of {', '.join(_CHOICES[name])}", value in _CHOICES[name]
    elif isinstance(default, bool):
        expected, fits = "true or false", isinstance(value, bool)
    elif isinstance(default, int | float):
        expected = "a number"
        fits = is_number or value == "auto" or (name in _SCHEDULES and isinstance(value, list))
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
