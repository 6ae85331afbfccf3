"""Gymnasium's `VectorEnv`: its reset modes, its batches, and one row of them."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from inspect import ismethod, signature
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from masked_rnn.errors import UserError
from masked_rnn.spaces.leaves import ABSENT

from .conventions import layers

NAME_THE_MODE = (
    'Set its metadata["autoreset_mode"] to SAME_STEP, NEXT_STEP or DISABLED, of '
    "gymnasium.vector.AutoresetMode."
)


class VectorAPI:
    def __init__(self, env: Any) -> None:
        for name in ("num_envs", "single_observation_space", "single_action_space"):
            if getattr(env, name, None) is None:
                raise UserError(f"The vector env has no {name}. Set that in its constructor.")
        self.env, self.size, self.layers = env, int(env.num_envs), list(layers(env))
        inner = self.layers[-1]
        self.has_copies = isinstance(inner, SyncVectorEnv | AsyncVectorEnv)
        # Those two write their mode into metadata that all envs of a class share.
        mode = inner.autoreset_mode if self.has_copies else env.metadata.get("autoreset_mode")
        self.mode, self.names_its_mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP), bool(mode)
        self._ended = np.zeros(self.size, bool)
        self.resets_rows = self.has_copies or self.mode is AutoresetMode.DISABLED
        self._in_copies: dict[str, bool] = {}
        self._needing: dict[str, bool] = {}

    def reset(self, seeds: Sequence[int | None]) -> tuple[Any, Any]:
        """A natively batched env takes only the first."""
        self._ended[:] = False
        with warnings.catch_warnings():  # `instances.py` finds that out, and seeds it otherwise
            warnings.filterwarnings("ignore", "EnvPool seeds are fixed")
            return _checked(self.env.reset(seed=list(seeds) if self.has_copies else seeds[0]))

    def reset_rows(self, flags: np.ndarray) -> tuple[Any, Any]:
        return _checked(self.env.reset(options={"reset_mask": flags.copy()}))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Any]:
        observation, rewards, terminated, truncated, info = _checked(self.env.step(actions))
        flags = self._each(terminated, bool, "terminated"), self._each(truncated, bool, "truncated")
        rewards = self._each(rewards, np.float64, "reward")
        if self.mode is AutoresetMode.NEXT_STEP and not self.has_copies:
            self._require_next_step(rewards, flags[0] | flags[1], info)
        return observation, rewards, *flags, info

    def attribute(self, name: str) -> Any:
        """Its own or its copies', with a row for each. `ABSENT` if there is none."""
        for layer in self.layers:
            if (found := getattr(layer, name, ABSENT)) is not ABSENT:
                return found
        return (
            (lambda *a, **k: list(self.layers[-1].call(name, *a, **k)))
            if self.copies_have(name)
            else ABSENT
        )

    def copies_have(self, name: str) -> bool:
        """To ask an async env for what it lacks would end its processes."""
        if name not in self._in_copies:
            inner = self.layers[-1]
            self._in_copies[name] = self.has_copies and all(inner.call("has_wrapper_attr", name))
        return self._in_copies[name]

    def needs_arguments(self, name: str) -> bool:
        """A method of an async env's copies. To call it without them would end the processes."""
        inner = self.layers[-1]
        if name not in self._needing and isinstance(inner, AsyncVectorEnv):
            with closing(inner.env_fns[0]()) as copy:
                method = copy.has_wrapper_attr(name) and copy.get_wrapper_attr(name)
            parameters = signature(method).parameters.values() if ismethod(method) else ()
            self._needing[name] = any(
                p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters
            )
        return self._needing.get(name, False)

    def info_of(self, info: Mapping[Any, Any], row: int) -> dict[Any, Any]:
        """The flags under `_KEY` say which rows have `KEY`."""
        flags = {f"_{key}" for key in info}
        return {
            key: self._share_of(value, row)
            for key, value in info.items()
            if key not in flags and (f"_{key}" not in info or info[f"_{key}"][row])
        }

    def final_info_of(self, info: Mapping[Any, Any], row: int) -> dict[Any, Any]:
        """Of a row that the env has reset in the same step."""
        own = self.info_of(info, row)
        return own.get("final_info") or own

    def final_observations(self, info: Any, rows: np.ndarray) -> list[Any]:
        """Of rows that the env has reset in the same step."""
        if "final_obs" not in info:
            raise UserError(
                'The vector env resets in the same step, so it must give info["final_obs"] when an '
                'episode ends. If it resets at the next step, correct metadata["autoreset_mode"].'
            )
        return [row_of(info["final_obs"], row) for row in rows.tolist()]

    def _share_of(self, value: Any, row: int) -> Any:
        """A value without an item for each row holds for all."""
        if isinstance(value, Mapping):
            return self.info_of(value, row)
        if isinstance(value, tuple) and all(map(self._has_rows, value)):
            return row_of(value, row)
        return value[row] if self._has_rows(value) else value

    def _has_rows(self, value: Any) -> bool:
        is_listed = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
        return is_listed and len(value) == self.size

    def _require_next_step(self, rewards: np.ndarray, ended: np.ndarray, info: Any) -> None:
        """Or each episode's first action would be drawn with no mask, and not be learned from."""
        has_played = not self.names_its_mode and (self._ended & (ended | (rewards != 0))).any()
        self._ended = ended
        if has_played or info.get("final_obs") is not None:
            sign = (
                "plays on right after an episode's end" if has_played else 'gives info["final_obs"]'
            )
            raise UserError(
                f"The vector env {sign}, so it seems not to reset at the next step. {NAME_THE_MODE}"
            )

    def _each(self, values: Any, dtype: Any, name: str) -> np.ndarray:
        array = np.array(np.asarray(values), dtype)
        if array.size != self.size:
            raise UserError(
                f"The vector env has {self.size} rows, and its step() gave a {name} of the shape "
                f"{array.shape}. Give one for each row, at every step."
            )
        return array.reshape(self.size)


def row_of(batch: Any, row: int) -> Any:
    """Dicts and tuples nest; an array or a list has an item for each row."""
    if isinstance(batch, Mapping):
        return {key: row_of(inner, row) for key, inner in batch.items()}
    if isinstance(batch, tuple):
        return tuple(row_of(inner, row) for inner in batch)
    return None if batch is None else batch[row]


def _checked(result: Any) -> Any:
    if not isinstance(result[-1], Mapping):
        raise UserError(
            f"A vector env's info must be a dict of arrays, not a {type(result[-1]).__name__}. Give "
            "{} if there is none, and leave out the wrapper DictInfoToList."
        )
    return result
