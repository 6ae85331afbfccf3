"""`best_episode.jsonl` of a run: the best that training has met on an env with a single instance.

It has a line for each set of `env.kwargs`, so that a stage or a resume with others loses none.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.instances import examine
from masked_rnn.envs.seeds import keeping_globals
from masked_rnn.errors import UserError
from masked_rnn.judging.instances_file import Instance
from masked_rnn.judging.tries import Try, merit
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.storage.files import damaged, parse_json, write_atomically
from masked_rnn.storage.run import Run

from .solution import Solution, actions_in, as_json, as_line, replay, solution_of, without_secrets

_SEED = 0


class BestEpisode:
    def __init__(self, run: Run, settings: Settings, layout: Layout) -> None:
        self._run, self._settings, self._layout = run, settings, layout
        self._best: dict[int, Try] = {}  # by stage
        self._unsaved: set[int] = set()
        self._is_single: dict[int, bool] = {}
        self.kept: Try | None = None  # of the latest stage that has any

    def offer(self, tries: Iterable[Try], stage: int) -> None:
        settings = self._settings
        for found in tries:
            best = self._best.get(stage)
            if not best or merit(found.figures, settings) > merit(best.figures, settings):
                self._best[stage] = found
                self._unsaved.add(stage)

    def save(self) -> None:
        """It makes a copy of the env, to replay them."""
        for stage in sorted(self._unsaved):
            if self._is_single.get(stage, True):
                with keeping_globals():
                    self._save(stage)
            self._unsaved.discard(stage)

    def _save(self, stage: int) -> None:
        settings, best = self._settings.at_stage(stage), self._best[stage]
        again, earlier = None, []
        # A fault of the env's is for training to name, if it meets it.
        with suppress(UserError), closing(CanonicalEnv(settings, like=self._layout)) as env:
            if stage not in self._is_single:
                self._is_single[stage] = examine(env).may_be_single
            if self._is_single[stage]:
                again = replay(env, _SEED, best.actions)
                earlier = list(stored_tries(self._run, env, _SEED))
                self._is_single[stage] = bool(again and again.agrees_with(best, settings.eval))
        if not (again and self._is_single[stage]):
            return
        # Lines with the same arguments may be of other instances, since they lack the secret ones.
        own = [(line, found) for line, found in earlier if _is_borne_out(line, found)]
        for _, before in own:
            if merit(before.figures, settings) >= merit(best.figures, settings):
                self.kept = self._best[stage] = before
                return
        solution = solution_of(again, Instance(seed=_SEED), settings)
        others = [line for line in _read(self._run) if all(line != old for old, _ in own)]
        write_atomically(self._run.best_episode, b"".join(map(as_line, [*others, solution])))
        self.kept = best


def stored_tries(run: Run | None, env: CanonicalEnv, seed: int) -> Iterator[tuple[Solution, Try]]:
    """The run's lines that this env can play, each with how it turns out."""
    kwargs = as_json(without_secrets(env.settings.env.kwargs))
    for line in _read(run) if run else ():
        with suppress(UserError, LookupError, TypeError):  # the env has changed since
            if line["kwargs"] == kwargs and (again := replay(env, seed, actions_in(line, env))):
                yield line, again.played


def _is_borne_out(line: Solution, found: Try) -> bool:
    stored = line.get("return")
    return isinstance(stored, int | float) and math.isclose(stored, found.figures["return"])


def _read(run: Run) -> list[Solution]:
    file = run.best_episode
    try:
        lines = file.read_bytes().splitlines() if file.exists() else []
        return [{"kwargs": None} | parse_json(line) for line in lines if line.strip()]
    except (OSError, ValueError, TypeError) as error:
        raise damaged(file, error) from error
