"""A search on Ray Tune. Each trial is a `train`, and only its rows of metrics pass through Tune."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ray import tune
from ray.tune.stopper import NoopStopper

from masked_rnn.cluster import mirror
from masked_rnn.environ import environ, starting_folder
from masked_rnn.errors import UserError
from masked_rnn.project import Project
from masked_rnn.storage.checkpoint import Checkpoint
from masked_rnn.storage.metrics import Row
from masked_rnn.storage.run import Run
from masked_rnn.storage.search import Plan, Search

from .console import Console
from .stopping import Stopper
from .train import iterations, prepare

_QUIET = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # each run has its own
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}


@dataclass(frozen=True)
class Job:
    project: Project
    plan: Plan
    search: Search  # by its absolute path
    source: Path | None  # of --init-from, likewise
    home: str  # the node that has these folders


def options_of(project: Project, plan: Plan, name: str, **more: Any) -> Namespace:
    """As `train` takes them. The plan gives the settings even to a resume."""
    options = {"out": None, "resume": False, "trust": False, "address": "auto"}
    init_from = Path(plan.init_from) if plan.init_from else None
    changes = list(plan.by_name[name].items())
    return Namespace(
        project=project,
        config=plan.config,
        set=changes,
        **options | {"init_from": init_from} | more,
    )


def run_trials(
    job: Job,
    resources: Mapping[str, Any],
    hear: Callable[[str, Row], bool],
    is_over: Callable[[], bool],
) -> dict[str, BaseException]:
    """Those that have `resources`. `hear` says whether to stop one. Gives those that crashed."""
    trainable = tune.with_resources(
        tune.with_parameters(_Trial, job=job), lambda config: resources[config["name"]]
    )
    with tempfile.TemporaryDirectory() as scratch, environ(**_QUIET):
        results = tune.Tuner(
            trainable,
            param_space={"name": tune.grid_search(list(resources))},
            run_config=tune.RunConfig(
                storage_path=scratch,
                stop=_Listener(hear, is_over),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()
        return {r.config["name"]: r.error for r in results if r.error and r.config}


class _Trial(tune.Trainable):
    def setup(self, config: dict[str, str], job: Job) -> None:
        self._name, self._rows = config["name"], _train(job, config["name"])

    def step(self) -> dict[str, Any]:
        try:
            row = next(self._rows, None)
        except UserError as fault:
            return {"name": self._name, "row": {"fault": str(fault)}, "done": True}
        return {"name": self._name, "row": row or {}, "done": row is None}

    def cleanup(self) -> None:
        self._rows.close()


def _train(job: Job, name: str) -> Generator[Row, None, None]:
    os.chdir(starting_folder())  # an env may read files by relative paths
    run = at_home = job.search.run_of(name)
    source, is_away = job.source, mirror.this_node() != job.home
    with ExitStack() as stack:
        if is_away:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            mirror.fetch(job.home, at_home.folder, (run := Run(scratch / name)).folder)
            if job.source:
                mirror.fetch(job.home, job.source, source := scratch / "source")
        resume = Checkpoint.exists(run.checkpoint)
        more = {"out": run.folder, "resume": resume, "init_from": None if resume else source}
        console = stack.enter_context(Console(job.project.package))
        start = prepare(options_of(job.project, job.plan, name, **more))
        if start.source:  # by the name that the user knows
            start = replace(start, source=Path(job.plan.init_from))
        if is_away:
            stack.callback(mirror.send, run.folder, job.home, at_home.folder)
        for row in stack.enter_context(closing(iterations(run, start, console, Stopper(console)))):
            if is_away and "eval/return_mean" in row:
                mirror.send(run.folder, job.home, at_home.folder)
            yield row


@dataclass
class _Listener(tune.Stopper):
    hear: Callable[[str, Row], bool]
    is_over: Callable[[], bool]

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self.hear(result["name"], result["row"])

    def stop_all(self) -> bool:
        return self.is_over()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles it for a restore, which a search does from its own folders."""
        return NoopStopper, ()
