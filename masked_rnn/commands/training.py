"""The training loop: iterate, record, save."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

from tqdm import tqdm

from masked_rnn.cluster.on_demand import needs_ray, ray_on_demand
from masked_rnn.cluster.session import join_cluster, ray_session, start_private_ray
from masked_rnn.cluster.worker_notes import relaying_notes
from masked_rnn.environ import collecting_later
from masked_rnn.envs.loading import env_file
from masked_rnn.envs.seeds import training_seed
from masked_rnn.envs.survey import Survey, needs_copies
from masked_rnn.errors import DivergedError, EnvError, UserError
from masked_rnn.judging.decline import find_decline, find_loss_to_chance
from masked_rnn.judging.held_out import HeldOut
from masked_rnn.judging.plots import draw_run
from masked_rnn.judging.warm_start import with_new_heads
from masked_rnn.rllib.algorithm import MaskedAlgorithm
from masked_rnn.rllib.config import algorithm_config
from masked_rnn.settings import Settings
from masked_rnn.solving.best_episode import BestEpisode
from masked_rnn.storage.autosave import Autosave
from masked_rnn.storage.checkpoint import Checkpoint
from masked_rnn.storage.metrics import History, Row
from masked_rnn.storage.policy import check_weights_fit
from masked_rnn.storage.resumes import count_resumes, read_resumes, record_resume
from masked_rnn.storage.run import Run

from .console import Console, spell
from .options import command_for
from .stopping import Stopper

_NOT_HELD_OUT = {
    "single_instance": "on the env's single instance",
    "same_instances": "on training's instances",
}


@dataclass
class Training:
    folder: Run
    settings: Settings
    survey: Survey
    console: Console
    stopper: Stopper
    started: float  # on the monotonic clock, less the time of earlier parts of the run

    def run(
        self,
        checkpoint: Checkpoint | None,
        before: Settings | None,
        address: str | None,
        renews_heads: bool,
    ) -> Iterator[Row]:
        """`before` are the settings that a resumed run had."""
        folder, done = self.folder.folder, checkpoint.steps if checkpoint else 0
        config = algorithm_config(self.settings, self.survey, done)
        if before:  # or it would replay its episodes, and meet the same failure
            config.seed = training_seed(config.seed, done, count_resumes(folder) + 1)
        self._best_episode = BestEpisode(self.folder, self.settings, self.survey.layout)
        with ExitStack() as stack:
            stack.callback(self._save_best_episode)  # once the other copies of the env are closed
            stack.enter_context(ray_session())
            stack.enter_context(relaying_notes())
            if address:
                join_cluster(address, self.settings.project, env_file(self.settings.env.id))
            elif needs_ray(config):
                start_private_ray()
            else:
                stack.enter_context(ray_on_demand(self.stopper.listen))
            self.stopper.listen()
            with collecting_later():
                algorithm = config.build_algo()
            stack.callback(algorithm.stop)
            algorithm.raise_env_faults()
            if checkpoint:
                check_weights_fit(checkpoint.weights, fresh := algorithm.snapshot(0.0).weights)
                if renews_heads:
                    weights = with_new_heads(checkpoint.weights, fresh)
                    checkpoint = replace(checkpoint, weights=weights)
                algorithm.resume(checkpoint)
            self._held_out = None
            if self.settings.eval.every_steps:
                self._held_out = stack.enter_context(closing(HeldOut(self.settings, self.survey)))
                self._held_out.recall(self.folder.best)
            if before:
                record_resume(folder, done, before, self.settings)
            self.folder.write_config(self.settings)
            self._autosave = Autosave(self.folder, self.settings, self.survey.layout)
            self._autosave.keep(algorithm.snapshot(time.monotonic() - self.started))
            self._autosave.save()
            self._history = stack.enter_context(closing(History(folder, done)))
            yield from self._train_and_finish(algorithm)

    def _train_and_finish(self, algorithm: MaskedAlgorithm) -> Iterator[Row]:
        self._finishing, self._is_reported = threading.Lock(), False
        try:
            with self.stopper.patient(self._autosave.save, self._finish):
                yield from self._iterate(algorithm)
        except BaseException as error:
            if self.stopper.signal:  # it may have ended Ray as well, or closed the terminal
                return self._finish()
            if isinstance(error, DivergedError):
                self._autosave.distrust_latest()
            self._save_and_draw()
            if isinstance(error, EnvError):
                error.add_note('If it fails only now and then, set env.on_error = "restart".')
            if isinstance(error, UserError):
                error.add_note(
                    f"The run is saved as it was after {self._autosave.steps:,} steps, and its log is "
                    f"{self.folder.log}. To go on: {self._how_to_resume()}"
                )
            raise
        self._finish()

    def _iterate(self, algorithm: MaskedAlgorithm) -> Iterator[Row]:
        train = self.settings.train
        bar = tqdm(
            initial=algorithm.steps,
            total=max(train.steps, algorithm.steps),
            file=self.console.err,
            unit=" steps",
            unit_scale=True,
            mininterval=self.console.pause,
            miniters=1,
        )
        last_save = time.monotonic()
        with bar:
            while algorithm.steps < train.steps and not self.stopper.signal:
                began, before = time.monotonic(), algorithm.steps
                summary = algorithm.train()["summary"]
                now = time.monotonic()
                if algorithm.steps == before:  # the workers died, and are being replaced
                    continue
                state = algorithm.snapshot(now - self.started)
                summary["steps_per_second"] = (state.steps - before) / (now - began)
                self._best_episode.offer(algorithm.best_tries, summary.get("stage", 0))
                row = self._record(state, before, summary)
                now = time.monotonic()
                # Now, if the next iteration would end too late.
                is_late = (now - last_save) + (now - began) >= train.checkpoint_seconds
                if is_late or "eval/return_mean" in row:
                    self._autosave.save()
                    if needs_copies(self.settings):
                        self._best_episode.save()
                    last_save = now
                bar.total = max(train.steps, algorithm.steps)
                progress = self._results_of_games() or {"return": _number(summary["return_mean"])}
                bar.set_postfix_str(", ".join(map(" ".join, progress.items())), refresh=False)
                bar.update(algorithm.steps - before)
                yield row

    def _record(self, state: Checkpoint, before: int, summary: Row) -> Row:
        row = {"steps": state.steps, "seconds": state.seconds} | summary
        try:
            if self._held_out and self._held_out.is_due(before, state.steps):
                row |= self._held_out.judge(self._autosave.policy_of(state), self.folder.best)
                self._best_episode.offer(self._held_out.tries, len(self.settings.env.curriculum))
        finally:  # the iteration is finished, whatever becomes of its evaluation
            self._history.append(row)
            self._autosave.keep(state)
        return row

    def _results_of_games(self) -> dict[str, str]:
        """Against fixed opponents. In self-play, a zero-sum return is 0 however well it is played."""
        latest, shown = self._held_out.latest if self._held_out else {}, {}
        if latest.get("win_rate") is not None:
            shown["held-out games"] = "won {win_rate:.0%}, lost {loss_rate:.0%}".format(**latest)
        if latest.get("exploitability") is not None:
            shown["exploitability"] = _number(latest["exploitability"])
        return shown

    def _save_best_episode(self) -> None:
        self._best_episode.save()
        if kept := self._best_episode.kept:
            name = self.settings.eval.of_an_episode
            self.console.result(
                f"{'best episode':<16} {self.folder.best_episode}, whose {name} is "
                f"{kept.figures.get(name)!s:.9}"
            )

    def _save_and_draw(self) -> None:
        self._autosave.save()
        draw_run(self.folder.folder, self.settings.env.id, self._history.read())

    def _finish(self) -> None:
        with self._finishing:  # the stopper's thread may come here too
            if not self._is_reported:
                self._is_reported = True
                self._save_and_draw()
                self._report()

    def _report(self) -> None:
        folder, stopped = self.folder.folder, bool(self.stopper.signal)
        rows = [row for row in self._history.read() if row["steps"] <= self._autosave.steps]
        last = rows[-1] if rows else {"steps": 0, "seconds": 0, "return_mean": None}
        if self.stopper.where:
            self.console.note(f"Interrupted{self.stopper.where}.")
        if not self.survey.layout.players:  # whose return also falls as the opponents get better
            self._warn_of_decline(rows)
        counts = [row["illegal_actions"] for row in rows]
        illegal = "unknown: the env's mask cannot be read" if None in counts else sum(counts)
        if illegal == 0 and self.settings.env.mask == "none":
            illegal = "0 by the env's own mask, if it has one"
        best, figure = (
            (self._held_out.best, self._held_out.figure) if self._held_out else (None, "")
        )
        latest = self._held_out.latest if self._held_out else {}
        where = next((words for name, words in _NOT_HELD_OUT.items() if name in latest), None)
        judged = f"a {figure} {where}" if where else f"a held-out {figure}"
        lines = {
            "mean return": _number(last["return_mean"]),
            **self._results_of_games(),
            **{name: spell(last.get(name)) for name in self.settings.env.info_paths},
            "best policy": None
            if best is None
            else f"{self.folder.best}, with {judged} of {best:.4g}",
            "illegal actions": illegal,
            "dead ends": sum(row.get("dead_ends", 0) for row in rows) or None,
            "env restarts": sum(row.get("env_restarts", 0) for row in rows) or None,
            "results": folder,
            "curve": folder / "curve.png",
            "diagnostics": folder / "diagnostics.png",
            "log": self.folder.log if stopped else None,
            "next": self._how_to_resume() if stopped else self._how_to_evaluate(best is not None),
        }
        self.console.result(
            f"{'Stopped' if stopped else 'Done'} after {last['steps']:,} steps in "
            f"{last['seconds']:.0f} s."
            + "".join(f"\n{name:<16} {value}" for name, value in lines.items() if value is not None)
        )

    def _warn_of_decline(self, rows: list[dict[str, Any]]) -> None:
        train = self.settings.train
        envs = max(train.workers, 1) * train.envs_per_worker
        resumes = read_resumes(self.folder.folder)
        changes = [name for resume in resumes for name in resume["changes"]]
        began_here = not (self.folder.read_origin() or any(n.startswith("env.") for n in changes))
        if rows and rows[-1].get("stage"):  # a harder task may pay less
            rows, began_here = [r for r in rows if r.get("stage") == rows[-1]["stage"]], False
        decline = find_decline(rows, resumes, envs)
        if began_here and (loss := find_loss_to_chance(rows, envs)):
            start, last = (f"{row['return_mean']:.4g}" for row in loss)
            self.console.note(
                f"warning: The run ends below random play: {last}, against {start} at its start. The "
                f"likely cause is a reward that comes late: with train.gamma = {self.settings.gamma}, "
                "earlier ones count for more. Raise that and train.gae_lambda toward 1, and lower "
                "train.envs_per_worker until a batch holds whole episodes."
            )
        elif decline:
            best, last = (f"{r['return_mean']:.4g} after {r['steps']:,} steps" for r in decline)
            keep = "" if self._held_out else ", and set eval.every_steps to keep the best policy"
            self.console.note(
                f"warning: The return has fallen far below its best, from {best} to {last}. "
                f"Lower train.lr{keep}."
            )

    def _how_to_resume(self) -> str:
        if self.console.in_python:
            return f"train(out={str(self.folder.folder)!r}, resume=True)"
        return command_for(self.settings.project, "train --out", self.folder.folder, "--resume")

    def _how_to_evaluate(self, best: bool) -> str:
        if self.console.in_python:
            return f"evaluate({str(self.folder.folder)!r}{', best=True' * best})"
        return command_for(self.settings.project, "evaluate", self.folder.folder, "--best" * best)


def _number(value: Any) -> str:
    return "unknown (no episode has ended)" if value is None else f"{value:.4g}"
