"""The project that the template starts from, for a program that has none of its own.

The template includes these files, and `network/` of either framework, so there is one source.
"""

import importlib
import importlib.util
import os

from masked_rnn.project import BackEnd, Project

from . import custom
from .config import configure


def default_project(back_end: BackEnd | None = None) -> Project:
    """Unless told, it takes torch if that is installed."""
    back_end = back_end or ("torch-new" if importlib.util.find_spec("torch") else "tensorflow")
    framework = back_end.partition("-")[0]
    if framework == "tensorflow":
        os.environ["TF_USE_LEGACY_KERAS"] = "1"  # RLlib needs Keras 2
    model = importlib.import_module(f"masked_rnn.{framework}.network.model")
    return Project(model.Network, model.CORES, custom, configure, back_end)
