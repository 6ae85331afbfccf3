"""The options that commands share."""

import copy
import shlex
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from masked_rnn.errors import UserError
from masked_rnn.project import Project
from masked_rnn.settings import Settings
from masked_rnn.settings.given_env import Factory
from masked_rnn.settings.reader import (
    as_given,
    assign,
    build_settings,
    parse_override,
    read_config,
    stored_settings,
)
from masked_rnn.storage.policy import acting_settings, holds_all_settings
from masked_rnn.storage.run import Run
from masked_rnn.storage.trust import Named, foreign_code

_SHORTHANDS = {
    "env": "env.id",
    "steps": "train.steps",
    "seed": "train.seed",
    "against": "players.judge_against",
}


def settings_from(
    arguments: Namespace, stored: Settings | None = None, inherited: Mapping[str, Any] | None = None
) -> Settings:
    """Unless --config names a file, a run's `stored` settings stand in for config.toml.

    `inherited` ones, by dotted name, come between that and the options.
    """
    return build_settings(arguments.project, table_from(arguments, stored, inherited))


def table_from(
    arguments: Namespace, stored: Settings | None = None, inherited: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """A function may give a table as `config`, and a program with no project has `defaults`."""
    config, defaults = (vars(arguments).get(name) for name in ("config", "defaults"))
    source = config or stored or defaults or Path("config.toml")
    if isinstance(source, Settings):
        table = as_given(source)
    else:
        table = read_config(source) if isinstance(source, Path) else copy.deepcopy(source)
    for name, value in (*(inherited or {}).items(), *_overrides(arguments)):
        assign(table, name, copy.deepcopy(value))
    return table


def named_by(arguments: Namespace) -> dict[str, Any]:
    """The settings that the options give, by dotted name."""
    return {name: x.id if isinstance(x, Factory) else x for name, x in _overrides(arguments)}


def _overrides(arguments: Namespace) -> list[tuple[str, Any]]:
    """The command line gives text, and a function gives pairs."""
    given = vars(arguments)
    shorthands = [
        f"{setting}={given[option]}"
        for option, setting in _SHORTHANDS.items()
        if given.get(option) is not None
    ]
    return [parse_override(x) if isinstance(x, str) else x for x in (*arguments.set, *shorthands)]


def as_trained(stored: Settings, path: Path) -> Settings | None:
    """A loaded policy's settings, with the rest from its run. None if it has left its run."""
    if holds_all_settings(stored):
        return stored
    if not (run := Run.around(path)):
        return None
    table = run.saved_settings()
    for name, value in acting_settings(stored, stored.custom.model_fields_set).items():
        assign(table, name, value)
    return stored_settings(stored.project, table, run.config)


def foreign_in(
    settings: Settings, arguments: Namespace, path: Path, predates_record: bool
) -> list[Named]:
    """What may name code, and has only the run at `path` to vouch for it."""
    if arguments.trust:
        return []
    run = Run.around(path)
    return foreign_code(settings, run.folder if run else path, named_by(arguments), predates_record)


def require_suffix(option: str, path: Path | None, *suffixes: str) -> None:
    """So that a slip overwrites no file of another kind."""
    if path and path.suffix.lower() not in suffixes:
        raise UserError(
            f"{option} must name a file that ends in {' or '.join(suffixes)}, not {path}."
        )


def command_for(project: Project, before: str, folder: Path, after: str = "") -> str:
    """One for the user to type next."""
    return f"{project.package} {before} {shlex.quote(str(folder))} {after}".strip()
