"""The one wrapper between the user's env and everything else."""

import math
import time
from typing import Any

import gymnasium as gym
import numpy as np

from ..errors import (
    FAILURES,
    EnvError,
    Report,
    UserError,
    describe,
    env_failed,
    raise_fault,
    warn_once,
)
from ..settings import Settings
from . import copies
from .bounds import bounds_of
from .context import FIRST, Place
from .conventions import layers
from .figures import Figures, read_info
from .layout import Layout
from .masks import MaskJudge, MaskReader
from .packing import check_reward, copy_array
from .seeds import another_seed
from .watchdog import watch_envs

DEFAULT_CUT = 10_000  # steps of an evaluation's episode, if the env declares no time limit
_MAX_FAILURES_IN_A_ROW = 10  # of one copy, with no episode finished in between


class CanonicalEnv:
    """Copies what the env gives at once: the next env to step may fill the very same arrays.

    `report` gets each fault in what it gives. If that returns, play goes on with a harmless value.
    """

    def __init__(
        self,
        settings: Settings,
        report: Report = raise_fault,
        place: Place = FIRST,
        env: gym.Env | None = None,
        like: Layout | None = None,  # that of an earlier copy, or of a stored policy
    ) -> None:
        watch_envs()
        self.settings, self._report, self.place = settings, report, place
        self.made = self.restarts = self._failures_in_a_row = self._seed = 0
        self._make(like, env)
        self.leaves = self.layout.leaves
        self._limit = settings.env.max_episode_steps or math.inf
        self.cut_at = math.inf  # a limit of the caller's, which is no part of the task
        self.steps = 0  # of this episode
        # The latest of each, as the env gave them.
        self.observation: Any = None
        self.info: Any = None
        self.terminated = self.truncated = False  # never both
        self.was_cut = self.was_dropped = False  # why it is truncated, if not by the task
        # The copies. Their forms are checked, and their values not yet.
        self.arrays: list[np.ndarray] = []
        self.mask = self.masks.all_legal
        self.reward = 0.0
        self.last_info: Figures = {}  # env.info_keys, once an episode has ended

    def cut_endless_episodes(self, steps: int | None = None) -> None:
        has_limit = any(isinstance(layer, gym.wrappers.TimeLimit) for layer in layers(self.env))
        self.cut_at = steps or (math.inf if has_limit or self._limit < math.inf else DEFAULT_CUT)

    def restart(self, seed: int | None = None) -> None:
        self.steps, self.terminated, self.truncated = 0, False, False
        self.was_cut = self.was_dropped = False
        while True:
            try:
                if not self._is_open:
                    self._make(self.layout)
                    seed = another_seed(self._seed, self.restarts) if seed is None else seed
                return self._reset(seed)
            except EnvError as fault:
                self._survive(fault)
                seed = None
                time.sleep(0.1 * (self._failures_in_a_row - 1))  # a server may be on its way back

    def advance(self, env_action: Any) -> None:
        self.steps += 1
        try:
            try:
                self.observation, reward, terminated, truncated, self.info = self.env.step(
                    env_action
                )
                self.terminated = bool(terminated)
                self.truncated = not terminated and bool(truncated or self.steps >= self._limit)
            except FAILURES as error:
                what = f"The env's step({env_action}) failed at step {self.steps} of an episode."
                raise env_failed(what, error) from error
            if self.steps >= self.cut_at and not (self.terminated or self.truncated):
                self.truncated = self.was_cut = True
            self._copy(reward)
        except EnvError as fault:
            self._survive(fault)
            # The last good arrays stand, so that the steps before bootstrap from their value.
            self.terminated, self.truncated, self.was_dropped = False, True, True
            self.reward, self.info, self.mask = 0.0, {}, self.masks.all_legal

    def give_up(self) -> None:
        """End an episode that has no legal action. One that has not begun is replaced."""
        warn_once(
            'A mask had no legal action, which ends its episode: env.empty_mask is "end_episode".'
        )
        if self.steps:
            self.terminated, self.mask = True, self.masks.all_legal
            self._end_episode()
        else:
            self.restart()

    def report(self, fault: UserError) -> None:
        when = f"At step {self.steps} of an episode" if self.steps else "At step 0, after reset()"
        self._report(type(fault)(f"{when}: {fault}"))

    def release(self) -> gym.Env:
        """The env itself, still open. This wrapper is done with it."""
        self._is_open = False
        copies.let_go(self.env)
        return self.env

    def close(self) -> None:
        if self._is_open:
            copies.close_env(self.release())

    def _make(self, like: Layout | None, given: gym.Env | None = None) -> None:
        settings = self.settings
        env = copies.make_copy(settings, self.place) if given is None else given
        layout = Layout.of(env, settings, like)
        if self.made:
            self.layout.require_alike(layout)
        self.layout: Layout = layout
        self.masks = MaskReader(settings.env, layout.actions, env)
        is_unmasked = settings.env.mask == "none" and layout.actions.choices
        self.judge = MaskJudge(settings.env, layout.actions, env) if is_unmasked else None
        copies.hold(env, self)
        self.env, self._is_open, self.made = env, True, self.made + 1

    def _reset(self, seed: int | None) -> None:
        self._seed = self._seed if seed is None else seed
        try:
            self.observation, self.info = self.env.reset(seed=seed)
        except FAILURES as error:
            raise env_failed("The env's reset() failed.", error) from error
        self._copy(0.0)

    def _survive(self, fault: EnvError) -> None:
        if self.settings.env.on_error == "stop":
            raise fault
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _MAX_FAILURES_IN_A_ROW:
            raise UserError(
                f"The env has failed {_MAX_FAILURES_IN_A_ROW} times without finishing an episode, "
                f'which is the limit of env.on_error = "restart". The last time: {fault}'
            ) from fault
        if not self.restarts:
            warn_once(f"The env failed, and is made anew. {describe(fault.__cause__ or fault)}")
        self.restarts += 1
        self.close()

    def _end_episode(self) -> None:
        self._failures_in_a_row = 0
        self.last_info = read_info(self.info, self.settings.env.info_paths)

    def _copy(self, reward: Any) -> None:
        try:
            self.reward = check_reward(reward)
        except UserError as fault:
            self.report(fault)
            self.reward = 0.0
        self.mask = self.masks.all_legal
        try:
            if self.terminated or self.truncated:  # no action follows
                self._end_episode()
            elif self.judge:
                self.judge.read(self.observation, self.info)
            else:
                self.mask = self.masks.find(self.observation, self.info)
        except UserError as fault:
            self.report(fault)
        except FAILURES as error:
            raise env_failed("The env's action_masks() failed.", error) from error
        self.arrays = []
        for leaf in self.leaves:
            try:
                self.arrays.append(copy_array(self.observation, leaf))
            except UserError as fault:
                self.report(fault)
                self.arrays.append(np.clip(0, *bounds_of(leaf, self.env.observation_space)))
