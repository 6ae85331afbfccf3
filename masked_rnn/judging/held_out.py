"""`[eval]`: play fixed instances during training, and keep the best policy."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from masked_rnn.envs.seeds import keeping_globals
from masked_rnn.envs.survey import Survey
from masked_rnn.errors import UserError, warn_once
from masked_rnn.settings import Settings
from masked_rnn.steps.figures import Figures
from masked_rnn.storage.policy import StoredPolicy

from .match import arena_for
from .players import Trained
from .schedule import Schedule
from .tries import Try

# Apart from those of `evaluate`, so that it judges the best policy on what did not choose it.
HELD_OUT = (0, 0)


class HeldOut:
    def __init__(self, settings: Settings, survey: Survey) -> None:
        self._settings, layout = settings, survey.layout
        self._schedule = Schedule(settings, survey)
        self._player: Trained | None = None
        self.best: float | None = None  # the metric of the policy in best/
        self.latest: Figures = {}
        self.figure = settings.eval.figure
        self.tries: list[Try] = []  # the latest, if they were on training's single instance
        self._starts: list[int] = []
        try:
            with _apart(self._settings):
                task = settings.at_last_stage().with_kwargs(settings.eval.kwargs)
                self._arena = arena_for(task, layout, HELD_OUT)
        except UserError as fault:
            if not settings.train.workers:
                fault.add_note("If a process can have only one copy, set train.workers = 1.")
            raise

    def is_due(self, before: int, steps: int) -> bool:
        return self._schedule.is_due(before, steps)

    def recall(self, folder: Path) -> None:
        """The stored best plays again: a resume may have changed the instances or the metric."""
        if StoredPolicy.exists(folder):
            figures = self._play(StoredPolicy.load(self._settings.project, folder))
            self.figure = self._settings.eval.settled("exploitability" in figures).figure
            self.best = figures.get(self.figure)

    def judge(self, policy: StoredPolicy, folder: Path | None = None) -> Figures:
        """The best policy so far goes to `folder`."""
        figures, is_best = self._play(policy), False
        metric = self._settings.eval.settled("exploitability" in figures)
        self.figure, name, sign = metric.figure, metric.figure, metric.sign
        if figures.get(name) is None:
            warn_once(f"No held-out episode has a number for {name}, so no best policy is kept.")
        elif sign * figures[name] > (-math.inf if self.best is None else sign * self.best):
            if folder:
                policy.save(folder)
            self.best, is_best = figures[name], True
        # A row of metrics holds plain numbers.
        self.latest = {n: x for n, x in figures.items() if n != "players" and n[-3:] != "_ci"}
        return {f"eval/{n}": x for n, x in (self.latest | {"is_best": int(is_best)}).items()}

    def close(self) -> None:
        self._arena.close()

    def _play(self, policy: StoredPolicy) -> Figures:
        with _apart(self._settings):
            if self._player:
                self._player.renew(policy)
            else:
                self._player = Trained(policy)
            episodes = list(self._arena.play(self._player, self._schedule.episodes))
            exact = self._arena.examine(policy)
        is_trainings = "is_single" in episodes[0] and not self._settings.eval.kwargs
        self.tries = [self._arena.last_try] if is_trainings and self._arena.last_try else []
        starts = [episode["start"] for episode in episodes]
        if self._starts and starts != self._starts:
            warn_once(
                "The held-out instances differ between evaluations, so luck has a part in best/. "
                "Let the env draw each from reset(seed=...)."
            )
        self._starts = starts
        return self._arena.score(episodes) | exact


@contextmanager
def _apart(settings: Settings) -> Iterator[None]:
    """Training goes on with the random numbers that it would have drawn anyway."""
    try:
        with settings.project.framework.keeping_randomness(), keeping_globals():
            yield
    except UserError as fault:
        fault.add_note("This is the env of [eval], made with eval.kwargs.")
        raise
