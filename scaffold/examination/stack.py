"""What the checks need from an algorithm, on either of RLlib's API stacks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from ray.rllib.algorithms.dqn import DQNConfig


class Step(NamedTuple):
    observation: Any  # as the model gets it
    mask: Any  # the env's own
    logits: Any  # or None


class Update(NamedTuple):
    not_finite: str  # the first thing that was not, if any
    kl: float | None  # from the sampler's policy to the learner's
    revived: float | None  # the learner's highest probability for what the sampler gave none


class TrainingPass(NamedTuple):
    observations: Any  # a nest of arrays [B,T,...]
    real: np.ndarray  # [B,T], or else it is padding
    outputs: Callable[[Any], dict[str, np.ndarray]]  # for other observations; each is [B,T,...]


class QBatch(NamedTuple):
    """The N real steps of one of DQN's updates, less those that end an episode."""

    next_observations: Any  # a nest of arrays [N,...]
    next_values: np.ndarray  # [N,A], by which the target's action is chosen
    longest: int  # of its sequences


class Stack:
    is_new: bool
    model: Any
    has_state: bool

    def __init__(self, algorithm: Any) -> None:
        self.algorithm, self.config = algorithm, algorithm.config
        self.is_dqn = isinstance(self.config, DQNConfig)
        self.q_batch: QBatch | None = None
        self.has_infinite_logits = False
        self.state_effects: list[float] = []  # how far the initial state would move the logits

    def asked_for(self) -> tuple[type | None, str]:
        """The custom class of the config, and what is wrong if it belongs to the other stack."""
        raise NotImplementedError

    def change_weights(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        raise NotImplementedError

    def sample(self, count: int, explore: bool) -> list[Step]:
        raise NotImplementedError

    def learn(self) -> list[Update]:
        """One iteration, in which there may be no update."""
        raise NotImplementedError

    def training_pass(self) -> TrainingPass | None:
        """Over a batch of sequences, once it has learned. None if there is no such batch."""
        raise NotImplementedError


def gap(one: Any, other: Any) -> float:
    """Between two arrays of logits, where they are finite."""
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(np.abs(np.subtract(one, other)), posinf=0).max())
