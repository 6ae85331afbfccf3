"""Every setting with its type, limits and default. config.toml holds the help for each.

A default applies when config.toml leaves a setting out, so changing one changes old runs. Those of
`auto.py` are "auto" then.
"""

import itertools
import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    WrapValidator,
    field_validator,
    model_validator,
)

from masked_rnn.project import Project

from .cores import checked_options, known_core
from .given_env import Factory

GAME_METRICS = ("win_rate", "draw_rate", "loss_rate", "exploitability")
_MOST_STAGES = 100
_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}


def _number(value: Any) -> Any:
    """Read "500k" and "1e6" as people mean them, and keep `true` from passing as 1."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str):
        text = value.strip().lower().replace("_", "")
        if match := re.fullmatch(r"(\d*\.?\d+(?:e[+-]?\d{1,2})?) ?([kmb]?)", text):
            return Decimal(match[1]) * _SUFFIXES[match[2]]
    return value


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _flag(value: Any) -> Any:
    word = _word(value)
    return word == "true" if word in ("true", "false") else value


def _path(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


def _key_if_plain(path: tuple[Any, ...]) -> Any:
    return path[0] if len(path) == 1 and isinstance(path[0], str) else path


def _flags_by_key(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _flags_by_key(inner) for key, inner in value.items()}
    if not isinstance(flag := _flag(value), bool):
        raise ValueError("should be a table from an image's key to true or false")
    return flag


def _keys_by_key(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _keys_by_key(inner) for key, inner in value.items()}
    path = _path(value)
    if not (isinstance(path, list | tuple) and path and all(type(k) in (str, int) for k in path)):
        raise ValueError("should hold keys in quotes, or lists of nested keys")
    return _key_if_plain(tuple(path))


def _lists_by_key(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _lists_by_key(inner) for key, inner in value.items()}
    if not isinstance(value, list | tuple) or any(isinstance(key, dict) for key in value):
        raise ValueError("should be a table from a set's key to a list of keys")
    return tuple(map(_keys_by_key, value))


def _key_or_path(value: Any, check: Any) -> Any:
    try:
        return _key_if_plain(check(_path(value)))
    except ValueError:
        raise ValueError("should be a key in quotes, or a list of nested keys") from None


Word = BeforeValidator(_word)
Flag = Annotated[bool, Field(strict=True), BeforeValidator(_flag)]
Whole = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Key = Annotated[str, Field(min_length=1)]
KeyPath = Annotated[tuple[Key | int | tuple[Key | int, ...], ...], Field(min_length=1)]
KeyOrPath = Annotated[Key | KeyPath, WrapValidator(_key_or_path)]  # one key stays a string
Width = Annotated[Whole, Field(ge=1, le=8192)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="constants")


class Stage(_Section):
    from_step: Whole = Field(ge=0, le=10**12)
    kwargs: dict[str, Any]


def _stages(value: Any, check: Any) -> Any:
    try:
        stages = check(value)
    except ValueError:
        raise ValueError(
            f"should be a list of up to {_MOST_STAGES} stages, each with a whole from_step and "
            "kwargs, such as [{from_step = 50_000, kwargs = {size = 20}}]"
        ) from None
    if any(a.from_step >= b.from_step for a, b in itertools.pairwise(stages)):
        raise ValueError("should have a higher from_step in each stage than in the one before")
    return stages


class EnvSettings(_Section):
    id: Key
    kwargs: dict[str, Any] = {}
    obs_key: KeyOrPath = "observations"
    branch_keys: tuple[KeyOrPath, ...] = ()
    mask_key: KeyOrPath = "action_mask"
    mask: Annotated[Literal["auto", "observation", "info", "method", "none"], Word] = "auto"
    empty_mask: Annotated[Literal["error", "allow_all", "end_episode"], Word] = "error"
    check_bounds: Flag = True
    normalize_observations: Flag = True
    normalize_rewards: Flag = True
    critic_keys: tuple[KeyOrPath, ...] = ()
    mask_format: Annotated[Literal["flags", "forbidden", "indices", "per_axis", "joint"], Word] = (
        "flags"
    )
    channels_first: Annotated[dict[str, Any] | bool, BeforeValidator(_flags_by_key)] = {}
    max_episode_steps: Whole = Field(default=0, ge=0, le=10**12)
    on_error: Annotated[Literal["stop", "restart"], Word] = "stop"
    info_keys: tuple[KeyOrPath, ...] = ()
    set_keys: tuple[KeyOrPath, ...] = ()
    present_keys: Annotated[dict[str, Any], BeforeValidator(_keys_by_key)] = {}
    set_columns: Annotated[dict[str, Any], BeforeValidator(_lists_by_key)] = {}
    pick_from: Annotated[Any, BeforeValidator(_keys_by_key)] = ""
    action_order: tuple[KeyOrPath | int, ...] = ()
    mask_attribute: Key = "action_masks"
    mask_axes: tuple[Annotated[Whole, Field(ge=0)], ...] = ()
    dead_end_reward: Real = Field(default=0.0, ge=-1e100, le=1e100)
    ignore_keys: tuple[KeyOrPath, ...] = ()
    curriculum: Annotated[
        tuple[Stage, ...], Field(max_length=_MOST_STAGES), WrapValidator(_stages)
    ] = ()
    edge_keys: Annotated[dict[str, Any], BeforeValidator(_keys_by_key)] = {}
    pick_offset: Whole = Field(default=0, ge=0, le=2**24)
    distinct: Flag = False
    max_rows: Whole = Field(default=128, ge=1, le=2**20)
    _factory: Factory | None = None

    @property
    def factory(self) -> Factory | None:
        """What makes the env, if a program has given that."""
        return self._factory

    def stage_at(self, steps: int) -> int:
        """0 until the curriculum's first."""
        return sum(stage.from_step <= steps for stage in self.curriculum)

    @property
    def info_paths(self) -> dict[str, tuple[Any, ...]]:
        """By the name that reports give each."""
        return {"/".join(map(str, ("info", *path))): path for path in map(_path, self.info_keys)}

    @model_validator(mode="after")
    def _keys_differ(self) -> Self:
        keys = [self.obs_key, *self.branch_keys, self.mask_key]
        for key in keys:
            if keys.count(key) > 1:
                raise ValueError(
                    f"env.obs_key, env.branch_keys and env.mask_key name {key!r} more than once. "
                    "Give each part a key of its own."
                )
        return self

    @model_validator(mode="after")
    def _dead_ends_can_be_paid(self) -> Self:
        if self.dead_end_reward and self.empty_mask != "end_episode":
            raise ValueError(
                'env.dead_end_reward is paid only with env.empty_mask = "end_episode". Set that, '
                "or set the reward to 0."
            )
        return self


class ModelSettings(_Section):
    core: str = "lstm"
    hidden: tuple[Width, ...] = Field(default=(64, 64), max_length=32)
    branch_hidden: tuple[Width, ...] = Field(default=(64,), max_length=32)
    activation: Annotated[Literal["tanh", "relu", "elu", "silu"], Word] = "tanh"
    core_size: Width = 64
    max_seq_len: Whole = Field(default=32, ge=1, le=4096)
    prev_action: Flag = False
    prev_reward: Flag = False
    attention_layers: Whole = Field(default=2, ge=1, le=24)
    attention_heads: Whole = Field(default=4, ge=1, le=64)
    attention_window: Whole = Field(default=32, ge=1, le=4096)
    core_options: dict[str, Any] = {}
    set_hidden: tuple[Width, ...] = Field(default=(64, 64), min_length=1, max_length=32)
    set_attention: Whole = Field(default=0, ge=0, le=24)
    set_bins: Whole = Field(default=16, ge=0, le=256)
    graph_rounds: Whole = Field(default=3, ge=1, le=24)
    set_relative: Flag = False

    @field_validator("core", mode="before")
    @classmethod
    def _core_is_the_projects(cls, name: Any, info: Any) -> str:
        return known_core(name, info.context.cores)

    @field_validator("core_options")
    @classmethod
    def _options_fit_the_core(cls, options: dict[str, Any], info: Any) -> dict[str, Any]:
        if "core" not in info.data:
            return options
        return checked_options(info.data["core"], options, info.context.cores)

    @model_validator(mode="after")
    def _last_pick_is_known(self) -> Self:
        if self.set_relative and not self.prev_action:
            raise ValueError(
                "model.set_relative needs the row picked last. Set model.prev_action = true."
            )
        return self

    @model_validator(mode="after")
    def _heads_divide_the_core(self) -> Self:
        if self.core == "attention" and self.core_size % self.attention_heads:
            raise ValueError(
                f"model.attention_heads ({self.attention_heads}) must divide model.core_size "
                f"({self.core_size}). Change one of them."
            )
        return self


class TrainSettings(_Section):
    algorithm: Annotated[Literal["ppo", "appo", "impala"], Word] = "ppo"
    steps: Whole = Field(default=150_000, ge=1, le=10**12)
    seed: Whole = Field(default=0, ge=0, lt=2**31)
    workers: Whole = Field(default=0, ge=0, le=4096)
    envs_per_worker: Whole = Field(default=32, ge=1, le=4096)
    gpus: Whole = Field(default=0, ge=0, le=256)
    threads: Whole = Field(default=1, ge=1, le=256)
    batch_size: Whole = Field(default=2048, ge=1, le=2**22)
    minibatch_size: Whole = Field(default=256, ge=1, le=2**22)
    epochs: Whole = Field(default=4, ge=1, le=1000)
    lr: Real = Field(default=2e-3, ge=0)
    final_lr_share: Real = Field(default=0.05, ge=0, le=1)
    gamma: Real = Field(default=0.98, ge=0, le=1)
    entropy: Real = Field(default=0.01, ge=0)
    checkpoint_seconds: Real = Field(default=60.0, ge=0)
    runner: Annotated[Literal["batched", "stock"], Word] = "batched"

    anchor: Real = Field(default=1.0, ge=0)
    precision: Annotated[Literal["fp32", "bf16"], Word] = "fp32"
    gae_lambda: Real = Field(default=0.95, ge=0, le=1)
    value_weight: Real = Field(default=0.5, ge=0)
    overlap: Flag = False
    tries: Whole = Field(default=1, ge=1, le=4096)


class EvalSettings(_Section):
    every_steps: Whole = Field(default=0, ge=0, le=10**12)
    episodes: Whole = Field(default=32, ge=1, le=100_000)
    kwargs: dict[str, Any] = {}
    metric: Key = "return_mean"
    same_instances: Flag = False

    @property
    def sign(self) -> int:
        return -1 if self.metric.strip().startswith("-") else 1

    @property
    def figure(self) -> str:
        """The metric without its sign."""
        name = self.metric.strip().removeprefix("-").removeprefix("eval/")
        name = "return" if name == "auto" else name
        return f"{name}_mean" if name in ("return", "length") else name

    @property
    def of_an_episode(self) -> str:
        """The figure of one episode that the metric is the mean of."""
        return self.figure if self.figure.startswith("info/") else self.figure.removesuffix("_mean")

    def settled(self, has_exploitability: bool) -> Self:
        """The policy that wins the most from random play is easy to exploit."""
        is_exact = self.metric == "auto" and has_exploitability
        return self.model_copy(update={"metric": "-exploitability"}) if is_exact else self


def _names(teams: Any) -> Any:
    """RLlib's envs may number their players."""
    if not (isinstance(teams, list | tuple) and all(isinstance(t, list | tuple) for t in teams)):
        raise ValueError(
            'should be a list of teams, such as [["north", "south"], ["east", "west"]]'
        )
    names = [str(player) for team in teams for player in team]
    if len(set(names)) < len(names) or not all(teams):
        raise ValueError("should name no player twice, and have no empty team")
    return [list(map(str, team)) for team in teams]


def _word_or_path(value: Any) -> Any:
    return _word(value) if _word(value) in ("self", "pool", "random", "auto") else value


Opponent = Annotated[Key, BeforeValidator(_word_or_path)]


class PlayerSettings(_Section):
    opponents: Opponent = "self"
    judge_against: Opponent = "auto"
    teams: Annotated[tuple[tuple[str, ...], ...], BeforeValidator(_names)] = ()
    tell_seat: Flag = False
    kl: Real = Field(default=0.5, ge=0)
    renew_steps: Whole = Field(default=100_000, ge=1, le=10**12)
    extra_entropy: Real = Field(default=0.09, ge=0)
    final_entropy_share: Real = Field(default=0.45, ge=0, le=1)
    pool_size: Whole = Field(default=10, ge=1, le=100)
    kl_share: Real = Field(default=1.0, ge=0, le=1)
    bonus_share: Real = Field(default=1.0, ge=0, le=1)
    bonus: Annotated[Literal["entropy", "barrier"], Word] = "entropy"


class Settings(_Section):
    """Validate it with a `Project` as the context, as `reader.build_settings` does."""

    env: EnvSettings
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    eval: EvalSettings = EvalSettings()
    players: PlayerSettings = PlayerSettings()
    custom: SerializeAsAny[BaseModel] = Field(default={}, validate_default=True)
    rllib: dict[str, Any] = {}
    _project: Project
    _auto: frozenset[str] = frozenset()

    def model_post_init(self, context: Any) -> None:
        self._project = context

    @property
    def project(self) -> Project:
        return self._project

    @property
    def auto(self) -> frozenset[str]:
        """The settings that suit themselves to the env. Each holds a number all the same."""
        return self._auto

    @property
    def gamma(self) -> float:
        """The discount that training really uses."""
        overridden = self.rllib.get("gamma")
        return overridden if isinstance(overridden, int | float) else self.train.gamma

    def with_kwargs(self, kwargs: dict[str, Any]) -> Self:
        """For an env that gets these as well."""
        env = self.env.model_copy(update={"kwargs": self.env.kwargs | kwargs})
        return self.model_copy(update={"env": env})

    def at_stage(self, number: int) -> Self:
        """For the env as the curriculum has it then."""
        kwargs = dict(self.env.kwargs)
        for stage in self.env.curriculum[:number]:
            kwargs |= stage.kwargs
        env = self.env.model_copy(update={"kwargs": kwargs, "curriculum": ()})
        return self.model_copy(update={"env": env})

    def at_last_stage(self) -> Self:
        """The task that a policy is judged on."""
        return self.at_stage(len(self.env.curriculum))

    @field_validator("custom", mode="before")
    @classmethod
    def _custom_is_the_projects(cls, table: Any, info: Any) -> BaseModel:
        return info.context.custom.CustomSettings.model_validate(table)

    @model_validator(mode="after")
    def _metric_is_reported(self) -> Self:
        known = ["return_mean", "length_mean", *self.env.info_paths, *GAME_METRICS]
        if self.eval.figure not in known:
            raise ValueError(
                f"eval.metric is {self.eval.metric!r}, and should be one of {', '.join(known)}, "
                'with a "-" in front if less is better. env.info_keys adds to these.'
            )
        return self

    @model_validator(mode="after")
    def _tries_can_be_judged(self) -> Self:
        if self.train.tries > 1 and (self.train.algorithm, self.train.runner) != ("ppo", "batched"):
            raise ValueError(
                'train.tries needs train.algorithm = "ppo" and train.runner = "batched". Set those, '
                "or train.tries = 1."
            )
        return self

    @model_validator(mode="after")
    def _batches_nest(self) -> Self:
        minibatch = self.train.minibatch_size
        if minibatch > self.train.batch_size:
            raise ValueError(
                f"train.minibatch_size ({minibatch}) is larger than train.batch_size "
                f"({self.train.batch_size}). Lower the first or raise the second."
            )
        if minibatch < self.model.max_seq_len:
            raise ValueError(
                f"train.minibatch_size ({minibatch}) cannot hold one sequence of "
                f"model.max_seq_len ({self.model.max_seq_len}) steps. Raise the first or lower "
                "the second."
            )
        return self
