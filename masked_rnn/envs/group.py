"""Step envs together, and check, pack and count what they give. One env is a group of one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from masked_rnn.errors import UserError
from masked_rnn.steps.figures import Figures
from masked_rnn.steps.packing import Observation, Packer

from .canonical import CanonicalEnv
from .ticks import Copies, Rows, Tick


class Outcome(NamedTuple):
    """Of one tick, with a row per env, in the env's own units. `Tick` explains its flags."""

    observation: Observation  # checked, and not yet scaled
    rewards: np.ndarray
    discounted: np.ndarray  # the discounted sum of the rewards so far, of the envs that stepped
    stepped: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    illegal_actions: float  # NaN if that cannot be known
    episodes: dict[int, Figures]  # by row, each that has just ended
    restarts: int
    renewed: np.ndarray | None
    last: Observation | None


class EnvGroup:
    def __init__(self, envs: Rows | Sequence[CanonicalEnv], goes_on: bool = True) -> None:
        self.rows = rows = envs if isinstance(envs, Rows) else Copies(envs, goes_on)
        self._actions, self._gamma = rows.layout.actions, rows.settings.gamma
        self._returns = self._discounted = np.zeros(rows.size)
        self._spaces: object = None
        self._before: Observation = {}

    def reset(self, seeds: Sequence[int | None]) -> Outcome:
        none = np.zeros((self.rows.size, *self._actions.network_shape))
        return self._observe(self.rows.reset(seeds), none, illegal=0)

    def step(self, actions: np.ndarray) -> Outcome:
        """`actions` are the network's, with a row per env."""
        illegal = self.are_illegal(actions).sum().item()
        return self._observe(self.rows.step(actions), actions, illegal)

    def own_masks(self) -> np.ndarray | None:
        return self.rows.own_masks(self.masks)

    def are_illegal(self, actions: np.ndarray) -> np.ndarray:
        """For each row, or NaN if that cannot be known."""
        if (masks := self.own_masks()) is None:
            return np.full(len(actions), math.nan)
        return ~(self.tick.done | self._actions.are_legal(actions, masks))

    def _observe(self, tick: Tick, actions: np.ndarray, illegal: float) -> Outcome:
        self.tick, self.masks, rows = tick, tick.masks, self.rows
        if self._spaces is not rows.spaces:
            self._spaces, checks = rows.spaces, rows.settings.env.check_bounds
            self._packer = Packer(rows.layout, bounded_by=rows.spaces if checks else ())
        packer, stepped, renewed, rewards = self._packer, tick.stepped, tick.renewed, tick.rewards
        goes_on = stepped if renewed is None else stepped & ~renewed
        previous = packer.previous_of(actions, goes_on, self._before)
        observation = packer.pack_stacked(
            tick.arrays, tick.masks, previous, rewards * goes_on, rows.report
        )
        last = self._pack_last(tick, actions) if tick.last else None
        self._before = observation

        returns = stepped * (self._returns + rewards)
        discounted = stepped * (self._gamma * self._discounted + rewards)
        self._returns, self._discounted = (
            x if renewed is None else x * goes_on for x in (returns, discounted)
        )
        episodes = {row: {"return": float(returns[row])} | own for row, own in tick.endings.items()}
        return Outcome(
            observation,
            rewards,
            discounted[stepped],
            stepped,
            tick.terminated,
            tick.done,
            illegal,
            episodes,
            tick.restarts,
            renewed,
            last,
        )

    def _pack_last(self, tick: Tick, actions: np.ndarray) -> Observation:
        assert tick.last and tick.renewed is not None
        rows = np.flatnonzero(tick.renewed & ~tick.terminated)

        def report(fault: UserError, place: int) -> None:
            self.rows.report(fault, rows[place])

        before = {name: array[rows] for name, array in self._before.items()}
        previous = self._packer.previous_of(actions[rows], tick.stepped[rows], before)
        masks = np.ones_like(tick.masks[rows])
        return self._packer.pack_stacked(tick.last, masks, previous, tick.rewards[rows], report)
