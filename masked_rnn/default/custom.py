"""Your own parts. Each is one class or function here, and needs no edit to another file.

The template's docs/customizing.md has an example of each. `check` shows the layers that result.
Keep the four names below. Of this package, import only network/ and env.py: the rest imports this.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
from pydantic import BaseModel


class CustomSettings(BaseModel, extra="forbid", frozen=True):
    """Each field is a setting under [custom] in config.toml. Give it a type and a default."""


def wrap_env(env: gym.Env, custom: CustomSettings) -> gym.Env:
    """Wraps each copy of the env in `check`, `train` and `evaluate`."""
    return env


# A key of the observation, or a tuple of nested keys -> a class with an `output_size`.
# It is built as Encoder(array, spec), and turns N steps [N, *array.shape] into [N, output_size].
ENCODERS: dict[Any, Callable[..., Any]] = {}

# A name -> a function of `masked_rnn.Steps`, or a module that is built as Loss(network).
# Its result is added to the loss, and logged as loss/NAME. For torch on RLlib's new API stack.
LOSSES: dict[str, Callable[..., Any]] = {}

# A core goes into CORES of network/cores.py, from here as well: CORES["name"] = MyCore.
