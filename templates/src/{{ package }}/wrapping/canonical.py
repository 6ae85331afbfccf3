"""The one wrapper between the user's env and everything else."""

from typing import Any

import numpy as np

from ..errors import UserError, describe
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
        self._packer = Packer(self.layout, bounded_by)
        self._report = report
        self.steps = 0  # of this episode
        self.illegal_actions = 0
        # The latest of each, as the env gave them, and the flat mask.
        self.observation: Any = None
        self.info: Any = None
        self.mask = self.masks.all_legal

    def reset(self, seed: int | None = None) -> np.ndarray:
        self.steps = 0
        try:
            self.observation, self.info = self.env.reset(seed=seed)
        except Exception as error:
            raise UserError(f"The env's reset() failed. {describe(error)}") from error
        return self._pack(None, 0.0, last=False)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool]:
        """Gives the vector, the reward, terminated and truncated. At most one of those is true."""
        actions = self.layout.actions
        self.steps += 1
        self.illegal_actions += not actions.is_legal(action, self.mask)
        try:
            result = self.env.step(actions.to_env(action))
            self.observation, reward, terminated, truncated, self.info = result
            terminated, truncated = bool(terminated), bool(truncated and not terminated)
        except Exception as error:
            raise UserError(
                f"The env's step({actions.to_env(action)}) failed at step {self.steps} of an "
                f"episode. {describe(error)}"
            ) from error
        try:
            reward = check_reward(reward)
        except UserError as fault:
            self._report_with_step(fault)
            reward = 0.0
        return self._pack(action, reward, terminated or truncated), reward, terminated, truncated

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _pack(self, action: Any, reward: float, last: bool) -> np.ndarray:
        try:
            self.mask = self.masks.read(self.observation, self.info, last)
        except UserError as fault:
            self._report_with_step(fault)
            self.mask = self.masks.all_legal
        except Exception as error:
            raise UserError(f"The env's action_masks() failed. {describe(error)}") from error
        return self._packer.pack(
            self.observation, self.mask, action, reward, self._report_with_step
        )

    def _report_with_step(self, fault: UserError) -> None:
        when = f"At step {self.steps} of an episode" if self.steps else "At step 0, after reset()"
        self._report(type(fault)(f"{when}: {fault}"))
