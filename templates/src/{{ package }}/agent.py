"""A trained policy, ready to act. It needs neither Ray nor the training code."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from .errors import MaskError, UserError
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
    """Use `reset` and `act` for one episode at a time, or `step` to hold the state yourself."""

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
        action, self._state, _ = self._advance(obs, self._state, reward, info, mask, sample)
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
        if not isinstance(state, State) or state.memory.shape != (self._network.state_size,):
            raise UserError("The state must come from this policy's initial_state() or step().")
        action, state, logits = self._advance(obs, state, reward, info, mask, sample)
        probabilities = self._actions.probabilities(logits) if self._actions.choices else None
        return Decision(action, state, logits, probabilities)

    def _advance(
        self, obs: Any, state: State, reward: float, info: Any, mask: Any, sample: bool
    ) -> tuple[Any, State, np.ndarray]:
        masks = self._masks.check([self._find_mask(obs, info, mask)])
        rewards = np.array([check_reward(reward)])
        arrays = [copy_array(obs, leaf) for leaf in self._leaves]
        packed = self._packer.pack([arrays], masks, [state.prev_action], rewards)
        step = {name: x[None] for name, x in self._normalizer.observation(packed).items()}
        logits, _, memory = self._forward(step, state.memory[None])
        if math.isnan(logits.sum()):
            raise UserError("The policy's output is NaN: its weights are damaged or diverged.")
        choice = self._actions.choose(logits[0, 0], self._rng if sample else None)
        return self._actions.to_env(choice), State(memory[0], choice), logits[0, 0]

    def _find_mask(self, obs: Any, info: Any, mask: Any) -> np.ndarray:
        if mask is None:
            return self._masks.find(obs, info)
        if not self._actions.choices:
            raise MaskError("A Box action space has no mask. Leave mask= out.")
        return self._masks.copy(mask)


def load_network(policy: StoredPolicy) -> Network:
    network = Network(policy.layout.network_spec(policy.settings))
    check_weights_fit(policy.weights, get_weights(network))
    set_weights(network, policy.weights)
    return network
