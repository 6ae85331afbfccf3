"""Who chooses the actions: a policy, chance, or a rule of the user's."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from masked_rnn.agent import Agent, decide_each, renew
from masked_rnn.envs.loading import find_callable
from masked_rnn.envs.seat import Seat
from masked_rnn.errors import FAILURES, UserError, describe
from masked_rnn.steps.masks import ReadMask
from masked_rnn.storage.policy import StoredPolicy


class Player:
    plays_many = False  # episodes at once
    draws = False  # a policy's actions, rather than taking the likeliest

    def choose(self, seats: Sequence[Seat], masks: np.ndarray) -> Any:
        """The network's action for each seat. They have one role, and their masks are checked."""
        raise NotImplementedError


class Chance(Player):
    plays_many = True

    def choose(self, seats: Sequence[Seat], masks: np.ndarray) -> list[Any]:
        own = [s.judge.legal if s.judge else None for s in seats]  # if the network goes without
        return [
            seat.layout.actions.random(mask if legal is None else legal, seat.rng)
            for seat, mask, legal in zip(seats, masks, own, strict=True)
        ]


class Trained(Player):
    plays_many = True

    def __init__(self, policy: StoredPolicy, sample: bool = False) -> None:
        self._roles, self.draws = policy.layout.roles, sample
        self._agents = [Agent(policy, player=next(iter(r.players), None)) for r in self._roles]

    def renew(self, policy: StoredPolicy) -> None:
        for role, agent in enumerate(self._agents):
            renew(agent, policy.of_role(role))

    def choose(self, seats: Sequence[Seat], masks: np.ndarray) -> list[Any]:
        role, actions, steps = seats[0].role, seats[0].layout.actions, []
        agent = self._agents[role]
        for seat, legal in zip(seats, masks, strict=True):
            state = seat.mind or replace(
                agent.initial_state(), seat=self._roles[role].seat_of(seat.player)
            )
            mask = ReadMask(legal) if actions.choices else None
            rng = seat.rng if self.draws else None
            steps.append((_copied_observation(seat), state, seat.reward, None, mask, rng))
        for seat, decision in zip(seats, decide_each(agent, steps), strict=True):
            seat.mind = decision.state
        return [seat.mind.prev_action for seat in seats]


class Rule(Player):
    """`rule(obs, info) -> action`. Of a class, each seat gets a new instance for each episode."""

    def __init__(self, rule: str | Callable[..., Any], role: str) -> None:
        self.title = f"The {role} {getattr(rule, '__name__', rule)}"
        self._source = find_callable(rule, f"--{role}") if isinstance(rule, str) else rule

    def choose(self, seats: Sequence[Seat], masks: np.ndarray) -> list[Any]:
        return list(map(self._ask, seats))

    def _ask(self, seat: Seat) -> Any:
        try:
            if seat.mind is None:
                seat.mind = self._source() if inspect.isclass(self._source) else self._source
        except FAILURES as error:
            raise UserError(f"{self.title} cannot be made. {describe(error)}") from error
        when = f"at step {seat.steps} of {f'{seat.player} in ' * bool(seat.player)}an episode"
        try:
            action = seat.mind(seat.observation, seat.info)
        except FAILURES as error:
            raise UserError(
                f"{self.title} failed {when}. It is called with (obs, info). {describe(error)}"
            ) from error
        try:
            return seat.layout.actions.from_env(action)
        except UserError as fault:
            raise UserError(
                f"{self.title} chose badly {when}: {fault} It is {seat.env.action_space}."
            ) from None


def _copied_observation(seat: Seat) -> Any:
    """The env's own may have been overwritten by the next copy's step."""
    root: dict[Any, Any] = {}
    for leaf, array in zip(seat.leaves, seat.arrays, strict=True):
        holder, key = root, None
        for inner in leaf.path:
            holder, key = holder.setdefault(key, {}), inner
        holder[key] = array
    return root[None]
