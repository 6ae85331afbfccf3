"""One array of an action: all of a plain action, or a part of a Dict or Tuple."""

import math
from functools import cached_property
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict

from masked_rnn.errors import UserError

from .leaves import KeyPath, path_name


class Part(BaseModel):
    """The network picks an index from 0 on each discrete axis, or a number in about [-1, 1]."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    kind: Literal["discrete", "multi_discrete", "multi_binary", "box"]
    shape: tuple[int, ...]
    dtype: str
    choices: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    path: KeyPath = ()
    given: tuple[KeyPath, ...] = ()  # the earlier part for each leading axis of its mask
    joint: bool = False  # its mask is one over the combinations of its axes
    has_mask: bool = False  # the env gives one for this part of a Dict or Tuple
    picks: tuple[str, ...] = ()  # for each axis, the name of the set whose rows it picks, or ""
    offset: int = 0  # the ordinary choices before the rows
    distinct: bool = False  # its axes share one mask, and no two make the same choice

    @classmethod
    def of(cls, space: gym.Space, path: KeyPath = ()) -> Self:
        common: dict[str, Any] = {"shape": space.shape, "dtype": str(space.dtype), "path": path}
        if isinstance(space, spaces.Discrete):
            choices, starts = _flat(space.n), _flat(space.start)
            return cls(kind="discrete", choices=choices, starts=starts, **common)
        if isinstance(space, spaces.MultiDiscrete):
            choices, starts = _flat(space.nvec), _flat(space.start)
            return cls(kind="multi_discrete", choices=choices, starts=starts, **common)
        if isinstance(space, spaces.MultiBinary):
            bits = math.prod(space.shape)
            return cls(kind="multi_binary", choices=(2,) * bits, starts=(0,) * bits, **common)
        if isinstance(space, spaces.Box):
            return cls(kind="box", low=_flat(space.low), high=_flat(space.high), **common)
        raise UserError(
            f"{type(space).__name__} action spaces are not supported. Use Discrete, MultiDiscrete, "
            "MultiBinary or Box, in any nest of Dict and Tuple."
        )

    @property
    def name(self) -> str:
        return path_name(self.path, "action")

    @property
    def axes(self) -> int:
        return len(self.choices) + len(self.low)

    @cached_property
    def centre_and_radius(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """What 0 and a step of 1 mean on each Box axis. An unbounded axis is not rescaled."""
        low, high = np.array(self.low), np.array(self.high)
        # The largest value of a dtype stands for infinity.
        infinite = 1e30 if np.dtype(self.dtype).kind == "f" else 2.0**63
        bounded = (np.abs(low) < infinite) & (np.abs(high) < infinite)
        first, last = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
        return _flat(np.clip((first + last) / 2, low, high)), _flat((last - first) / 2)

    @cached_property
    def limits(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """A Box's bounds, as floats that lie within it. A large integer may have been rounded up."""
        if np.dtype(self.dtype).kind == "f":
            return self.low, self.high
        low, high = np.array(self.low), np.array(self.high)
        first, last = (
            np.where(np.abs(bound) < 2**53, bound, np.nextafter(bound, inward))
            for bound, inward in ((low, high), (high, low))
        )
        return _flat(first), _flat(last)

    def to_env(self, actions: np.ndarray) -> Any:
        """[N,axes] in, and a sequence of the envs' own values out."""
        if self.kind == "discrete":
            return (actions[:, 0].astype(np.int64) + self.starts[0]).tolist()
        return self.batch_to_env(actions)

    def batch_to_env(self, actions: np.ndarray) -> np.ndarray:
        if self.kind == "box":
            centre, radius = self.centre_and_radius
            actions = np.clip(actions * radius + centre, *self.limits)
            if np.dtype(self.dtype).kind != "f":
                actions = np.rint(actions)
        else:
            actions = actions.astype(np.int64) + self.starts
        return actions.astype(self.dtype).reshape(-1, *self.shape)

    def from_env(self, value: Any) -> np.ndarray | None:
        """[axes], or None if it is outside the space. A Box's is clipped to its bounds."""
        try:
            flat = np.asarray(value, np.float64).ravel()
        except (TypeError, ValueError):
            return None
        if flat.size != self.axes or not np.isfinite(flat).all():
            return None
        if not self.choices:
            return self.unscaled(flat.clip(*self.limits))
        flat = flat - self.starts
        is_choice = (flat >= 0) & (flat < self.choices) & (flat % 1 == 0)
        return flat.astype(np.int64) if is_choice.all() else None

    def unscaled(self, given: np.ndarray) -> np.ndarray:
        """From a Box's own units to the network's."""
        centre, radius = map(np.array, self.centre_and_radius)
        return (given - centre) / np.where(radius, radius, 1.0)


def _flat(values: Any) -> tuple[Any, ...]:
    return tuple(np.ravel(values).tolist())
