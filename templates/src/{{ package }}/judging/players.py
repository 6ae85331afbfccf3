"""Who chooses the actions: a policy, chance, or a rule of the user's."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..agent import Agent, decide_each
from ..errors import FAILURES, UserError, describe
from ..wrapping.canonical import CanonicalEnv
from ..wrapping.group import EnvGroup
from ..wrapping.loading import find_callable


class Player:
    plays_many = False  # episodes at once

    def begin(self, seeds: Sequence[int]) -> None:
        """An episode on each row. What it draws for one depends on that seed alone."""
        self._rngs = [np.random.default_rng([seed, 1]) for seed in seeds]  # unlike the env's

    def choose(self, group: EnvGroup, rows: Sequence[int]) -> list[Any]:
        """The network's actions, for the rows that are not done."""
        raise NotImplementedError


class Chance(Player):
    plays_many = True

    def choose(self, group: EnvGroup, rows: Sequence[int]) -> list[Any]:
        actions, masks = group.envs[0].layout.actions, group.own_masks()
        masks = group.masks if masks is None else masks
        return [actions.random(masks[row], self._rngs[row]) for row in rows]


class Trained(Player):
    plays_many = True

    def __init__(self, agent: Agent, sample: bool = False) -> None:
        self._agent, self._sample = agent, sample

    def begin(self, seeds: Sequence[int]) -> None:
        super().begin(seeds)
        self._states = [self._agent.initial_state()] * len(seeds)

    def choose(self, group: EnvGroup, rows: Sequence[int]) -> list[Any]:
        actions, steps = group.envs[0].layout.actions, []
        for row in rows:
            env, rng = group.envs[row], self._rngs[row] if self._sample else None
            mask = actions.like_the_mask(group.masks[row]) if actions.choices else None
            steps.append((_copied_observation(env), self._states[row], env.reward, None, mask, rng))
        for row, decision in zip(rows, decide_each(self._agent, steps), strict=True):
            self._states[row] = decision.state
        return [self._states[row].prev_action for row in rows]


class Rule(Player):
    """`rule(obs, info) -> action`. Of a class, each episode gets a new instance."""

    def __init__(self, name: str, role: str) -> None:
        self.title = f"The {role} {name}"
        self._source = find_callable(name, f"--{role}")

    def begin(self, seeds: Sequence[int]) -> None:
        try:
            self._rule: Any = self._source() if inspect.isclass(self._source) else self._source
        except FAILURES as error:
            raise UserError(f"{self.title} cannot be made. {describe(error)}") from error

    def choose(self, group: EnvGroup, rows: Sequence[int]) -> list[Any]:
        (env,) = group.envs
        when = f"at step {env.steps} of an episode"
        try:
            action = self._rule(env.observation, env.info)
        except FAILURES as error:
            raise UserError(
                f"{self.title} failed {when}. It is called with (obs, info). {describe(error)}"
            ) from error
        try:
            return [env.layout.actions.from_env(action)]
        except UserError as fault:
            raise UserError(
                f"{self.title} chose badly {when}: {fault} It is {env.env.action_space}."
            ) from None


def _copied_observation(env: CanonicalEnv) -> Any:
    """The env's own may have been overwritten by the next copy's step."""
    root: dict[Any, Any] = {}
    for leaf, array in zip(env.leaves, env.arrays, strict=True):
        holder, key = root, None
        for inner in leaf.path:
            holder, key = holder.setdefault(key, {}), inner
        holder[key] = array
    return root[None]
