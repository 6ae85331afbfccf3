"""Step envs together, and check, pack and count what they give. One env is a group of one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from masked_rnn.errors import EmptyMaskError, UserError
from masked_rnn.steps.figures import Figures
from masked_rnn.steps.packing import Observation, Packer

from .canonical import CanonicalEnv


class Outcome(NamedTuple):
    """Of one tick, with a row per env, in the env's own units."""

    observation: Observation  # checked, and not yet scaled
    rewards: np.ndarray
    discounted: np.ndarray  # the discounted sum of the rewards so far, of the envs that stepped
    stepped: np.ndarray  # or else it was reset
    terminated: np.ndarray
    done: np.ndarray
    illegal_actions: float  # NaN if that cannot be known
    episodes: dict[int, Figures]  # by row, each that has just ended
    restarts: int  # of envs that failed


class EnvGroup:
    """As in Gymnasium's vector envs, an env that is done spends the next tick on its reset.

    Unless it `goes_on`: then it waits for `reset`.
    """

    def __init__(self, envs: Sequence[CanonicalEnv], goes_on: bool = True) -> None:
        self.envs, self._settings, self._goes_on = envs, envs[0].settings, goes_on
        self._actions = envs[0].layout.actions
        self._gamma, self._made, self._restarts = self._settings.gamma, 0, 0
        self._follow_restarts()
        self._returns = self._discounted = np.zeros(len(envs))
        self._picked_sets: list[Observation] = []

    def reset(self, seeds: Sequence[int | None]) -> Outcome:
        for env, seed in zip(self.envs, seeds, strict=True):
            env.restart(seed)
        return self._observe([None] * len(seeds), np.zeros(len(seeds), bool), illegal=0)

    def step(self, actions: np.ndarray) -> Outcome:
        """`actions` are the network's, with a row per env."""
        stepped = ~self._done
        illegal = self.are_illegal(actions).sum().item()
        taken: list[np.ndarray | None] = list(actions)
        for row, env_action in enumerate(self._actions.many_to_env(actions)):
            env = self.envs[row]
            if not (env.terminated or env.truncated):
                env.advance(env_action)
            elif self._goes_on:
                env.restart()
                taken[row] = None
        return self._observe(taken, stepped, illegal)

    def own_masks(self) -> np.ndarray | None:
        """The envs' own, even if the network goes without. None if they cannot be read."""
        if not self.envs[0].judge:
            return self.masks
        own = [env.judge.legal for env in self.envs if env.judge]
        return None if any(mask is None for mask in own) else np.array(own)

    def are_illegal(self, actions: np.ndarray) -> np.ndarray:
        """For each row, or NaN if that cannot be known."""
        if (masks := self.own_masks()) is None:
            return np.full(len(actions), math.nan)
        return ~(self._done | self._actions.are_legal(actions, masks))

    def _follow_restarts(self) -> int:
        """How many there have been since the last call. A new copy may have other bounds."""
        envs, before = self.envs, self._restarts
        if self._made != (made := sum(env.made for env in envs)):
            spaces = [env.env.observation_space for env in envs if self._settings.env.check_bounds]
            self._packer, self._made = Packer(envs[0].layout, bounded_by=spaces), made
        self._restarts = sum(env.restarts for env in envs)
        return self._restarts - before

    def _observe(self, taken: Sequence[object], stepped: np.ndarray, illegal: float) -> Outcome:
        envs = self.envs
        self.masks = self._check_masks()
        restarts = self._follow_restarts() if self._settings.env.on_error == "restart" else 0
        rewards = np.array([env.reward for env in envs])
        copies = [env.arrays for env in envs]
        observation = self._packer.pack(
            copies, self.masks, taken, rewards, self._report, self._picked_sets
        )
        self._picked_sets = self._packer.picked_sets(observation)

        terminated = np.array([env.terminated for env in envs])
        self._done = done = np.array([env.terminated or env.truncated for env in envs])
        self._returns = stepped * (self._returns + rewards)
        self._discounted = stepped * (self._gamma * self._discounted + rewards)
        episodes = {
            row: {
                "return": float(self._returns[row]),
                "length": env.steps,
                "dead_end": env.is_dead_end,
            }
            | env.last_info
            for row in done.nonzero()[0].tolist()
            if stepped[row] and not (env := envs[row]).was_dropped
        }
        return Outcome(
            observation,
            rewards,
            self._discounted[stepped],
            stepped,
            terminated,
            done,
            illegal,
            episodes,
            restarts,
        )

    def _check_masks(self, attempts_left: int = 100) -> np.ndarray:
        stuck = []

        def report(fault: UserError, row: int) -> None:
            ends = self._settings.env.empty_mask == "end_episode"
            if ends and attempts_left and isinstance(fault, EmptyMaskError):
                stuck.append(self.envs[row])
            else:
                self._report(fault, row)

        masks = self.envs[0].masks.check([env.mask for env in self.envs], report)
        for env in stuck:
            env.give_up()
        return self._check_masks(attempts_left - 1) if stuck else masks

    def _report(self, fault: UserError, row: int) -> None:
        self.envs[row].report(fault)
