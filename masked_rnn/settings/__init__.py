"""config.toml as checked Python objects."""

from .reader import Overrides, load_settings
from .schema import EnvSettings, EvalSettings, ModelSettings, Settings, TrainSettings

__all__ = [
    "EnvSettings",
    "EvalSettings",
    "ModelSettings",
    "Overrides",
    "Settings",
    "TrainSettings",
    "load_settings",
]
