"""Envs in training: scaled, and with a tally for the algorithm to collect. Every runner uses this."""

import itertools
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.group import EnvGroup, Outcome
from masked_rnn.envs.ticks import Rows
from masked_rnn.errors import UserError
from masked_rnn.judging.tries import Try, merit
from masked_rnn.steps.figures import Figures
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.steps.statistics import Statistics, StatisticsRecorder

LONGEST_KEPT = 20_000  # steps of the best episode


@dataclass
class Tally:
    """What envs have seen since they were last asked."""

    steps: int = 0
    illegal_actions: float = 0  # NaN if that cannot be known
    legal_actions: int = 0  # summed over the steps
    env_restarts: int = 0
    env_seconds: float = 0.0
    episodes: list[Figures] = field(default_factory=list)
    statistics: Statistics = field(default_factory=Statistics)
    fault: UserError | None = None
    best: Try | None = None  # of those episodes


@dataclass
class Ledger:
    """What passes between the algorithm and its envs."""

    normalizer: Normalizer
    recorder: StatisticsRecorder
    training: bool = False  # or else steps count for neither the total nor the statistics
    is_supervised: bool = False
    keeps_best: bool = False
    tally: Tally = field(default_factory=Tally)


class EnvBatch:
    def __init__(
        self, envs: Rows | Sequence[CanonicalEnv], ledger: Ledger, goes_on: bool = True
    ) -> None:
        self._group, self._ledger = EnvGroup(envs, goes_on), ledger
        self._taken: deque[np.ndarray] = deque(maxlen=LONGEST_KEPT)
        self.size = self._group.rows.size

    def reset(self, seeds: Sequence[int | None]) -> None:
        """Renews `observation`, `done`, `renewed` and `last`, which are those of an `Outcome`."""
        self._enter(self._group.reset(seeds))

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives the env's own rewards and `terminated`, and renews the same."""
        self._ledger.tally.legal_actions += int(np.count_nonzero(self._group.masks[~self.done]))
        began = time.perf_counter()
        outcome = self._group.step(actions)
        self._ledger.tally.env_seconds += time.perf_counter() - began
        self._enter(outcome)
        if self._ledger.keeps_best:
            self._keep_best(actions, outcome)
        return outcome.rewards, outcome.terminated

    def _keep_best(self, actions: np.ndarray, outcome: Outcome) -> None:
        tally, task = self._ledger.tally, self._group.rows.settings
        self._taken.append(actions.copy())
        for row, figures in outcome.episodes.items():
            is_best = not tally.best or merit(figures, task) > merit(tally.best.figures, task)
            if is_best and figures["length"] <= LONGEST_KEPT:
                latest = itertools.islice(reversed(self._taken), figures["length"])
                tally.best = Try(np.array([tick[row] for tick in latest])[::-1], figures)

    def _enter(self, outcome: Outcome) -> None:
        ledger = self._ledger
        self.observation = ledger.normalizer.observation(outcome.observation)
        self.done, self.renewed = outcome.done, outcome.renewed
        self.last = outcome.last and ledger.normalizer.observation(outcome.last)
        ledger.tally.illegal_actions += outcome.illegal_actions
        ledger.tally.env_restarts += outcome.restarts
        ledger.tally.episodes += outcome.episodes.values()
        if ledger.training:
            seen, waits = outcome.observation, outcome.done & ~outcome.stepped
            if waits.any():  # for the other tries, and shows the same again
                seen = {name: array[~waits] for name, array in seen.items()}
            ledger.recorder.record(seen, outcome.discounted)
            ledger.tally.steps += int(np.count_nonzero(outcome.stepped))
