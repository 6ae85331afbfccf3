"""A vector env as a single env, for all that plays only one: random play, a teacher, a video."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array

from masked_rnn.errors import FAILURES
from masked_rnn.settings import EnvSettings
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.leaves import ABSENT

from .vector_api import VectorAPI, row_of
from .vector_masks import VectorMasks


class FirstRow(gym.Env):
    """Any further rows play legal actions at random, or the first row's until the mask is known."""

    def __init__(self, env: Any, settings: EnvSettings, is_fixed: bool) -> None:
        """One that `is_fixed` has chosen its number of rows itself."""
        self.vector, self.is_fixed = VectorAPI(env), is_fixed
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self.metadata, self.render_mode = env.metadata, getattr(env, "render_mode", None)
        self.read_masks(settings, Actions.of(self.action_space))
        self._rng = np.random.default_rng(0)

    def read_masks(self, settings: EnvSettings, actions: Actions) -> None:
        lenient = {"empty_mask": "allow_all"} | (
            {"mask": "auto"} if settings.mask == "none" else {}
        )
        self._actions = actions
        self._masks = VectorMasks(settings.model_copy(update=lenient), actions, self.vector)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self._rng = self._rng if seed is None else np.random.default_rng([seed, 2])
        observation, info = self.vector.reset([seed] * self.vector.size)
        self._legal = self._legal_in(observation, info, np.ones(self.vector.size, bool))
        return row_of(observation, 0), self.vector.info_of(info, 0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        vector = self.vector
        observation, rewards, terminated, truncated, info = vector.step(self._for_all(action))
        ended, rest = terminated | truncated, (rewards[0], terminated[0], truncated[0])
        if vector.mode is AutoresetMode.SAME_STEP and ended[0]:
            return (
                vector.final_observations(info, np.array([0]))[0],
                *rest,
                vector.final_info_of(info, 0),
            )
        result = row_of(observation, 0), *rest, vector.info_of(info, 0)
        self._legal = self._legal_in(
            observation, info, ~ended | (vector.mode is AutoresetMode.SAME_STEP)
        )
        if vector.mode is AutoresetMode.DISABLED and ended.any() and not ended[0]:
            renewed = self._legal_in(*vector.reset_rows(ended), ended)
            if self._legal is not None and renewed is not None:
                self._legal[ended] = renewed[ended]
        return result

    def render(self) -> Any:
        frames = self.vector.env.render()
        return frames[0] if isinstance(frames, list | tuple) or np.ndim(frames) == 4 else frames

    def close(self) -> None:
        self.vector.env.close()

    def __getattr__(self, name: str) -> Any:
        """The first row of a method or an array, which may be the mask."""
        found = ABSENT if name.startswith("_") or name == "vector" else self.vector.attribute(name)
        if callable(found) and not self.vector.needs_arguments(name):
            return lambda: row_of(found(), 0)
        with suppress(TypeError, IndexError):
            return row_of(found, 0)
        raise AttributeError(name)

    def __dir__(self) -> Iterable[str]:
        copies = getattr(self.vector.layers[-1], "envs", ())[:1]
        layers = (*self.vector.layers, *copies, *(copy.unwrapped for copy in copies))
        return [name for layer in layers for name in dir(layer) if not name.startswith("_")]

    def _legal_in(self, observation: Any, info: Any, due: np.ndarray) -> np.ndarray | None:
        if self.vector.size > 1:
            with suppress(*FAILURES):  # the first row's own reader names the fault
                return self._masks.check(self._masks.of_rows(observation, info, due))
        return None

    def _for_all(self, action: Any) -> Any:
        actions = [action] * self.vector.size
        if self._legal is not None:
            actions[1:] = self._actions.many_to_env(
                self._actions.random_each(self._legal[1:], self._rng)
            )
        empty = create_empty_array(self.action_space, self.vector.size)
        return concatenate(self.action_space, actions, empty)
