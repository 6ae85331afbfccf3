"""Let what a program does to a config after `build_config` take effect.

The network and the values of "auto" follow the env. So the config is built again, and keeps each
of RLlib's settings that the program has changed.
"""

from typing import Any

from masked_rnn.envs.survey import Survey
from masked_rnn.errors import UserError
from masked_rnn.settings import Settings
from masked_rnn.settings.reader import as_given, build_settings

from .brief import AUTO_NUMBER, BRIEF, EVALUATING, brief_of, is_same
from .config import MAY_BE_AUTO, algorithm_config, flat_settings, surveyed
from .training_env import TrainingEnv

_FOLLOW_THE_ENV = (
    "env",
    "settings",
    "model",
    "_rl_module_spec",
    "policies",
    "observation_space",
    "action_space",
)


def as_changed(config: Any, algorithm: Any) -> Any:
    """`config` may be a dict, from Tune or a checkpoint. `algorithm` is the class that it is for."""
    brief = brief_of(config)
    logged = flat_settings(brief.settings)
    changes = {
        name: value
        for name, value in (config.get("settings") or {}).items()
        if not (name in logged and is_same(logged[name], value))
    }
    kwargs = brief.new_kwargs(config["env_config"])
    if config["env"] not in (None, TrainingEnv):
        changes["env.id"] = config["env"]
    if not (changes or kwargs):
        return config

    given = (config.get("settings") or {}).items()
    changes |= {name: x for name, x in given if name in brief.settings.auto and _is_pinned(x)}
    table = as_given(brief.settings)
    table["env"]["kwargs"] |= kwargs
    settings = build_settings(brief.settings.project, table, changes)
    if isinstance(config, dict):
        default = algorithm.get_default_config()
        config = (default.from_state if "class" in config else default.update_from_dict)(config)
    return rebuilt(config, algorithm, settings, surveyed(settings))


def rebuilt(
    config: Any, algorithm: type, settings: Settings, survey: Survey, steps: int = 0
) -> Any:
    """For the stage of env.curriculum that holds after so many `steps`."""
    old, fresh = brief_of(config), algorithm_config(settings, survey, steps)
    if not issubclass(algorithm, fresh.algo_class):
        raise UserError(
            "A config cannot change its algorithm, nor go between one player and several. Give "
            'that to build_config, as in overrides={"env.id": ...} or {"train.algorithm": ...}.'
        )
    brief_of(fresh).plays_held_out = old.plays_held_out
    config = config.copy(copy_frozen=False)
    for name, value in vars(fresh).items():
        present = getattr(config, name, None)
        is_untouched = name in old.built and is_same(old.built[name], present)
        is_untouched = is_untouched and not (name in MAY_BE_AUTO and _is_pinned(present))
        if is_untouched or name in _FOLLOW_THE_ENV:
            setattr(config, name, value)
    kwargs = settings.env.kwargs
    own = {key: kwargs[key] for key in config.env_config if key in kwargs and key != EVALUATING}
    config.env_config = own | {BRIEF: brief_of(fresh)}
    return config


def _is_pinned(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, AUTO_NUMBER)
