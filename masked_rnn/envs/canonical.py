"""The one wrapper between the user's Gymnasium env and everything else."""

from typing import Any

import gymnasium as gym

from masked_rnn.errors import FAILURES, EnvError, Report, UserError, env_failed, raise_fault
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.masks import MaskJudge, MaskReader

from . import copies
from .context import FIRST, Place
from .first_row import FirstRow
from .guarded import GuardedEnv
from .layout import layout_of
from .seat import Seat
from .watchdog import calls_the_env


class CanonicalEnv(GuardedEnv, Seat):
    def __init__(
        self,
        settings: Settings,
        report: Report = raise_fault,
        place: Place = FIRST,
        env: gym.Env | None = None,
        like: Layout | None = None,  # that of an earlier copy, or of a stored policy
    ) -> None:
        super().__init__(settings, report, place)
        self._like = like
        self._make(env)
        self.leaves = self.layout.leaves
        self.arrays, self.mask = [], self.masks.all_legal

    @property
    def is_vector(self) -> bool:
        """This then plays its first row, and `Vector` plays them all."""
        return isinstance(self.env, FirstRow)

    @calls_the_env("step()")
    def advance(self, env_action: Any) -> None:
        self.steps += 1
        reward: Any = 0.0
        try:
            try:
                self.observation, reward, terminated, truncated, self.info = self.env.step(
                    env_action
                )
                self.terminated = bool(terminated)
                self.truncated = not terminated and bool(truncated or self.steps >= self._limit)
            except FAILURES as error:
                self._copy_reward(reward)  # an array of them explains an array of flags
                what = f"The env's step({env_action}) failed at step {self.steps} of an episode."
                raise env_failed(what, error) from error
            if self.steps >= self.cut_at and not (self.terminated or self.truncated):
                self.truncated = self.was_cut = True
            self._copy(reward)
        except EnvError as fault:
            self.survive(fault)
            # The last good arrays stand, so that the steps before bootstrap from their value.
            self.terminated, self.truncated, self.was_dropped = False, True, True
            self.reward, self.info, self.mask = 0.0, {}, self.masks.all_legal

    def give_up(self) -> None:
        """End an episode that has no legal action. One that has not begun is replaced."""
        if self.steps:
            self.terminated, self.is_dead_end, self.mask = True, True, self.masks.all_legal
            self.reward += self.settings.env.dead_end_reward
            self._end_episode()
        else:
            self.restart()

    @calls_the_env("constructor")
    def _make(self, given: gym.Env | None = None) -> None:
        settings = self.settings
        env = copies.make_copy(settings, self.place) if given is None else given
        layout = layout_of(env, settings, self._like)
        if isinstance(env, FirstRow) and layout.has_lists:
            raise UserError(
                "A Sequence, Repeated or Graph cannot be read from a vector env, which holds one object "
                "for each row. Name the single env in env.id."
            )
        if self.made:
            self.layout.require_alike(layout)
        self.layout = self._like = layout
        self.masks = MaskReader(settings.env, layout.actions, env)
        is_unmasked = settings.env.mask == "none" and layout.actions.choices
        self.judge = MaskJudge(settings.env, layout.actions, env) if is_unmasked else None
        self._hold(env)
        if isinstance(env, FirstRow):
            env.read_masks(settings.env, layout.actions)

    @calls_the_env("reset()")
    def _reset(self, seed: int | None) -> None:
        self.terminated, self.truncated, self.mind = False, False, None
        try:
            self.observation, self.info = self.env.reset(seed=seed)
        except FAILURES as error:
            raise env_failed("The env's reset() failed.", error) from error
        self._copy(0.0)

    def _end_episode(self) -> None:
        self.has_finished_an_episode()
        super()._end_episode()

    def _copy(self, reward: Any) -> None:
        self._copy_reward(reward)
        self._copy_mask()
        self._copy_arrays()
