"""From the options that `check` and `train` share to settings."""

from argparse import Namespace

from ..settings import Settings, load_settings
from ..settings.reader import build_settings

_SHORTHANDS = {"env": "env.id", "steps": "train.steps", "seed": "train.seed"}


def settings_from(arguments: Namespace, stored: Settings | None = None) -> Settings:
    """Unless --config names a file, a resumed run's `stored` settings stand in for config.toml."""
    given = vars(arguments)
    shorthands = [
        f"{setting}={given[option]}"
        for option, setting in _SHORTHANDS.items()
        if given.get(option) is not None
    ]
    overrides = [*arguments.set, *shorthands]
    if stored and not arguments.config:
        return build_settings(stored.model_dump(by_alias=True), overrides)
    return load_settings(arguments.config or "config.toml", overrides)
