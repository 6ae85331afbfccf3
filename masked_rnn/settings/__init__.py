"""config.toml as checked Python objects."""

from .reader import Overrides, load_settings
from .schema import EnvSettings, ModelSettings, Settings, TrainSettings

__all__ = [
    "EnvSettings",
    "ModelSettings",
    "Overrides",
    "Settings",
    "TrainSettings",
    "load_settings",
]
