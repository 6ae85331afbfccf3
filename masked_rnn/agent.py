"""A trained policy, ready to act. It needs neither Ray nor the training code."""

import functools
import itertools
import math
import os
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from .errors import MaskError, Report, UserError, raise_fault
from .project import Project
from .spaces.actions import Actions
from .spaces.leaves import ABSENT, Leaf
from .spaces.probabilities import chances_by_part, chances_like_the_mask
from .spec import NOISE, SEAT, TAKEN
from .steps.copying import copy_array
from .steps.masks import MaskReader
from .steps.normalizing import Normalizer
from .steps.packing import Observation, Packer, check_reward
from .steps.set_packing import count_rows
from .storage.policy import StoredPolicy, check_weights_fit


@dataclass(frozen=True)
class State:
    """What the agent remembers of one episode. It never changes, and can be pickled."""

    memory: np.ndarray
    prev_action: Any = None
    picked_sets: Observation | None = None  # as they were when that action picked from them
    seat: int = 0  # for a policy that is told it


@dataclass(frozen=True)
class Decision:
    action: Any  # for env.step
    state: State  # for the next call of Agent.step
    logits: np.ndarray  # masked; for a Box, the means and then the log deviations
    # None for a Box. Flat, or nested like a composite action; each given this action's earlier parts.
    probabilities: Any


class _Readers(NamedTuple):
    """For observations whose sets have a certain number of rows."""

    actions: Actions
    leaves: list[Leaf]
    masks: MaskReader
    packer: Packer


# The first five arguments of `step`, and then the generator to draw with, if any.
_Row = tuple[Any, State, float, Any, Any, np.random.Generator | None]


class Agent:
    """`reset` and `act` serve one episode at a time. With `step` and `step_many` you hold the state."""

    project: ClassVar[Project | None] = None  # whose network `load` builds; None is the default one
    folder: Path  # that `load` has read

    def __init__(
        self, policy: StoredPolicy, seed: int | None = None, player: str | int | None = None
    ) -> None:
        name, self._policy = None if player is None else str(player), policy
        policy = policy.for_player(name, "player=")
        settings, layout = policy.settings, policy.layout.for_acting()
        self._seat = layout.seat_of(name)
        self._network = load_network(policy)
        self._forward = settings.project.framework.numpy_forward(self._network)
        self._layout, self._settings = layout, settings.env
        self._readers_for = functools.lru_cache(1024)(self._make_readers)
        self._any_mask = MaskReader(settings.env, layout.actions, is_needed=False)
        self._normalizer = Normalizer(layout, settings.env, policy.statistics)
        self._rng = np.random.default_rng(seed)
        self._state = self.initial_state()

    @classmethod
    def load(cls, run: Any, seed: int | None = None, player: str | int | None = None) -> Self:
        """`run` is a run folder, its `policy/`, or a checkpoint of RLlib's or Tune's.

        `seed` fixes `sample=True`. In a game, each player needs an agent or a state of its own.
        `player` says which it is, and may be left out where all play alike.
        """
        folder = folder_of(run)
        agent = cls(StoredPolicy.load(cls.project, folder), seed, player)
        agent.folder = folder.absolute()
        return agent

    def reset(self) -> None:
        """Forget the episode. Call it whenever the env is reset."""
        self._state = self.initial_state()

    def act(
        self,
        obs: Any,
        reward: float = 0.0,
        info: Mapping[str, Any] | None = None,
        mask: Any = None,
        sample: bool = False,
    ) -> Any:
        """The next action: the likeliest legal one, or with `sample` a draw from the policy.

        `reward` is what the previous action earned. The mask is `mask` if given, and is otherwise
        found in `obs` or `info`. A call that raises leaves the agent's memory as it was.
        """
        row = obs, self._state, reward, info, mask, self._rng if sample else None
        (action,), (self._state,), _ = self._advance(self._readers(row), [row])
        return action

    def probabilities(
        self,
        obs: Any,
        reward: float = 0.0,
        info: Mapping[str, Any] | None = None,
        mask: Any = None,
    ) -> Any:
        """The probabilities that `act` would draw from, flat or nested like the mask. Time stands still."""
        readers = self._readers(row := (obs, self._state, reward, info, mask, None))
        if not readers.actions.choices:
            raise UserError("A Box action has no probabilities. Use Agent.step(...).logits.")
        step, memory, _ = self._observe(readers, [row])

        def logits_after(taken: np.ndarray | None) -> np.ndarray:
            if taken is None:
                return self._run(step, memory)[0]
            copies = {name: x.repeat(len(taken), axis=0) for name, x in step.items()}
            return self._run(copies | {TAKEN: taken[:, None]}, memory.repeat(len(taken), axis=0))[0]

        return chances_like_the_mask(readers.actions, logits_after)

    def initial_state(self) -> State:
        return State(np.zeros(self._network.state_size, np.float32), seat=self._seat)

    def step(
        self,
        obs: Any,
        state: State,
        reward: float = 0.0,
        info: Mapping[str, Any] | None = None,
        mask: Any = None,
        sample: bool = False,
    ) -> Decision:
        """Like `act`, but the caller holds the state, so one agent can serve many episodes."""
        row = obs, state, reward, info, mask, self._rng if sample else None
        return self._decide(self._readers(row), [row])[0]

    def step_many(
        self,
        observations: Sequence[Any],
        states: Sequence[State],
        rewards: Sequence[float] | None = None,
        infos: Sequence[Mapping[str, Any] | None] | None = None,
        masks: Sequence[Any] | None = None,
        sample: bool = False,
    ) -> list[Decision]:
        """`step` for many episodes, in one pass of the network. Each argument has an item for each."""
        count = len(observations) if isinstance(observations, Sized) else 0
        columns = {
            "observations": observations,
            "states": states,
            "rewards": [0.0] * count if rewards is None else rewards,
            "infos": [None] * count if infos is None else infos,
            "masks": [None] * count if masks is None else masks,
        }
        for name, column in columns.items():
            if isinstance(column, Mapping) or not isinstance(column, Sized):
                raise UserError(f"{name} must be a list with an item for each episode.")
            if len(column) != count:
                raise UserError(f"There are {count} observations, but {len(column)} {name}.")
        rngs = [self._rng if sample else None] * count
        return decide_each(self, list(zip(*columns.values(), rngs, strict=True)))

    def _readers(self, row: _Row) -> _Readers:
        return self._readers_for(self._count_rows(row))

    def _count_rows(self, row: _Row) -> tuple[int, ...]:
        obs, _, _, info, mask, _ = row
        if not self._layout.sets:
            return ()
        if mask is None and self._layout.has_lists:
            mask = self._any_mask.as_given(obs, info)
        has_flags = mask is not ABSENT and self._settings.mask_format != "indices"
        return count_rows(obs, mask if has_flags else None, self._layout)

    def _make_readers(self, rows: tuple[int, ...]) -> _Readers:
        layout = self._layout.with_rows(dict(zip(self._layout.named_sets, rows, strict=True)))
        masks = MaskReader(self._settings, layout.actions, is_needed=layout.needs_mask)
        return _Readers(layout.actions, layout.leaves, masks, Packer(layout))

    def _decide(
        self, readers: _Readers, rows: Sequence[_Row], report: Report = raise_fault
    ) -> list[Decision]:
        actions, states, logits = self._advance(readers, rows, report)
        return list(
            map(Decision, actions, states, logits, chances_by_part(readers.actions, logits))
        )

    def _advance(
        self, readers: _Readers, rows: Sequence[_Row], report: Report = raise_fault
    ) -> tuple[Any, list[State], np.ndarray]:
        actions = readers.actions
        step, memory, picked = self._observe(readers, rows, report)
        noise = None
        if rngs := [rng for *_, rng in rows if rng]:
            draws = itertools.groupby(rngs)
            noise = np.concatenate([actions.noise(rng, len(list(same))) for rng, same in draws])
            step[NOISE] = noise[:, None]
        logits, memory = self._run(step, memory)
        chosen = actions.choose(logits, noise)
        taken = chosen.tolist() if chosen.ndim == 1 else chosen
        seats = (row[1].seat for row in rows)
        after = list(map(State, memory, taken, picked or itertools.repeat(None), seats))
        return actions.many_to_env(chosen), after, logits

    def _observe(
        self, readers: _Readers, rows: Sequence[_Row], report: Report = raise_fault
    ) -> tuple[Observation, np.ndarray, list[Observation]]:
        """The network's step and state, and the sets that the next step may need."""
        arrays, rewards, masks, before = [], [], [], []
        state_shape = (self._network.state_size,)
        for index, (obs, state, reward, info, mask, _) in enumerate(rows):
            try:
                if not isinstance(state, State) or state.memory.shape != state_shape:
                    raise UserError(
                        "The state must come from this policy's initial_state() or step()."
                    )
                if mask is not None and not readers.actions.choices:
                    raise MaskError("A Box action space has no mask. Leave mask= out.")
                arrays.append([copy_array(obs, leaf) for leaf in readers.leaves])
                masks.append(
                    readers.masks.find(obs, info) if mask is None else readers.masks.copy(mask)
                )
                rewards.append(check_reward(reward))
                before.append(state)
            except UserError as fault:
                report(fault, index)
        legal, taken = readers.masks.check(masks, report), [state.prev_action for state in before]
        sets = [state.picked_sets or {} for state in before] if self._layout.prev_rows else []
        packed = readers.packer.pack(arrays, legal, taken, np.array(rewards), report, sets)
        if self._layout.knows_seat:
            packed[SEAT] = np.array([[state.seat] for state in before], np.int32)
        step = {name: x[:, None] for name, x in self._normalizer.observation(packed).items()}
        memory = np.array([state.memory for state in before])
        return step, memory, readers.packer.picked_sets(packed)

    def _run(self, step: Observation, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, _, memory = self._forward(step, memory)
        if math.isnan(logits.sum()):
            raise UserError("The policy's output is NaN: its weights are damaged or diverged.")
        return logits[:, 0], memory


def folder_of(run: Any) -> Path:
    """`run` is a path, or a checkpoint or a result as `algorithm.save()` and Tune give them."""
    if (checkpoint := getattr(run, "checkpoint", run)) is None:
        raise UserError("This trial has no checkpoint. Ask Tune for one, with a CheckpointConfig.")
    path = getattr(checkpoint, "path", checkpoint)
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"This must be a path, not a {type(run).__name__}.")
    return Path(path).expanduser()


def policy_of(agent: Agent) -> StoredPolicy:
    """As it was loaded. Its folder may hold a later one by now."""
    return agent._policy


def decide_each(agent: Agent, rows: Sequence[_Row]) -> list[Decision]:
    """Those whose sets have equally many rows share a pass of the network."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for index, row in enumerate(rows):
        groups.setdefault(agent._count_rows(row), []).append(index)
    decisions: dict[int, Decision] = {}
    for counts, indices in groups.items():
        report = functools.partial(_name_episode, indices)
        decided = agent._decide(agent._readers_for(counts), [rows[i] for i in indices], report)
        decisions.update(zip(indices, decided, strict=True))
    return [decisions[index] for index in range(len(rows))]


def _name_episode(indices: Sequence[int], fault: UserError, row: int) -> NoReturn:
    raise type(fault)(f"Episode {indices[row]}: {fault}") from None


def renew(agent: Agent, policy: StoredPolicy) -> None:
    """With a later policy of the same run. TensorFlow would trace a new agent all over again."""
    policy.settings.project.framework.set_weights(agent._network, policy.weights)
    agent._normalizer = Normalizer(
        policy.layout.for_acting(), policy.settings.env, policy.statistics
    )


def load_network(policy: StoredPolicy) -> Any:
    project = policy.settings.project
    network = project.network(policy.layout.network_spec(policy.settings))
    check_weights_fit(policy.weights, project.framework.get_weights(network))
    project.framework.set_weights(network, policy.weights)
    return network
