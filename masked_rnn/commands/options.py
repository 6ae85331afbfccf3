"""The options that commands share."""

import copy
import shlex
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from masked_rnn.environ import locate
from masked_rnn.errors import UserError
from masked_rnn.project import Project
from masked_rnn.settings import Settings
from masked_rnn.settings.reader import assign, build_settings, read_toml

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
    given = vars(arguments)
    shorthands = [
        f"{setting}={given[option]}"
        for option, setting in _SHORTHANDS.items()
        if given.get(option) is not None
    ]
    if stored and not given.get("config"):
        table = stored.model_dump(by_alias=True)
    else:
        table = read_toml(locate(arguments.config or Path("config.toml")))
    for name, value in (inherited or {}).items():
        assign(table, name, copy.deepcopy(value))
    return build_settings(arguments.project, table, [*arguments.set, *shorthands])


def require_suffix(option: str, path: Path | None, *suffixes: str) -> None:
    """So that a slip overwrites no file of another kind."""
    if path and path.suffix.lower() not in suffixes:
        raise UserError(
            f"{option} must name a file that ends in {' or '.join(suffixes)}, not {path}."
        )


def command_for(project: Project, before: str, folder: Path, after: str = "") -> str:
    """One for the user to type next."""
    return f"{project.package} {before} {shlex.quote(str(folder))} {after}".strip()
