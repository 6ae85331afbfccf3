"""The one wrapper between the user's env and everything else."""

from typing import Any

import numpy as np

from ..errors import EmptyMaskError, UserError, describe
from ..settings import Settings
from .layout import Layout
from .loading import load_env
from .masks import MaskReader
from .packing import Packer, Report, check_reward, raise_fault


class CanonicalEnv:
    """Takes the network's actions, and gives checked, packed vectors that are not yet normalised.

    `report` gets each fault. If it returns, play goes on with a harmless value instead.
    """

    def __init__(self, settings: Settings, report: Report = raise_fault) -> None:
        self.env = load_env(settings.env)
        self.layout = Layout.of(self.env, settings)
        self.masks = MaskReader(settings.env, self.layout.actions, self.env)
        bounded_by = self.env.observation_space if settings.env.check_bounds else None
        self.packer = Packer(self.layout, bounded_by)
        self._report = report
        self._empty_mask_ends = settings.env.empty_mask == "end_episode"
        self.steps = 0  # of this episode
        self.illegal_actions = 0
        # The latest of each, as the env gave them.
        self.observation: Any = None
        self.reward: Any = 0.0
        self.info: Any = None
        self.terminated = self.truncated = False  # never both
        self.mask = self.masks.all_legal  # flat and checked

    def reset(self, seed: int | None = None) -> np.ndarray:
        self.restart(seed)
        return self.observe(None)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool]:
        """Gives the vector, the reward, terminated and truncated."""
        self.illegal_actions += not self.layout.actions.is_legal(action, self.mask)
        self.advance(self.layout.actions.to_env(action))
        return self.observe(action), self.reward, self.terminated, self.truncated

    def restart(self, seed: int | None = None) -> None:
        """Reset the env, and check nothing yet."""
        self.steps, self.reward, self.terminated, self.truncated = 0, 0.0, False, False
        try:
            self.observation, self.info = self.env.reset(seed=seed)
        except Exception as error:
            raise UserError(f"The env's reset() failed. {describe(error)}") from error

    def advance(self, env_action: Any) -> None:
        """Step the env, and check nothing yet."""
        self.steps += 1
        try:
            self.observation, self.reward, terminated, truncated, self.info = self.env.step(
                env_action
            )
            self.terminated, self.truncated = bool(terminated), bool(truncated and not terminated)
        except Exception as error:
            raise UserError(
                f"The env's step({env_action}) failed at step {self.steps} of an episode. "
                f"{describe(error)}"
            ) from error

    def observe(self, action: Any) -> np.ndarray:
        """Check and pack what the env gave after `action`, which is None after a reset."""
        try:
            self.reward = check_reward(self.reward)
        except UserError as fault:
            self._report_with_step(fault)
            self.reward = 0.0
        try:
            self.mask = self._read_mask()
        except UserError as fault:
            self._report_with_step(fault)
            self.mask = self.masks.all_legal
        except Exception as error:
            raise UserError(f"The env's action_masks() failed. {describe(error)}") from error
        return self.packer.pack(
            self.observation, self.mask, action, self.reward, self._report_with_step
        )

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _read_mask(self, resets_left: int = 100) -> np.ndarray:
        try:
            return self.masks.read(self.observation, self.info, self.terminated or self.truncated)
        except EmptyMaskError:
            if not (self._empty_mask_ends and resets_left):
                raise
        if self.steps:
            self.terminated = True
        else:  # an episode that is over before it starts
            self.restart()
        return self._read_mask(resets_left - 1)

    def _report_with_step(self, fault: UserError) -> None:
        when = f"At step {self.steps} of an episode" if self.steps else "At step 0, after reset()"
        self._report(type(fault)(f"{when}: {fault}"))
