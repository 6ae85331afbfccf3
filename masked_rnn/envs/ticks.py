"""What `EnvGroup` steps: rows that each play episodes, from a vector env or from copies of one env."""

from collections.abc import Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from masked_rnn.errors import EmptyMaskError, UserError
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.figures import Figures
from masked_rnn.steps.ragged import stacked

from .canonical import CanonicalEnv

MOST_DEAD_STARTS = 100  # episodes in a row that begin with no legal action


class Tick(NamedTuple):
    """Each array has a row per env."""

    arrays: list[np.ndarray]  # for each of the layout's leaves; only their forms are checked
    masks: np.ndarray  # checked
    rewards: np.ndarray
    stepped: np.ndarray  # or else it was reset
    terminated: np.ndarray
    done: np.ndarray  # it shows an episode's last observation, and the next tick resets it
    endings: dict[int, Figures]  # by row, each episode that has just ended, less its return
    restarts: int = 0  # of envs that failed
    renewed: np.ndarray | None = None  # its episode has ended, and it shows the next one's start
    last: list[np.ndarray] | None = None  # the last `arrays` of those that are not `terminated`


class Rows:
    settings: Settings
    layout: Layout
    size: int
    spaces: Sequence[gym.Space]  # of the observations: one for all rows, or one for each

    def reset(self, seeds: Sequence[int | None]) -> Tick:
        raise NotImplementedError

    def step(self, actions: np.ndarray) -> Tick:
        """`actions` are the network's."""
        raise NotImplementedError

    def own_masks(self, masks: np.ndarray) -> np.ndarray | None:
        """The env's own, even if the network goes without. None if they cannot be read."""
        raise NotImplementedError

    def report(self, fault: UserError, row: int) -> None:
        raise NotImplementedError


class Copies(Rows):
    """Like a vector env that resets at the next step. Unless it `goes_on`, a row waits for `reset`."""

    def __init__(self, envs: Sequence[CanonicalEnv], goes_on: bool = True) -> None:
        self.envs, self._goes_on, self.size = envs, goes_on, len(envs)
        self.settings, self.layout = envs[0].settings, envs[0].layout
        self._made = self._restarts = 0
        self._follow_restarts()

    def reset(self, seeds: Sequence[int | None]) -> Tick:
        for env, seed in zip(self.envs, seeds, strict=True):
            env.restart(seed)
        return self._tick(np.zeros(self.size, bool))

    def step(self, actions: np.ndarray) -> Tick:
        for env, action in zip(self.envs, self.layout.actions.many_to_env(actions), strict=True):
            if not (env.terminated or env.truncated):
                env.advance(action)
            elif self._goes_on:
                env.restart()
        return self._tick(~self._done)

    def own_masks(self, masks: np.ndarray) -> np.ndarray | None:
        if not self.envs[0].judge:
            return masks
        own = [env.judge.legal for env in self.envs if env.judge]
        return None if any(mask is None for mask in own) else np.array(own)

    def report(self, fault: UserError, row: int) -> None:
        self.envs[row].report(fault)

    def _follow_restarts(self) -> int:
        """How many there have been since the last call. A new copy may have other bounds."""
        envs, before = self.envs, self._restarts
        if self._made != (made := sum(env.made for env in envs)):
            self.spaces, self._made = [env.env.observation_space for env in envs], made
        self._restarts = sum(env.restarts for env in envs)
        return self._restarts - before

    def _tick(self, stepped: np.ndarray) -> Tick:
        envs, masks = self.envs, self._check_masks()
        restarts = self._follow_restarts() if self.settings.env.on_error == "restart" else 0
        arrays = list(map(stacked, zip(*[env.arrays for env in envs], strict=True)))
        rewards = np.array([env.reward for env in envs])
        terminated = np.array([env.terminated for env in envs])
        self._done = done = np.array([env.terminated or env.truncated for env in envs])
        endings = {
            row: {"length": env.steps, "dead_end": env.is_dead_end} | env.last_info
            for row in done.nonzero()[0].tolist()
            if stepped[row] and not (env := envs[row]).was_dropped
        }
        return Tick(arrays, masks, rewards, stepped, terminated, done, endings, restarts)

    def _check_masks(self, attempts_left: int = MOST_DEAD_STARTS) -> np.ndarray:
        stuck = []

        def report(fault: UserError, row: int) -> None:
            ends = self.settings.env.empty_mask == "end_episode"
            if ends and attempts_left and isinstance(fault, EmptyMaskError):
                stuck.append(self.envs[row])
            else:
                self.report(fault, row)

        masks = self.envs[0].masks.check([env.mask for env in self.envs], report)
        for env in stuck:
            env.give_up()
        return self._check_masks(attempts_left - 1) if stuck else masks
