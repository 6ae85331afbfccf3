"""The training loop: iterate, record, save."""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from ..config import algorithm_config
from ..rllib.algorithm import MaskedAlgorithm
from ..rllib.cluster import join_cluster, ray_session
from ..settings import Settings
from ..storage.checkpoint import Checkpoint
from ..storage.metrics import History, Row
from ..storage.policy import StoredPolicy, check_weights_fit
from ..storage.run import Run
from ..wrapping.loading import env_file
from ..wrapping.survey import Survey
from .console import Console
from .stopping import Stopper


@dataclass
class Training:
    folder: Run
    settings: Settings
    survey: Survey
    console: Console
    started: float  # on the monotonic clock, less the time of earlier parts of the run

    def run(self, checkpoint: Checkpoint | None, address: str | None) -> int:
        done = checkpoint.steps if checkpoint else 0
        config = algorithm_config(self.settings, self.survey)
        config.seed = (config.seed + done) % 2**31  # or a resumed run would replay its episodes
        with ExitStack() as stack:
            stack.enter_context(ray_session())
            if address:
                join_cluster(address, env_file(self.settings.env.id))
            algorithm = config.build_algo()
            stack.callback(algorithm.stop)
            if checkpoint:
                check_weights_fit(checkpoint.weights, algorithm.snapshot(0.0).weights)
                algorithm.resume(checkpoint)
            self.folder.write_config(self.settings)
            self._save(algorithm)
            history = stack.enter_context(closing(History(self.folder.folder, done)))
            with Stopper() as stopper:
                self._iterate(algorithm, history, stopper)
                self._save(algorithm)
            history.draw_curve(self.settings.env.id)
        self._report(history.read(), stopped=bool(stopper.signal))
        return 128 + stopper.signal if stopper.signal else 0

    def _iterate(self, algorithm: MaskedAlgorithm, history: History, stopper: Stopper) -> None:
        train = self.settings.train
        on_terminal = self.console.err.isatty()
        bar = tqdm(
            initial=algorithm.steps,
            total=max(train.steps, algorithm.steps),
            file=self.console.err,
            unit=" steps",
            unit_scale=True,
            mininterval=0.1 if on_terminal else 10.0,
            miniters=1,
        )
        last_save = time.monotonic()
        with bar:
            while algorithm.steps < train.steps and not stopper.signal:
                began, before = time.monotonic(), algorithm.steps
                summary = algorithm.train()["summary"]
                now = time.monotonic()
                if algorithm.steps == before:  # the workers died, and are being replaced
                    continue
                history.append({"steps": algorithm.steps, "seconds": now - self.started} | summary)
                # Now, if the next iteration would end too late.
                if (now - last_save) + (now - began) >= train.checkpoint_seconds:
                    self._save(algorithm)
                    last_save = now
                bar.total = max(train.steps, algorithm.steps)
                bar.set_postfix_str(f"return {_number(summary['return_mean'])}", refresh=False)
                bar.update(algorithm.steps - before)

    def _save(self, algorithm: MaskedAlgorithm) -> None:
        checkpoint = algorithm.snapshot(time.monotonic() - self.started)
        policy = StoredPolicy(
            self.settings, self.survey.layout, checkpoint.weights, checkpoint.statistics
        )
        policy.save(self.folder.policy)
        checkpoint.save(self.folder.checkpoint)

    def _report(self, rows: list[Row], stopped: bool) -> None:
        folder, command = self.folder.folder, __name__.partition(".")[0]
        last = rows[-1] if rows else {"steps": 0, "seconds": 0, "return_mean": None}
        following = f"train --out {folder} --resume" if stopped else f"evaluate {folder}"
        self.console.result(
            f"{'Stopped' if stopped else 'Done'} after {last['steps']:,} steps in "
            f"{last['seconds']:.0f} s.\n"
            f"mean return      {_number(last['return_mean'])}\n"
            f"illegal actions  {sum(row['illegal_actions'] for row in rows)}\n"
            f"results          {folder}\n"
            f"curve            {folder / 'curve.png'}\n"
            f"next             {command} {following}"
        )


def _number(value: Any) -> str:
    return "unknown (no episode has ended)" if value is None else f"{value:.4g}"
