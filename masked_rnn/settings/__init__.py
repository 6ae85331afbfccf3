"""config.toml as checked Python objects."""

from .reader import load_settings
from .schema import EnvSettings, ModelSettings, Settings, TrainSettings

__all__ = ["EnvSettings", "ModelSettings", "Settings", "TrainSettings", "load_settings"]
