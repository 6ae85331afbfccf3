"""Each learning seat's decisions, gathered across games into sequences with advantages.

A decision is complete at its seat's next turn, which brings its reward and the next value. So each
seat's latest one waits for the next batch, and none is lost.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tree

Columns = dict[str, Any]  # arrays with a row per decision, and a dict of those under "obs"


class Trajectory:
    """One seat's decisions since the last batch."""

    __slots__ = ("before", "beyond", "first_states", "memory", "rewards", "rows")

    def __init__(self, memory: np.ndarray) -> None:
        self.memory = self.before = memory  # after its latest decision, and before
        self.rows: list[int] = []  # in the columns
        self.rewards: list[float] = []
        self.first_states: list[np.ndarray] = []  # one for each sequence: attention's is large
        self.beyond: float | None = None  # the value of what follows, once the seat is finished


class RolloutBuffer:
    """The trajectories of one role."""

    def __init__(self, state_size: int, max_seq_len: int) -> None:
        self._blank, self._max_seq_len = np.zeros(state_size, np.float32), max_seq_len
        self._trajectories: list[Trajectory] = []
        self._ticks: list[Columns] = []
        self._rows = self.complete = 0

    def begin(self) -> Trajectory:
        self._trajectories.append(Trajectory(self._blank))
        return self._trajectories[-1]

    def add(
        self,
        trajectories: Sequence[Trajectory],
        rewards: Sequence[float],
        tick: Columns,
        states: np.ndarray,
    ) -> None:
        """A decision for each trajectory, and the reward that has come since the one before."""
        self._ticks.append(tick)
        for trajectory, reward, state in zip(trajectories, rewards, states, strict=True):
            if trajectory.rows:
                trajectory.rewards.append(reward)
                self.complete += 1
            if not len(trajectory.rows) % self._max_seq_len:
                trajectory.first_states.append(trajectory.memory.copy())
            trajectory.rows.append(self._rows)
            trajectory.before, trajectory.memory = trajectory.memory, state
            self._rows += 1

    def finish(self, trajectory: Trajectory, reward: float, beyond: float) -> None:
        trajectory.rewards.append(reward)
        trajectory.beyond = beyond
        self.complete += 1

    def drain(
        self, scale: Callable[[np.ndarray], np.ndarray], gamma: float, lambda_: float
    ) -> Columns:
        """The complete decisions, seat after seat, with `seq_lens` to part the sequences."""
        columns = tree.map_structure(lambda *parts: np.concatenate(parts), *self._ticks)
        values = columns.pop("values")
        rows: list[int] = []
        unscaled, lengths, states, lasts, beyond = [], [], [], [], []
        for trajectory in self._trajectories:
            if count := len(trajectory.rewards):
                rows += trajectory.rows[:count]
                unscaled += trajectory.rewards
                whole, rest = divmod(count, self._max_seq_len)
                lengths += [self._max_seq_len] * whole + [rest] * bool(rest)
                states += trajectory.first_states[: whole + bool(rest)]
                lasts.append(len(rows) - 1)
                is_open = trajectory.beyond is None
                beyond.append(values[trajectory.rows[-1]] if is_open else trajectory.beyond)
        order = np.array(rows)
        batch = tree.map_structure(lambda column: column[order], columns)
        self._keep_what_waits(columns | {"values": values})

        rewards, values = scale(np.array(unscaled)), values[order]
        next_values, decays = np.roll(values, -1), np.full(len(rows), gamma * lambda_)
        next_values[lasts], decays[lasts] = beyond, 0.0
        advantages = _discounted_sums(rewards + gamma * next_values - values, decays)
        return batch | {
            "rewards": rewards,
            "advantages": advantages,
            "value_targets": advantages + values,
            "seq_lens": np.array(lengths),
            "state_in": np.array(states),
        }

    def _keep_what_waits(self, columns: Columns) -> None:
        self._trajectories = [each for each in self._trajectories if each.beyond is None]
        waiting = np.array([trajectory.rows[-1] for trajectory in self._trajectories], int)
        self._ticks = [tree.map_structure(lambda column: column[waiting], columns)]
        self._rows, self.complete = len(waiting), 0
        for row, trajectory in enumerate(self._trajectories):
            trajectory.rows, trajectory.rewards = [row], []
            trajectory.first_states = [trajectory.before.copy()]


def _discounted_sums(errors: np.ndarray, decays: np.ndarray) -> np.ndarray:
    """Generalised advantage estimation."""
    sums, running = [], 0.0
    for error, decay in zip(errors[::-1].tolist(), decays[::-1].tolist(), strict=True):
        sums.append(running := error + decay * running)
    return np.array(sums[::-1], np.float32)
