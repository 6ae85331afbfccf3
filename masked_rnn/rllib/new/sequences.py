"""From a runner's ticks, each with a row per env, to the sequences that the PPO learner takes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from masked_rnn.torch.transfer import to_device, to_host

from .module import Decision
from .tries import against_each_other


class Tick(NamedTuple):
    rewards: np.ndarray
    terminated: np.ndarray
    live: np.ndarray  # a real step, not a reset
    starts: np.ndarray  # the first step of a sequence


class _Rows:
    """One buffer. A tensor for each tick would scatter the heap, at a cost of gigabytes."""

    def __init__(self, expected: int) -> None:
        self._expected, self._count, self._buffer = expected, 0, torch.empty(0)

    def add(self, rows: Tensor) -> None:
        if self._count and rows.shape[1:] != self._buffer.shape[1:]:  # of a list
            self._buffer, rows = equally_long([self._buffer, rows])
        start, end, old = self._count, self._count + rows.shape[0], self._buffer
        if not start:
            self._buffer = rows.new_empty(max(self._expected, end), *rows.shape[1:])
        elif end > old.shape[0] or rows.dtype.itemsize > old.dtype.itemsize:
            # The type widens if an image that is declared as bytes turns out to hold fractions.
            self._buffer = torch.cat([old[:start], rows, rows.new_empty(end // 2, *rows.shape[1:])])
        self._buffer[start:end], self._count = rows, end

    def all(self) -> Tensor:
        return self._buffer[: self._count]

    def take(self, rows: np.ndarray) -> Tensor:
        return self._buffer.index_select(0, to_device(rows, self._buffer.device))


class Rollout:
    def __init__(self, steps: int, max_seq_len: int, keeps_logits: bool) -> None:
        self._ticks: list[Tick] = []
        self._ends: list[tuple[int, np.ndarray, np.ndarray]] = []
        new_rows = partial(_Rows, steps + steps // 8)  # resets take rows too
        self.first_states = _Rows(2 * steps // max_seq_len)  # not each step's: attention's is large
        self.values = new_rows()  # with one more tick, of the observations after the last
        self._observations: dict[str, _Rows] = defaultdict(new_rows)
        self._columns: dict[str, _Rows] = defaultdict(new_rows)
        self._keeps_logits = keeps_logits

    def add(self, observation: dict[str, Tensor], decision: Decision, tick: Tick) -> None:
        self._ticks.append(tick)
        self.values.add(decision.values)
        for name, x in observation.items():
            self._observations[name].add(x)
        for name, x in decision.columns(self._keeps_logits).items():
            self._columns[name].add(x)

    def end(self, rows: np.ndarray, last_values: np.ndarray) -> None:
        """Their episodes have ended with the latest tick, and no tick for a reset follows."""
        self._ends.append((len(self._ticks) - 1, rows, last_values))

    def sequences(self, gamma: float, lambda_: float, tries: int = 1) -> dict[str, Any]:
        """Columns with each step once: the sequences lie end to end, and `seq_lens` parts them."""
        ticks = np.array(self._ticks, float).swapaxes(0, 1)
        rewards, (terminated, live, starts) = ticks[0], ticks[1:] > 0
        values = to_host([self.values.all()])[0].reshape(len(live) + 1, -1)
        following, decays = values[1:].copy(), np.full(live.shape, gamma * lambda_)
        for index, rows, last_values in self._ends:
            following[index, rows], decays[index, rows] = last_values[rows], 0.0
        errors = rewards + gamma * ~terminated * following - values[:-1]
        advantages = _discounted_sums(errors, live, decays)
        targets = advantages + values[:-1]
        if tries > 1:
            advantages = against_each_other(advantages, live, tries)

        # Env by env, the real steps are whole sequences one after the other.
        env, tick = np.nonzero(live.T)
        firsts, steps = np.flatnonzero(starts[tick, env]), tick * live.shape[1] + env
        return {
            Columns.OBS: {name: rows.take(steps) for name, rows in self._observations.items()},
            **{name: rows.take(steps) for name, rows in self._columns.items()},
            Columns.STATE_IN: self.first_states.take(starts.nonzero()[1].argsort(kind="stable")),
            Columns.REWARDS: torch.from_numpy(rewards[tick, env]),
            Columns.ADVANTAGES: torch.from_numpy(advantages[tick, env]),
            Columns.VALUE_TARGETS: torch.from_numpy(targets[tick, env]),
            Columns.SEQ_LENS: torch.from_numpy(np.diff(firsts, append=len(tick))),
        }


def equally_long(batches: Sequence[Tensor]) -> list[Tensor]:
    """On their second axis, which for a list differs. Zeros pad."""
    longest = max(x.shape[1:2] for x in batches)
    return [
        x
        if x.shape[1:2] == longest
        else torch.cat([x, x.new_zeros(len(x), longest[0] - x.shape[1], *x.shape[2:])], dim=1)
        for x in batches
    ]


def _discounted_sums(errors: np.ndarray, live: np.ndarray, decays: np.ndarray) -> np.ndarray:
    """Generalised advantage estimation. The reset tick after an episode stops the sum."""
    sums = np.zeros(errors.shape, np.float32)
    running = np.zeros(errors.shape[1])
    for tick in reversed(range(len(errors))):
        sums[tick] = running = live[tick] * (errors[tick] + decays[tick] * running)
    return sums
