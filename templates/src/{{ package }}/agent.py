"""A trained policy, ready to act. It needs neither Ray nor the training code."""

import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from .errors import MaskError, Report, UserError, raise_fault
from .network.model import Network
from .network.runtime import numpy_forward
from .network.weights import get_weights, set_weights
from .storage.policy import StoredPolicy, check_weights_fit
from .wrapping.masks import MaskReader
from .wrapping.normalizing import Normalizer
from .wrapping.packing import Packer, check_reward, copy_array


@dataclass(frozen=True)
class State:
    """What the agent remembers of one episode. It never changes, and can be pickled."""

    memory: np.ndarray
    prev_action: Any = None


@dataclass(frozen=True)
class Decision:
    action: Any  # for env.step
    state: State  # for the next call of Agent.step
    logits: np.ndarray  # masked; for a Box, the means and then the log deviations
    probabilities: np.ndarray | None  # flat like the mask; None for a Box


class Agent:
    """`reset` and `act` serve one episode at a time. With `step` and `step_many` you hold the state."""

    def __init__(self, policy: StoredPolicy, seed: int | None = None) -> None:
        settings, layout = policy.settings, policy.layout.for_acting()
        self._network = load_network(policy)
        self._forward = numpy_forward(self._network)
        self._actions, self._leaves = layout.actions, layout.leaves
        self._masks = MaskReader(settings.env, layout.actions)
        self._packer = Packer(layout)
        self._normalizer = Normalizer(layout, settings.env, policy.statistics)
        self._rng = np.random.default_rng(seed)
        self._state = self.initial_state()

    @classmethod
    def load(cls, run: str | Path, seed: int | None = None) -> Self:
        """`run` is a run folder or its `policy/` folder. `seed` fixes `sample=True`."""
        return cls(StoredPolicy.load(Path(run)), seed)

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
        (action,), (self._state,), _ = self._advance(
            [(obs, self._state, reward, info, mask)], sample
        )
        return action

    def probabilities(
        self,
        obs: Any,
        reward: float = 0.0,
        info: Mapping[str, Any] | None = None,
        mask: Any = None,
    ) -> np.ndarray:
        """The probabilities that `act` would draw from, flat like the mask. Time stands still."""
        probabilities = self.step(obs, self._state, reward, info, mask).probabilities
        if probabilities is None:
            raise UserError("A Box action has no probabilities. Use Agent.step(...).logits.")
        return probabilities

    def initial_state(self) -> State:
        return State(np.zeros(self._network.state_size, np.float32))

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
        return self._decisions(*self._advance([(obs, state, reward, info, mask)], sample))[0]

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
        rows = list(zip(*columns.values(), strict=True))
        return self._decisions(*self._advance(rows, sample, _name_episode)) if rows else []

    def _advance(
        self, rows: Sequence[tuple[Any, ...]], sample: bool, report: Report = raise_fault
    ) -> tuple[Any, list[State], np.ndarray]:
        """A row holds the first five arguments of `step`."""
        arrays, rewards, masks, before = [], [], [], []
        state_shape = (self._network.state_size,)
        for index, (obs, state, reward, info, mask) in enumerate(rows):
            try:
                if not isinstance(state, State) or state.memory.shape != state_shape:
                    raise UserError(
                        "The state must come from this policy's initial_state() or step()."
                    )
                masks.append(self._find_mask(obs, info, mask))
                rewards.append(check_reward(reward))
                arrays.append([copy_array(obs, leaf) for leaf in self._leaves])
                before.append(state)
            except UserError as fault:
                report(fault, index)
        legal, taken = self._masks.check(masks, report), [state.prev_action for state in before]
        packed = self._packer.pack(arrays, legal, taken, np.array(rewards), report)
        step = {name: x[:, None] for name, x in self._normalizer.observation(packed).items()}
        logits, _, memory = self._forward(step, np.array([state.memory for state in before]))
        if math.isnan(logits.sum()):
            raise UserError("The policy's output is NaN: its weights are damaged or diverged.")
        choices = self._actions.choose(logits[:, 0], self._rng if sample else None)
        after = list(map(State, memory, choices.tolist() if choices.ndim == 1 else choices))
        return self._actions.many_to_env(choices), after, logits[:, 0]

    def _decisions(self, actions: Any, states: list[State], logits: np.ndarray) -> list[Decision]:
        chances: Any = (
            self._actions.probabilities(logits) if self._actions.choices else [None] * len(states)
        )
        return list(map(Decision, actions, states, logits, chances))

    def _find_mask(self, obs: Any, info: Any, mask: Any) -> np.ndarray:
        if mask is None:
            return self._masks.find(obs, info)
        if not self._actions.choices:
            raise MaskError("A Box action space has no mask. Leave mask= out.")
        return self._masks.copy(mask)


def _name_episode(fault: UserError, row: int) -> NoReturn:
    raise type(fault)(f"Episode {row}: {fault}") from None


def renew(agent: Agent, policy: StoredPolicy) -> None:
    """With a later policy of the same run. TensorFlow would trace a new agent all over again."""
    set_weights(agent._network, policy.weights)
    agent._normalizer = Normalizer(
        policy.layout.for_acting(), policy.settings.env, policy.statistics
    )


def load_network(policy: StoredPolicy) -> Network:
    network = Network(policy.layout.network_spec(policy.settings))
    check_weights_fit(policy.weights, get_weights(network))
    set_weights(network, policy.weights)
    return network
