"""Read config.toml and `--set` overrides, and word what is wrong with them."""

import logging
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError

from masked_rnn.environ import locate
from masked_rnn.errors import UserError, nearest
from masked_rnn.project import Project

from .auto import Reach, resolved, take_auto
from .given_env import Factory, factory_of
from .schema import (
    EnvSettings,
    EvalSettings,
    ModelSettings,
    PlayerSettings,
    Settings,
    TrainSettings,
)

CONFLICT_MARKER = re.compile(r"^(<{7}|>{7})( |\r?$)", re.MULTILINE)

_SECTIONS: dict[str, type[BaseModel]] = {
    "env": EnvSettings,
    "model": ModelSettings,
    "train": TrainSettings,
    "eval": EvalSettings,
    "players": PlayerSettings,
}
_TEXT_SETTINGS = {
    "env.id",
    "env.obs_key",
    "env.mask_key",
    "players.opponents",
    "players.judge_against",
}
_PLAIN_WORDS = {
    "tuple_type": "should be a list, in square brackets",
    "dict_type": "should be a table",
    "model_type": "should be a table",
    "int_parsing": "should be a whole number",
    "int_from_float": "should be a whole number",
    "int_type": "should be a whole number",
    "float_parsing": "should be a number",
    "string_type": "should be text, in quotes",
    "string_too_short": "should have a character or more",
    "bool_type": "should be true or false",
}

_MOST_LEVELS = 64  # far fewer than would exhaust the stack of a parser, a copy or a writer
TOO_DEEP = f"is nested more than {_MOST_LEVELS} levels deep"

Overrides = Iterable[str] | Mapping[str, Any]

logger = logging.getLogger(__name__)


def load_settings(
    project: Project, path: str | Path = "config.toml", overrides: Overrides = ()
) -> Settings:
    """`overrides` is `["train.lr=1e-3"]`, as on the command line, or `{"train.lr": 1e-3}`."""
    return build_settings(project, read_config(Path(path)), overrides)


def read_config(path: Path) -> dict[str, Any]:
    """The user's, or that of a run which is to be trained again."""
    table = read_toml(path := locate(path))
    if path.name == "config.toml" and path.with_name("metrics.jsonl").exists():
        _migrate_anchor(table)
    return table


def build_settings(project: Project, table: dict[str, Any], overrides: Overrides = ()) -> Settings:
    """`env.id` may be a class or a function."""
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(parse_override, overrides)
    for name, value in pairs:
        assign(table, name, value)
    if is_too_deep(table):
        raise UserError(f"A setting {TOO_DEEP}. Flatten it.")
    auto, factory = take_auto(table), _take_factory(table)
    try:
        settings = Settings.model_validate(table, context=project)
    except ValidationError as error:
        raise UserError("\n".join(_explain(each, project) for each in error.errors())) from None
    settings._auto, settings.env._factory = auto, factory
    if settings.env.stage_at(0):  # so that env.kwargs are always those of the start
        env = settings.at_stage(1).env.model_copy(
            update={"curriculum": settings.env.curriculum[1:]}
        )
        settings = settings.model_copy(update={"env": env})
    return resolved(settings, Reach())


def as_given(settings: Settings) -> dict[str, Any]:
    """A table from which `build_settings` makes the same again."""
    table = settings.model_dump(by_alias=True)
    table["env"]["kwargs"], table["rllib"] = _copied(settings.env.kwargs), _copied(settings.rllib)
    if settings.env.factory:
        table["env"]["id"] = settings.env.factory
    for name in settings.auto:
        assign(table, name, "auto")
    return table


def _copied(value: Any) -> Any:
    """Only the tables. A program's own objects stay as they are."""
    return {key: _copied(x) for key, x in value.items()} if type(value) is dict else value


def _take_factory(table: dict[str, Any]) -> Factory | None:
    """It leaves an id in its place."""
    if not (isinstance(env := table.get("env"), dict) and "id" in env):
        return None
    if factory := factory_of(env["id"]):
        env["id"] = factory.id
    return factory


def load_stored_settings(project: Project, path: Path) -> Settings:
    table = read_toml(path)
    for name in _drop_retired(table, project):
        logger.warning(
            "%s has %s, which is passed over.%s", path, name, _nearest_setting(name, project)
        )
    return stored_settings(project, table, path)


def stored_settings(project: Project, table: dict[str, Any], file: Path) -> Settings:
    _drop_retired(table, project)
    _migrate_anchor(table)
    try:
        return build_settings(project, table)
    except UserError as fault:
        raise UserError(
            f"{file} has settings that this project does not take. Restore what they need in "
            f"custom.py or network/, or run `copier update`.\n{fault}"
        ) from None


def as_table(settings: Settings) -> dict[str, Any]:
    """For TOML, which lacks types that the user's own settings may have."""
    own = {"model", "custom"}
    plain = settings.model_dump(mode="json", include=own, by_alias=True, exclude_none=True)
    return settings.model_dump() | plain


def require_storable(settings: Settings) -> None:
    """A program may give values that a run's config.toml cannot hold."""
    for section, keys in as_table(settings).items():
        for key, value in keys.items():
            try:
                tomli_w.dumps({key: value})
            except TypeError as error:
                fix = 'Name a class as text, such as "__main__.MyCallback".'
                if section != "rllib":
                    fix = "Give the env as a function that holds it: lambda: MyEnv(table=table)."
                raise UserError(
                    f"A run stores its settings as TOML, which cannot hold {section}.{key}: "
                    f"{error}. {fix}"
                ) from None


def _sections(project: Project) -> dict[str, type[BaseModel]]:
    return _SECTIONS | {"custom": project.custom.CustomSettings}


def _migrate_anchor(table: dict[str, Any]) -> None:
    """A run with no `value_weight` gave some cores a fifth of its anchor, or is from before that loss."""
    train, model = table.get("train"), table.get("model")
    if isinstance(train, dict) and isinstance(model, dict) and "value_weight" not in train:
        anchor = train.setdefault("anchor", 0.0)
        if model.get("core") in ("lstm", "gru", "none") and isinstance(anchor, int | float):
            train["anchor"] = anchor / 5


def _drop_retired(table: dict[str, Any], project: Project) -> list[str]:
    """A run outlives a key by which no policy acts, and one that the user has removed."""
    dropped = []
    for section in ("train", "eval", "custom"):
        known = {
            field.alias or key for key, field in _sections(project)[section].model_fields.items()
        }
        if isinstance(stored := table.get(section), dict):
            dropped += [f"{section}.{key}" for key in stored if key not in known]
            table[section] = {key: value for key, value in stored.items() if key in known}
    return dropped


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror}. Run from the project's root, or name a file "
            "with --config."
        ) from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    if marker := CONFLICT_MARKER.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        raise UserError(
            f"{path}, line {line}: a conflict marker ({marker[1]}) is left from `copier update` "
            "or a merge. Keep the lines that you want, and delete the markers."
        )
    try:
        return parse_toml(text, str(path))
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"line (\d+)", str(error))
        lines = text.split("\n")[: int(place[1])] if place else text.rstrip().split("\n")
        raise UserError(
            f"{path} is not valid TOML: {error}, in {_last_line(lines)!r:.120}. Use plain spaces, "
            'and put text in straight quotes, as in core = "lstm".'
        ) from None


def _last_line(lines: list[str]) -> str:
    """Without the value, if that is an argument of the env: it may be a secret."""
    heading, key = (
        next((found[1] for line in reversed(lines) if (found := re.match(start, line))), "")
        for start in (r"\s*\[+([\w.]+)\]", r"\s*([\w.-]+)\s*=")
    )
    return f"{key} = ..." if re.search("kwargs|curriculum", heading + key) else lines[-1]


def parse_toml(text: str, source: str) -> dict[str, Any]:
    with suppress(RecursionError):
        if not is_too_deep(table := tomllib.loads(text)):
            return table
    raise UserError(f"{source} {TOO_DEEP}. Flatten it.")


def is_too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(_MOST_LEVELS):
        holders = (x.values() if isinstance(x, dict) else x for x in level)
        level = [x for held in holders for x in held if isinstance(x, dict | list | tuple)]
    return bool(level)


def parse_override(override: str) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in override.partition("="))
    if not equals or "." not in name:
        raise UserError(f"--set takes section.key=value, such as train.lr=1e-3, not {override!r}.")
    # As a bare word, "False" would reach an env as text, which is true.
    literal = text.lower() if text.lower() in ("true", "false") else text
    try:
        value = parse_toml(f"value = {literal}", f"The value of {name:.60}")["value"]
    except tomllib.TOMLDecodeError:
        return name, text
    is_path = name.endswith("_key") and isinstance(value, list)
    stays_text = name in _TEXT_SETTINGS and not (isinstance(value, str) or is_path)
    return name, text if stays_text else value


def assign(table: dict[str, Any], name: str, value: Any) -> None:
    *parents, key = name.split(".")
    if len(parents) > _MOST_LEVELS:
        raise UserError(f"{name:.60}... {TOO_DEEP}. Flatten it.")
    for parent in parents:
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise UserError(f"Cannot set {name}: {parent} is a value, not a table.")
    table[key] = value


def _explain(problem: Mapping[str, Any], project: Project) -> str:
    name = ".".join(part for part in problem["loc"] if isinstance(part, str))
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if problem["type"] == "extra_forbidden":
        return f"There is no setting {name}.{_nearest_setting(name, project)}"
    if problem["type"] == "missing" and name.startswith("custom."):
        return f"{name} is missing. Give it a default in custom.py, which earlier runs need too."
    if problem["type"] == "missing":
        return f'{name} is missing. Name an env with --env, or with id = "..." under [env].'
    if problem["type"] == "value_error" and "." not in name:
        return message
    may_be_secret = name.endswith((".kwargs", ".curriculum")) or "kwargs" in repr(problem["input"])
    found = "" if may_be_secret else f", not {problem['input']!r}"
    return f"{name} {_PLAIN_WORDS.get(problem['type'], message)}{found}."


def _nearest_setting(name: str, project: Project) -> str:
    """Looks in every section, since a setting under the wrong heading is as common as a typo."""
    homes = {
        key: section for section, cls in _sections(project).items() for key in cls.model_fields
    }
    key = nearest(name.rpartition(".")[2], [*homes, *Settings.model_fields])
    if key is None and name.startswith("custom."):
        return " Declare it as a field of CustomSettings in custom.py."
    if key is None:
        return " RLlib's own settings go under [rllib]."
    return f" Did you mean {homes[key]}.{key}?" if key in homes else f" Did you mean [{key}]?"
