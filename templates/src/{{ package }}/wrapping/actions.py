"""The env's action space, and the plainer one that the network acts in."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict

from ..errors import UserError


class Actions(BaseModel):
    """The network picks an index from 0 on each discrete axis, or a number in about [-1, 1]."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    kind: Literal["discrete", "multi_discrete", "multi_binary", "box"]
    shape: tuple[int, ...]
    dtype: str
    choices: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    @classmethod
    def of(cls, space: gym.Space) -> Self:
        common: dict[str, Any] = {"shape": space.shape, "dtype": str(space.dtype)}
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
            f"{type(space).__name__} action spaces are not supported. Use Discrete, "
            "MultiDiscrete, MultiBinary or Box; a Dict or Tuple of Discretes is a MultiDiscrete."
        )

    @property
    def network_space(self) -> gym.Space:
        if not self.choices:
            return spaces.Box(-np.inf, np.inf, (len(self.low),), np.float32)
        if len(self.choices) == 1:
            return spaces.Discrete(self.choices[0])
        return spaces.MultiDiscrete(list(self.choices))

    @property
    def network_shape(self) -> tuple[int, ...]:
        return () if len(self.choices) == 1 else (len(self.choices) + len(self.low),)

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        """Where each axis starts in the flat mask and logits."""
        return tuple(np.cumsum([0, *self.choices[:-1]]).tolist())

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

    def to_env(self, action: Any) -> Any:
        return self.many_to_env(np.asarray(action)[None])[0]

    def many_to_env(self, actions: np.ndarray) -> Any:
        """A row per env in, and a sequence of the envs' own actions out."""
        if self.kind == "discrete":
            return (actions + self.starts[0]).tolist()
        actions = actions.reshape(len(actions), -1)
        if self.kind == "box":
            centre, radius = self.centre_and_radius
            actions = np.clip(actions * radius + centre, *self.limits)
            if np.dtype(self.dtype).kind != "f":
                actions = np.rint(actions)
        else:
            actions = actions + self.starts
        return actions.astype(self.dtype).reshape(-1, *self.shape)

    def from_env(self, action: Any) -> np.ndarray:
        """The network's action for one of the env's. A Box's is clipped to its bounds."""
        try:
            flat = np.asarray(action, np.float64).ravel()
        except (TypeError, ValueError):
            flat = np.empty(0)
        if flat.size == len(self.choices) + len(self.low) and np.isfinite(flat).all():
            if not self.choices:
                return self._unscaled(flat.clip(*self.limits))
            flat = flat - self.starts
            if ((flat >= 0) & (flat < self.choices) & (flat % 1 == 0)).all():
                return flat.astype(np.int64).reshape(self.network_shape)
        raise UserError(f"{action!r:.80} is outside the action space.")

    def as_input(self, actions: Sequence[Any]) -> np.ndarray:
        """As the next step's input: an index from 1, or what a Box env was given. None gives 0."""
        axes = len(self.choices) + len(self.low)
        taken = np.array([action is not None for action in actions])[:, None]
        rows = np.array([np.zeros(axes) if a is None else np.ravel(a) for a in actions])
        if self.choices:
            return (taken * (rows + 1)).astype(np.int32)
        given = self.many_to_env(rows).reshape(rows.shape)
        return (taken * self._unscaled(given).clip(-1.0, 1.0)).astype(np.float32)

    def _unscaled(self, given: np.ndarray) -> np.ndarray:
        """From a Box's own units to the network's."""
        centre, radius = map(np.array, self.centre_and_radius)
        return (given - centre) / np.where(radius, radius, 1.0)

    def are_legal(self, actions: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Each has a row per env."""
        if not self.choices:
            return np.ones(len(actions), bool)
        columns = actions.reshape(len(actions), -1) + self.offsets
        return masks[np.arange(len(masks))[:, None], columns].all(axis=1)

    def choose(self, logits: np.ndarray, rng: np.random.Generator | None) -> Any:
        """The likeliest action, or with `rng` a sample. `logits` may have a row per env."""
        if not self.choices:
            mean, log_std = np.split(logits, 2, axis=-1)
            return mean if rng is None else rng.normal(mean, np.exp(log_std))
        if rng is not None:
            logits = logits + rng.gumbel(size=logits.shape)
        if len(self.choices) == 1:
            return logits.argmax(axis=-1)
        axes = np.split(logits, self.offsets[1:], axis=-1)
        return np.stack([axis.argmax(axis=-1) for axis in axes], axis=-1)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Flat like the mask. Each axis sums to 1."""
        axes = np.split(logits.astype(np.float64), self.offsets[1:], axis=-1)
        weights = [np.exp(axis - axis.max(axis=-1, keepdims=True)) for axis in axes]
        return np.concatenate([axis / axis.sum(axis=-1, keepdims=True) for axis in weights], -1)

    def random(self, mask: np.ndarray, rng: np.random.Generator) -> Any:
        """A random legal action."""
        if not self.choices:
            return rng.uniform(-1.0, 1.0, len(self.low))
        return self.choose(np.where(mask > 0, 0.0, -np.inf), rng)


def _flat(values: Any) -> tuple[Any, ...]:
    return tuple(np.ravel(values).tolist())
