"""Who chooses the actions: a policy, chance, or a rule of the user's."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from masked_rnn.agent import Agent, decide_each, renew
from masked_rnn.envs.conventions import as_its_owner_knows_it
from masked_rnn.envs.first_row import FirstRow
from masked_rnn.envs.loading import find_callable
from masked_rnn.envs.seat import Seat
from masked_rnn.errors import FAILURES, UserError, describe
from masked_rnn.steps.copying import Copied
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
            # The env's own observation may have been overwritten by the next copy's step.
            steps.append((Copied(seat.leaves, seat.arrays), state, seat.reward, None, mask, rng))
        for seat, decision in zip(seats, decide_each(agent, steps), strict=True):
            seat.mind = decision.state
        return [seat.mind.prev_action for seat in seats]


class Rule(Player):
    """`rule(obs, info) -> action`. Of a class, each seat gets a new instance for each episode.

    A parameter `env` gets the env, and any of `obs` and `info` may then be left out.
    """

    def __init__(self, rule: str | Callable[..., Any], role: str) -> None:
        self.title = f"The {role} {getattr(rule, '__name__', rule)}"
        self._source = find_callable(rule, f"--{role}") if isinstance(rule, str) else rule

    def choose(self, seats: Sequence[Seat], masks: np.ndarray) -> list[Any]:
        return list(map(self._ask, seats))

    def _for_an_episode(self, seat: Seat) -> Callable[[Any, Any], Any]:
        rule: Any = self._source
        if inspect.isclass(self._source):
            rule = rule(env=self._env_of(seat)) if "env" in _parameters(rule) else rule()
        if "env" not in (parameters := _parameters(rule)):
            return rule
        env, others = self._env_of(seat), [name for name in parameters if name != "env"]
        names = others[:2] if others[:1] != ["info"] else ["", "info"]

        def ask(*seen: Any) -> Any:
            return rule(env=env, **{name: x for name, x in zip(names, seen, strict=False) if name})

        return ask

    def _env_of(self, seat: Seat) -> Any:
        if isinstance(seat.env, FirstRow) or seat.player:
            raise UserError(
                f"{self.title} asks for the env, which a rule gets only from a single env with one "
                "player. Let it take (obs, info)."
            )
        return as_its_owner_knows_it(seat.env)

    def _ask(self, seat: Seat) -> Any:
        try:
            if seat.mind is None:
                seat.mind = self._for_an_episode(seat)
        except UserError:
            raise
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


def _parameters(rule: Callable[..., Any]) -> list[str]:
    """Those that may be named, and that are `env` or stand for the observation or `info`."""
    with suppress(ValueError, TypeError):  # one in native code has no signature
        return [
            name
            for name, each in inspect.signature(rule).parameters.items()
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            and (each.default is each.empty or name in ("env", "obs", "info"))
        ]
    return []
