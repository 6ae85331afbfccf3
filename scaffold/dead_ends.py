"""What a mask with no legal action means. It ends the episode unasked only where that cannot pay."""

import copy
import time
from contextlib import suppress
from typing import Any

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.group import Outcome
from masked_rnn.envs.seeds import seed_globals
from masked_rnn.envs.survey import play_randomly
from masked_rnn.errors import FAILURES
from masked_rnn.settings import Settings
from masked_rnn.settings.questions import Question
from masked_rnn.spaces.actions import Actions
from masked_rnn.spec import MASK

_EPISODES, _REPLAYS, _LONGEST, _SECONDS = 12, 6, 10_000, 20.0


class DeadEnds:
    """What random play shows of them."""

    def __init__(self, actions: Actions, may_probe: bool) -> None:
        """If it `may_probe`, it gives the env an action at a dead end."""
        self._actions, self._may_probe, self._masks = actions, may_probe, set[bytes]()
        self._cost = self.worst_cost = 0.0  # an episode's negative rewards, summed
        self._pays = False
        self.met = 0
        self.env_goes_on = False  # when it is given an action all the same

    def see(self, outcome: Outcome, env: CanonicalEnv) -> None:
        reward = outcome.rewards[0]
        self._cost = outcome.stepped[0] * (self._cost + max(-reward, 0.0))
        self.worst_cost, self._pays = max(self.worst_cost, self._cost), self._pays or reward > 0
        if MASK in outcome.observation and not outcome.done[0]:
            self._masks.add(np.packbits(outcome.observation[MASK][0]).tobytes())
        if outcome.episodes and env.is_dead_end:
            self.met += 1
            if self._may_probe and self.met <= _EPISODES:
                self._probe(env)

    @property
    def cannot_pay(self) -> bool:
        """With no reward seen at all, a cost may still wait at the end."""
        return self._pays and not self.worst_cost

    def may_exist(self) -> bool:
        """An axis has run down to one choice, and none is always legal."""
        if not self._masks:
            return False
        actions, packed = self._actions, [np.frombuffer(mask, np.uint8) for mask in self._masks]
        masks = np.unpackbits(packed, axis=1, count=actions.mask_size)
        if actions.has_dependent_masks:
            axes = [part.reshape(len(masks), -1) for part in actions.by_part(masks).values()]
        else:
            axes = np.split(masks, actions.offsets[1:], axis=1)
        return any(axis.sum(axis=1).min() == 1 and not axis.all(axis=0).any() for axis in axes)

    def _probe(self, env: CanonicalEnv) -> None:
        """The env may have a price of its own for a dead end, which end_episode would never pay."""
        action = self._actions.to_env(np.zeros(self._actions.network_shape, int))
        with suppress(*FAILURES):
            _, reward, *over, _ = env.env.step(action)
            self.env_goes_on |= not any(over)
            self.worst_cost = max(self.worst_cost, self._cost - float(reward))


def are_mere_chance(env: Any, settings: Settings) -> bool:
    """From copies of one state, each way to play meets its dead end at the same step, or none does."""
    met, deadline = 0, time.monotonic() + _SECONDS
    try:
        for episode in range(10 * _EPISODES):
            endings = {_ending(copy.deepcopy(env), settings, episode, n) for n in range(_REPLAYS)}
            if len(endings) > 1 or time.monotonic() > deadline:
                return False
            if (met := met + bool(endings.pop())) == _EPISODES:
                return True
            env.reset(seed=episode)  # which moves on a generator that takes no seed
    except FAILURES:  # it cannot be copied
        pass
    return False


def dead_end_question(cost: float, may_go_on: bool) -> Question:
    """`cost` is the most that an episode was seen to cost."""
    ends, price = {"env.empty_mask": "end_episode"}, -float(f"{max(2 * cost, 1):.2g}")
    choices: dict[str, dict[str, Any]] = {
        "It is a dead end, and worse than going on": ends | {"env.dead_end_reward": price},
        "The episode is over, at no further cost": ends,
    }
    if may_go_on:
        choices["Every action is legal then"] = {"env.empty_mask": "allow_all"}
    why = " Steps can cost, so the policy would seek a dead end that is free." * bool(cost)
    return Question.of(f"The action mask is sometimes empty in mid-episode.{why}", choices)


def _ending(env: Any, settings: Settings, episode: int, replay: int) -> int:
    """The step of the episode's dead end, or 0."""
    seed_globals(episode)
    played = CanonicalEnv(settings, env=env)
    try:
        for outcome in play_randomly(
            played, _LONGEST, episode, choices=episode * _REPLAYS + replay
        ):
            if outcome.done[0]:
                break
        return played.steps * played.is_dead_end
    finally:
        played.release()  # a copy may share what close() would end
