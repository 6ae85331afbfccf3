"""The one wrapper between the user's env and everything else."""

from typing import Any

import numpy as np

from ..errors import Report, UserError, describe, raise_fault
from ..settings import Settings
from .bounds import bounds_of
from .layout import Layout
from .loading import load_env, with_own_wrapper
from .masks import MaskReader
from .packing import check_reward, copy_array


class CanonicalEnv:
    """Copies what the env gives at once: the next env to step may fill the very same arrays.

    `report` gets each fault. If it returns, play goes on with a harmless value instead.
    """

    def __init__(self, settings: Settings, report: Report = raise_fault) -> None:
        self.settings, self._report = settings, report
        self.env = with_own_wrapper(load_env(settings.env), settings)
        self.layout = Layout.of(self.env, settings)
        self.masks = MaskReader(settings.env, self.layout.actions, self.env)
        self._leaves = self.layout.leaves
        self.steps = 0  # of this episode
        # The latest of each, as the env gave them.
        self.observation: Any = None
        self.info: Any = None
        self.terminated = self.truncated = False  # never both
        # The copies. Their forms are checked, and their values not yet.
        self.arrays: list[np.ndarray] = []
        self.mask = self.masks.all_legal
        self.reward = 0.0

    def restart(self, seed: int | None = None) -> None:
        self.steps, self.terminated, self.truncated = 0, False, False
        try:
            self.observation, self.info = self.env.reset(seed=seed)
        except Exception as error:
            raise UserError(f"The env's reset() failed. {describe(error)}") from error
        self._copy(0.0)

    def advance(self, env_action: Any) -> None:
        self.steps += 1
        try:
            self.observation, reward, terminated, truncated, self.info = self.env.step(env_action)
            self.terminated, self.truncated = bool(terminated), bool(truncated and not terminated)
        except Exception as error:
            raise UserError(
                f"The env's step({env_action}) failed at step {self.steps} of an episode. "
                f"{describe(error)}"
            ) from error
        self._copy(reward)

    def give_up(self) -> None:
        """End an episode that has no legal action. One that has not begun is replaced."""
        if self.steps:
            self.terminated, self.mask = True, self.masks.all_legal
        else:
            self.restart()

    def report(self, fault: UserError) -> None:
        when = f"At step {self.steps} of an episode" if self.steps else "At step 0, after reset()"
        self._report(type(fault)(f"{when}: {fault}"))

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _copy(self, reward: Any) -> None:
        try:
            self.reward = check_reward(reward)
        except UserError as fault:
            self.report(fault)
            self.reward = 0.0
        self.mask = self.masks.all_legal
        try:
            if not (self.terminated or self.truncated):  # or no action follows
                self.mask = self.masks.find(self.observation, self.info)
        except UserError as fault:
            self.report(fault)
        except Exception as error:
            raise UserError(f"The env's action_masks() failed. {describe(error)}") from error
        self.arrays = []
        for leaf in self._leaves:
            try:
                self.arrays.append(copy_array(self.observation, leaf))
            except UserError as fault:
                self.report(fault)
                self.arrays.append(np.clip(0, *bounds_of(leaf, self.env.observation_space)))
