"""`solve`: the best episode that a stored policy can find for each instance."""

import math
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from numbers import Real
from pathlib import Path

import numpy as np

from masked_rnn.errors import UserError
from masked_rnn.judging.instances_file import (
    MOST_INSTANCES,
    Instance,
    by_kwargs,
    numbered_instances,
)
from masked_rnn.judging.tries import Try, merit
from masked_rnn.solving.best_episode import stored_tries
from masked_rnn.solving.decoding import Decoder
from masked_rnn.solving.draws import Draws, LearningDraws
from masked_rnn.solving.search import Search
from masked_rnn.solving.solution import Solution, as_line, solution_of
from masked_rnn.steps.figures import Figures, numbers
from masked_rnn.storage.files import write_atomically
from masked_rnn.storage.run import Run

from .console import Console, spell, table
from .options import require_suffix
from .stored import Task, load_task

_TRIES, _TRIES_TO_LEARN = 64, 2048
_SECONDS_BETWEEN_SAVES = 5.0


def run(arguments: Namespace, console: Console) -> int:
    solver = Solver(arguments, console)
    try:
        solver.solve()
    finally:
        if solver.has_saved:
            console.result(solver.summary())
    return 0


class Solver:
    def __init__(self, arguments: Namespace, console: Console) -> None:
        _check_options(arguments)
        self._options, self._console, self._task = arguments, console, load_task(arguments, console)
        _check_task(self._task, arguments)
        self._instances = self._task.listed or numbered_instances(
            arguments.episodes or 1, arguments.seed
        )
        usual = math.inf if arguments.seconds else _TRIES_TO_LEARN if arguments.learn else _TRIES
        self._tries, self._seconds = arguments.tries or usual, arguments.seconds or math.inf
        self._found: dict[int, Solution] = {}  # each by its instance's index
        self._figures: dict[int, Figures] = {}
        self._next_save, self.has_saved = 0.0, False

    @property
    def solutions(self) -> list[Solution]:
        return [self._found[index] for index in sorted(self._found)]

    def solve(self) -> None:
        """However it ends, what it has found is saved."""
        task, decoder = self._task, Decoder(self._task.policy)
        total = len(self._instances) * self._tries
        try:
            with self._console.progress("solve", total, "tries") as self._bar:
                for group in by_kwargs(self._instances):
                    settings = task.settings.with_kwargs(group[0][1].kwargs)
                    search = Search(settings, task.layout, decoder, self._options.max_steps)
                    with closing(search):
                        for index, instance in group:
                            with instance.naming_faults():
                                self._solve_one(search, index, instance)
        finally:
            self.save()

    def summary(self) -> str:
        figures, name = list(self._figures.values()), self._task.settings.eval.of_an_episode
        rows = [["instances", f"{len(figures)} of {len(self._instances)}"]]
        for key in ("tries", "likeliest", name, "gap"):
            title = {"likeliest": f"{name} of the likeliest", name: f"{name} of the best"}
            if values := numbers(figures, key):
                rows.append([title.get(key, key), spell(np.mean(values))])
        for flaw in ("cut", "dead_end", "illegal_actions"):
            if count := sum(flaw in solution for solution in self.solutions):
                rows.append([f"solutions with {flaw}", str(count)])
        return table([*rows, ["results", str(self._options.out)]])

    def _solve_one(self, search: Search, index: int, instance: Instance) -> None:
        settings, deadline = self._task.settings, time.monotonic() + self._seconds
        name, kept = settings.eval.of_an_episode, None
        best = first = search.likeliest(instance.seed)
        tally: Figures = {"tries": 1, "likeliest": first.figures.get(name)}
        self._bar.update()
        try:
            run = Run.around(self._task.folder) if self._tries > 1 else None
            for _, found in stored_tries(run, search.envs[0], instance.seed):
                best = max(best, found, key=lambda each: merit(each.figures, settings))
            for tries in self._rounds(search, instance, first, deadline):
                if best is not kept:  # now, since an env that has failed may replay nothing
                    self._keep(search, index, kept := best, tally)
                self._save_if_due()
                self._bar.set_postfix_str(f"best {best.figures.get(name)!s:.9}", refresh=False)
                for found in tries:
                    best = max(best, found, key=lambda each: merit(each.figures, settings))
                    tally["tries"] += 1
                    self._bar.update()
        except KeyboardInterrupt:
            self._keep(search, index, best, tally)
            raise
        self._keep(search, index, best, tally)
        self._save_if_due()

    def _rounds(
        self, search: Search, instance: Instance, first: Try, deadline: float
    ) -> Iterator[Iterator[Try]]:
        actions = search.envs[0].layout.actions
        rng = np.random.default_rng([self._options.seed, instance.seed])
        draws = Draws(actions, rng)
        if self._options.learn:
            draws = LearningDraws(actions, rng, self._task.settings, first)
        return search.rounds(instance.seed, self._tries - 1, deadline, draws)

    def _keep(self, search: Search, index: int, best: Try, tally: Figures) -> None:
        instance = self._instances[index]
        again = search.confirmed(instance.seed, best)
        self._found[index] = solution = solution_of(again, instance, self._task.settings)
        self._figures[index] = again.played.figures | tally | {"gap": solution.get("gap")}

    def _save_if_due(self) -> None:
        if time.monotonic() > self._next_save:
            self.save()

    def save(self) -> None:
        began = time.monotonic()
        if self._found and self._options.out:
            write_atomically(self._options.out, b"".join(map(as_line, self.solutions)))
            self.has_saved = True
        now = time.monotonic()
        self._next_save = now + max(_SECONDS_BETWEEN_SAVES, 20 * (now - began))


def _check_options(arguments: Namespace) -> None:
    out, listed = arguments.out, arguments.instances
    require_suffix("--out", out, ".jsonl")
    seconds = arguments.seconds
    if seconds is not None and not (isinstance(seconds, Real) and 0 < float(seconds) < math.inf):
        raise UserError(f"--seconds must be a number above 0, not {seconds!r}.")
    if seconds is not None and arguments.tries is not None:
        raise UserError("--tries and --seconds both say how long to search. Give one of them.")
    if isinstance(arguments.episodes, Real) and float(arguments.episodes) > MOST_INSTANCES:
        raise UserError(
            f"--episodes is {arguments.episodes:,}, and the limit is {MOST_INSTANCES:,}."
        )
    run = Run.around(arguments.run)
    inputs = [listed] if isinstance(listed, Path) else []
    inputs += (
        [run.best_episode, *(run.folder / f"{x}.jsonl" for x in ("metrics", "resumes"))]
        if run
        else []
    )
    if out and out.resolve() in (path.resolve() for path in inputs):
        raise UserError(f"--out would overwrite {out}, which is an input. Name another file.")


def _check_task(task: Task, arguments: Namespace) -> None:
    if task.layout.players:
        raise UserError("solve is for an env with one player, and this is a game. Use evaluate.")
    if arguments.learn and not task.layout.actions.choices:
        raise UserError("--learn is for discrete choices, and this action is a Box. Leave it out.")
