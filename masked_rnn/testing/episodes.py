"""Record what each seat is given and chooses in training, and play that again through `Agent`."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pytest

from masked_rnn.agent import Agent
from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.group import EnvGroup
from masked_rnn.envs.seat import Seat
from masked_rnn.envs.ticks import Copies
from masked_rnn.games.table import Table
from masked_rnn.spec import TAKEN
from masked_rnn.steps.masks import ReadMask
from masked_rnn.storage.policy import StoredPolicy


@dataclass
class Episode:
    player: str | None
    role: int
    # The arguments of `Agent.step`, each with the network's action that followed.
    steps: list[tuple[dict[str, Any], np.ndarray]] = field(default_factory=list)


@contextmanager
def recording_episodes() -> Iterator[list[Episode]]:
    episodes: list[Episode] = []
    playing: dict[Seat, Episode] = {}
    latest: dict[Seat, dict[str, Any]] = {}
    chosen: dict[Seat, np.ndarray] = {}
    restart, advance = CanonicalEnv.restart, CanonicalEnv.advance
    step, play = EnvGroup.step, Table.advance

    def look(seat: Seat) -> None:
        """At once: the next copy of the env may fill the same arrays."""
        mask = ReadMask(seat.mask) if seat.mask.size else None
        latest[seat] = copy.deepcopy({"obs": seat.observation, "reward": seat.reward, "mask": mask})

    def note(seat: Seat, action: np.ndarray) -> None:
        if seat not in playing:
            episodes.append(Episode(seat.player, seat.role))
            playing[seat] = episodes[-1]
        playing[seat].steps.append((latest[seat], action.flatten()))

    def restarting(env: CanonicalEnv, seed: int | None = None) -> None:
        restart(env, seed)
        playing.pop(env, None)
        look(env)

    def stepping(group: EnvGroup, actions: np.ndarray) -> Any:
        assert isinstance(group.rows, Copies)
        chosen.update(zip(group.rows.envs, actions.reshape(len(actions), -1), strict=True))
        return step(group, actions)

    def advancing(env: CanonicalEnv, action: Any) -> None:
        note(env, chosen[env])
        advance(env, action)
        look(env)

    def taking_turns(table: Table) -> None:
        for seat in table.due:
            look(seat)
            note(seat, seat.taken)
        play(table)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CanonicalEnv, "restart", restarting)
        patch.setattr(CanonicalEnv, "advance", advancing)
        patch.setattr(EnvGroup, "step", stepping)
        patch.setattr(Table, "advance", taking_turns)
        yield episodes


@contextmanager
def paying(pay: Callable[[np.ndarray], float]) -> Iterator[None]:
    """With one player, training gets the pay for each action in place of the env's reward."""
    step = EnvGroup.step

    def stepping(group: EnvGroup, actions: np.ndarray) -> Any:
        outcome = step(group, actions)
        rewards = np.array([pay(action) for action in actions.reshape(len(actions), -1)])
        return outcome._replace(rewards=rewards * outcome.stepped)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EnvGroup, "step", stepping)
        yield


def replay(policy: StoredPolicy, episodes: list[Episode]) -> dict[int, np.ndarray]:
    """By role, an `Agent`'s logits at each recorded step, for the action that was taken."""
    taken: dict[str, np.ndarray] = {}

    @functools.cache
    def agent_for(player: str | None) -> Agent:
        agent = Agent(policy, player=player)
        forward = agent._forward
        agent._forward = lambda observation, state: forward(observation | taken, state)
        return agent

    logits = defaultdict(list)
    for episode in episodes:
        agent = agent_for(episode.player)
        state = agent.initial_state()
        for given, action in episode.steps:
            taken[TAKEN] = action[None, None]
            decision = agent.step(state=state, **given)
            state = replace(decision.state, prev_action=action)
            logits[episode.role].append(decision.logits)
    return {role: np.array(rows) for role, rows in logits.items()}
