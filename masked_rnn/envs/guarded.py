"""The life of one copy of the env: its episodes and their limits, its failures, and its end."""

import math
import time
from typing import Any

import gymnasium as gym

from masked_rnn.errors import EnvError, Report, UserError, describe, warn_once
from masked_rnn.settings import Settings

from . import copies
from .context import Place
from .conventions import layers
from .seeds import another_seed
from .watchdog import watch_envs

DEFAULT_CUT = 10_000  # steps of an evaluation's episode, if the env declares no time limit
MAX_FAILURES_IN_A_ROW = 10  # of one copy, with no episode finished in between


class GuardedEnv:
    """`report` gets each fault in what it gives. If that returns, play goes on."""

    env: Any

    def __init__(self, settings: Settings, report: Report, place: Place) -> None:
        watch_envs()
        self.settings, self._report, self.place = settings, report, place
        self.made = self.restarts = self._failures_in_a_row = self._seed = 0
        self._limit = settings.env.max_episode_steps or math.inf
        self.cut_at = math.inf  # a limit of the caller's, which is no part of the task
        self.steps = 0  # of this episode
        self.was_cut = self.was_dropped = False  # why it is truncated, if not by the task
        self.is_dead_end = False  # it has ended for want of a legal action

    def cut_endless_episodes(self, steps: int | None = None) -> None:
        has_limit = any(isinstance(layer, gym.wrappers.TimeLimit) for layer in layers(self.env))
        self.cut_at = steps or (math.inf if has_limit or self._limit < math.inf else DEFAULT_CUT)

    def restart(self, seed: int | None = None) -> None:
        self.steps = 0
        self.was_cut = self.was_dropped = self.is_dead_end = False
        while True:
            try:
                if not self._is_open:
                    self._make()
                    seed = another_seed(self._seed, self.restarts) if seed is None else seed
                self._seed = self._seed if seed is None else seed
                return self._reset(seed)
            except EnvError as fault:
                self.survive(fault)
                seed = None
                time.sleep(0.1 * (self._failures_in_a_row - 1))  # a server may be on its way back

    def report(self, fault: UserError, whose: str = "") -> None:
        when = f"At step {self.steps} of an episode" if self.steps else "At step 0, after reset()"
        self._report(fault.within(when + whose, topic=whose))

    def release(self) -> Any:
        """The env itself, still open. This wrapper is done with it."""
        self._is_open = False
        copies.let_go(self.env)
        return self.env

    def close(self) -> None:
        if self._is_open:
            copies.close_env(self.release())

    def survive(self, fault: EnvError) -> None:
        """Raises it, unless env.on_error lets the next `restart` make the env anew."""
        if self.settings.env.on_error == "stop":
            raise fault
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            raise UserError(
                f"The env has failed {MAX_FAILURES_IN_A_ROW} times without finishing an episode, "
                f'which is the limit of env.on_error = "restart". The last time: {fault}'
            ) from fault
        if not self.restarts:
            warn_once(f"The env failed, and is made anew. {describe(fault.__cause__ or fault)}")
        self.restarts += 1
        self.close()

    def has_finished_an_episode(self) -> None:
        self._failures_in_a_row = 0

    def _make(self) -> None:
        """Makes an env, and ends with `_hold`."""
        raise NotImplementedError

    def _reset(self, seed: int | None) -> None:
        raise NotImplementedError

    def _hold(self, env: Any) -> None:
        copies.hold(env, self)
        self.env, self._is_open, self.made = env, True, self.made + 1
