"""From the options that `check` and `train` share to settings."""

from argparse import Namespace
from pathlib import Path

from ..settings import Settings, load_settings

_SHORTHANDS = {"env": "env.id", "steps": "train.steps", "seed": "train.seed"}


def settings_from(arguments: Namespace, default_file: Path = Path("config.toml")) -> Settings:
    given = vars(arguments)
    shorthands = [
        f"{setting}={given[option]}"
        for option, setting in _SHORTHANDS.items()
        if given.get(option) is not None
    ]
    return load_settings(arguments.config or default_file, [*arguments.set, *shorthands])
