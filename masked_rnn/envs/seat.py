"""One player in one env. A Gymnasium env has one seat, and a game has several."""

from typing import Any

import numpy as np

from masked_rnn.errors import FAILURES, UserError, env_failed
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import Leaf
from masked_rnn.steps.bounds import bounds_of
from masked_rnn.steps.copying import copy_array
from masked_rnn.steps.figures import Figures, read_info
from masked_rnn.steps.masks import MaskJudge, MaskReader
from masked_rnn.steps.packing import check_reward


class Seat:
    """Copies what the env gives at once: the next env to step may fill the very same arrays."""

    settings: Settings
    env: Any  # it has this player's spaces
    layout: Layout
    leaves: list[Leaf]
    masks: MaskReader
    judge: MaskJudge | None = None
    player: str | None = None  # in a game
    role = 0  # which of `Layout.roles` it has
    steps = 0  # of this episode

    # The latest of each, as the env gave them.
    observation: Any = None
    info: Any = None
    terminated = truncated = False  # never both

    # The copies. Their forms are checked, and their values not yet.
    arrays: list[np.ndarray]
    mask: np.ndarray
    reward = 0.0
    last_info: Figures = {}  # env.info_keys, once an episode has ended

    # For whoever chooses its actions.
    mind: Any = None  # what they remember of this episode
    rng: np.random.Generator

    def report(self, fault: UserError) -> None:
        """If it returns, play goes on with a harmless value."""
        raise NotImplementedError

    def _end_episode(self) -> None:
        self.last_info = read_info(self.info, self.settings.env.info_paths)

    def _copy_reward(self, reward: Any) -> None:
        try:
            self.reward = check_reward(reward)
        except UserError as fault:
            self.report(fault)
            self.reward = 0.0

    def _copy_mask(self) -> None:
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
            raise env_failed(
                f"The env's {self.settings.env.mask_attribute}() failed.", error
            ) from error

    def _copy_arrays(self) -> None:
        self.arrays = []
        for leaf in self.leaves:
            try:
                self.arrays.append(copy_array(self.observation, leaf))
            except UserError as fault:
                self.report(fault)
                self.arrays.append(np.clip(0, *bounds_of(leaf, self.env.observation_space)))
