"""How tries depart from the likeliest actions: by chance alone, or by what the best tries have taught."""

from typing import NamedTuple

import numpy as np

from masked_rnn.common.legality import cut
from masked_rnn.errors import UserError
from masked_rnn.judging.tries import Try, merit
from masked_rnn.settings import Settings
from masked_rnn.spaces.actions import Actions

_ELITE = 10  # tries, which all differ in merit
_FADING = 0.015  # of the table in each round, so that the search goes on exploring
_SOFT_SPREAD = 0.7  # of the legal logits, once they are softened
_PATIENCE = 12, 250  # rounds with no better try: in the first search, and in the later ones
_ILLEGAL = -1e4  # no legal logit is so low
_SLOTS = 1_048_573  # a prime; only a larger table shares any
_MOST_LOGITS = 2**22  # of one try


class Draws:
    def __init__(self, actions: Actions, rng: np.random.Generator) -> None:
        self._actions, self._rng = actions, rng

    def begin(self, count: int) -> None:
        """A round of so many tries."""

    def noise(self, rows: np.ndarray) -> np.ndarray:
        """For the next step of those tries."""
        return self._actions.noise(self._rng, len(rows))

    def see(self, rows: np.ndarray, chosen: np.ndarray, logits: np.ndarray) -> None:
        """What came of that."""

    def end(self, tries: dict[int, Try]) -> None:
        """By row, those of the round that have finished."""


class _Path(NamedTuple):
    """A row for each step of a try."""

    logits: np.ndarray  # the policy's
    slots: np.ndarray  # of each choice, in the table
    taken: np.ndarray  # flags


class LearningDraws(Draws):
    """A table adds to the logit of each choice, and moves toward the best tries after each round.

    This is rollout policy adaptation (Rosin 2011), with the policy as its prior (Cazenave 2020). A
    choice has an entry for each time that it is made, as a job has for each of its operations. Where
    none is made twice, as in a tour, it has one for each choice that it may follow.

    A sure policy keeps the search near its own plan. So when that stalls, the search begins anew with
    softened logits.
    """

    def __init__(
        self, actions: Actions, rng: np.random.Generator, settings: Settings, example: Try
    ) -> None:
        super().__init__(actions, rng)
        self._settings, self._width = settings, sum(actions.choices)
        if len(example.actions) * self._width > _MOST_LOGITS:
            raise UserError(
                f"--learn takes up to {_MOST_LOGITS:,} steps times choices, and this episode has "
                f"{len(example.actions):,} times {self._width:,}. Leave it out."
            )
        made = self._columns(example.actions)
        self._follows = np.unique(made).size == made.size
        self._table, self._trust = np.zeros(_SLOTS, np.float32), 1.0
        self._elite: dict[tuple[bool, float, float], _Path] = {}
        self._patience, self._in_vain = _PATIENCE[0], 0

    def begin(self, count: int) -> None:
        self._contexts = np.zeros((count, self._width), np.int64)
        self._steps: list[list[_Path]] = [[] for _ in range(count)]

    def noise(self, rows: np.ndarray) -> np.ndarray:
        noise = super().noise(rows)
        # The largest of trust * logit + table + noise is also that of the same over trust.
        noise[:, : self._width] += self._table[self._slots(rows)]
        noise[:, : self._width] /= self._trust
        return noise

    def see(self, rows: np.ndarray, chosen: np.ndarray, logits: np.ndarray) -> None:
        columns, taken = self._columns(chosen), np.zeros((len(rows), self._width), bool)
        np.put_along_axis(taken, columns, True, axis=1)
        steps = map(_Path, logits[:, : self._width], self._slots(rows), taken)
        for row, step in zip(rows.tolist(), steps, strict=True):
            self._steps[row].append(step)
        if self._follows:
            self._contexts[rows] = 1 + columns.repeat(self._actions.choices, axis=1)
        else:
            self._contexts[rows] += taken

    def end(self, tries: dict[int, Try]) -> None:
        rows = {merit(found.figures, self._settings): row for row, found in tries.items()}
        best = sorted({*rows, *self._elite}, reverse=True)[:_ELITE]
        self._in_vain = self._in_vain + 1 if best[:1] == list(self._elite)[:1] else 0
        # The later of two equals stays, so that the search can cross a plateau.
        self._elite = {
            key: _Path(*map(np.array, zip(*self._steps[rows[key]], strict=True)))
            if key in rows
            else self._elite[key]
            for key in best
        }
        if not best:
            return
        logits, slots, taken = map(np.concatenate, zip(*self._elite.values(), strict=True))
        chances = self._actions.probabilities(self._trust * logits + self._table[slots])
        np.add.at(self._table, slots, ((taken - chances) / len(best)).astype(np.float32))
        self._table *= 1 - _FADING
        if self._in_vain >= self._patience:
            self._trust = _SOFT_SPREAD / max(_spread(logits, self._actions), 2 * _SOFT_SPREAD)
            self._table[:], self._elite, self._patience = 0, {}, _PATIENCE[1]

    def _columns(self, chosen: np.ndarray) -> np.ndarray:
        """[N,axes]: where the discrete choices lie among the logits."""
        choices = chosen.reshape(len(chosen), -1)[:, : len(self._actions.choices)]
        return choices.astype(np.int64) + self._actions.offsets

    def _slots(self, rows: np.ndarray) -> np.ndarray:
        return (self._contexts[rows] * self._width + np.arange(self._width)) % _SLOTS


def _spread(logits: np.ndarray, actions: Actions) -> float:
    """The usual deviation among the legal choices of a step that has several."""
    variances = []
    for axis in cut(np.ma.masked_less(logits.astype(float), _ILLEGAL), actions.choices):
        variances += axis.var(axis=1)[axis.count(axis=1) > 1].tolist()
    return float(np.sqrt(np.mean(variances))) if variances else 0.0
