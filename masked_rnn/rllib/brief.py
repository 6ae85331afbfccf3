"""What the runtime keeps in `env_config`, for envs, runners and learners. The other keys are the user's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from masked_rnn.envs.context import Way
from masked_rnn.envs.survey import Survey
from masked_rnn.errors import UserError
from masked_rnn.judging.opponents import Opponent
from masked_rnn.settings import Settings

BRIEF, EVALUATING = "masked_rnn", "evaluating"


class _AutoFloat(float):
    pass


class _AutoInt(int):
    pass


AUTO_NUMBER = _AutoFloat | _AutoInt


def as_auto(value: Any) -> Any:
    """Marks a number that "auto" has chosen. If a program gives the same one, that is to stay."""
    return {float: _AutoFloat, int: _AutoInt}.get(type(value), lambda same: same)(value)


def unmarked(value: Any) -> Any:
    return value.real if isinstance(value, AUTO_NUMBER) else value


@dataclass(repr=False)
class Brief:
    """It is no dict, or Tune's loggers would write out all of it, secret `env.kwargs` too."""

    settings: Settings
    survey: Survey
    stage: int = 0  # of env.curriculum
    anchor: float = 0.0
    way_to_seed: Way | None = None
    opponent: Opponent | None = None
    as_vector: bool = False
    plays_held_out: bool = False  # `train` does that itself
    may_be_single: bool = False  # the env's instance, so that its best episode is worth keeping
    built: dict[str, Any] = field(default_factory=dict)  # the config's plain values, as we set them

    # An algorithm fills these in as it starts.
    seed: int = 0
    rows: int = 0  # of a vector env, if the batched runner steps them all
    share_info: bool = False
    runners_use_gpu: bool = True
    main_uses_gpu: bool = False

    def __repr__(self) -> str:
        return "the project"

    def for_the_env(self, env_config: Mapping[str, Any]) -> tuple[Settings, Survey]:
        """As they are at this stage."""
        settings = self.settings.at_stage(self.stage).with_kwargs(self.new_kwargs(env_config))
        return settings, self.survey.at_stage(self.stage)

    def new_kwargs(self, env_config: Mapping[str, Any]) -> dict[str, Any]:
        """The user's keys that `env.kwargs` does not hold yet."""
        known = self.settings.env.kwargs
        return {
            key: value
            for key, value in env_config.items()
            if key not in (BRIEF, EVALUATING) and not (key in known and is_same(known[key], value))
        }


def brief_of(config: Any) -> Brief:
    """Of an `AlgorithmConfig`, or of the dict that Tune makes of one."""
    return brief_in(config["env_config"])


def brief_in(env_config: Any) -> Brief:
    if BRIEF not in env_config and isinstance(env_config.get("settings"), Settings):
        # RLlib's checkpoints of fcf7098 have a key for each field.
        names = env_config.keys() & {each.name for each in fields(Brief)}
        env_config[BRIEF] = Brief(**{name: env_config.pop(name) for name in names})
    if BRIEF not in env_config:
        raise UserError(
            "config.env_config has been replaced, and the project's settings were in it. Add "
            "your keys with config.environment(env_config={...})."
        )
    return env_config[BRIEF]


def is_plain(value: Any) -> bool:
    """Whether a copy of it is equal to it."""
    if isinstance(value, list | tuple | dict):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | type | None)


def is_same(one: Any, other: Any) -> bool:
    return one is other or (is_plain(one) and is_plain(other) and one == other)
