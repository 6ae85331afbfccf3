"""Action masks with recurrent models in Ray RLlib: the runtime of a generated project."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import MaskError, ObservationError, UserError
from .old_pickles import read_old_pickles
from .project import Project
from .spec import ArraySpec, NetworkSpec, Steps

if TYPE_CHECKING:
    from .agent import Agent, Decision, State
    from .cluster.session import start_private_ray
    from .commands.cli import run_command
    from .commands.functions import evaluate, solve, train
    from .rllib.config import build_config
    from .settings import Overrides, Settings, load_settings

__all__ = [
    "Agent",
    "ArraySpec",
    "Decision",
    "MaskError",
    "NetworkSpec",
    "ObservationError",
    "Overrides",
    "Project",
    "Settings",
    "State",
    "Steps",
    "UserError",
    "build_config",
    "evaluate",
    "load_settings",
    "read_old_pickles",
    "run_command",
    "solve",
    "start_private_ray",
    "train",
]

# Imported when first used, so that a network needs no Gymnasium, and an Agent no Ray.
_HOMES = {
    **dict.fromkeys(["Agent", "Decision", "State"], "agent"),
    **dict.fromkeys(["Overrides", "Settings", "load_settings"], "settings"),
    **dict.fromkeys(["evaluate", "solve", "train"], "commands.functions"),
    "build_config": "rllib.config",
    "run_command": "commands.cli",
    "start_private_ray": "cluster.session",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
