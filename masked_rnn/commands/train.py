"""`train`: check everything that can be checked at once, then train into a run folder."""

import logging
import os
import time
from argparse import Namespace
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from masked_rnn.environ import collecting_later
from masked_rnn.envs.instances import require_held_out
from masked_rnn.envs.survey import Survey
from masked_rnn.errors import UserError
from masked_rnn.judging.warm_start import is_worse_than_chance
from masked_rnn.settings import Settings
from masked_rnn.settings.auto import describe_auto, resolved
from masked_rnn.settings.fixed import fixed_settings, require_same_network
from masked_rnn.settings.limits import check_sizes
from masked_rnn.settings.reader import load_stored_settings, require_storable
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import path_name
from masked_rnn.storage.checkpoint import Checkpoint
from masked_rnn.storage.metrics import Row
from masked_rnn.storage.policy import StoredPolicy, holds_all_settings, read_description
from masked_rnn.storage.run import Run
from masked_rnn.storage.trust import refusal
from masked_rnn.survey import survey_env

from .console import Console
from .options import as_trained, foreign_in, settings_from
from .stopping import Stopper

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    """All that is known of a run before anything is written."""

    run: Run | None
    settings: Settings
    survey: Survey
    before: Settings | None  # those that a resumed run had
    source: Path | None  # of a warm start, and then its state
    checkpoint: Checkpoint | None
    renews_heads: bool
    time: float  # on the monotonic clock


def run(arguments: Namespace, console: Console) -> int:
    train(arguments, console)
    return 0


def train(
    arguments: Namespace, console: Console, on_start: Callable[[Run], None] = lambda run: None
) -> Run:
    start = prepare(arguments)
    reach = start.survey.reach
    if not start.before and (reach.delay or reach.is_paid_at_once):
        console.note(f"auto: {describe_auto(start.settings, reach)}.")
    on_start(run := start.run or Run.new())
    with closing(iterations(run, start, console, arguments.stopper, arguments.address)) as rows:
        for _ in rows:
            pass
    return run


def prepare(arguments: Namespace) -> Start:
    started = time.monotonic()
    run, settings, before = _choose_run(arguments)
    require_storable(settings)
    source = _warm_start(arguments, run, before)
    if source:
        policy = StoredPolicy.load(settings.project, source)
        if not before:
            settings = settings_from(arguments, inherited=fixed_settings(policy.settings))
        unknown = policy.settings.model_copy(update={"custom": settings.custom})
        trained = as_trained(policy.settings, source) or unknown
        require_same_network(trained, settings, "with --init-from")
    # With a share of a CPU for each worker, only the algorithm's own check can tell.
    if not arguments.address and "num_cpus_per_env_runner" not in settings.rllib:
        _require_local_cpus(settings.train.workers)
    survey = survey_env(settings, bool(before), fixed_settings(settings) if source else ())
    settings = resolved(settings, survey.reach)
    for role in survey.layout.roles:
        check_sizes(settings, role.network_spec(settings))
    if settings.eval.every_steps:
        require_held_out(settings, settings.eval.kwargs, survey.layout)
    checkpoint, renews_heads = None, False
    if source:
        survey = _with_layout(survey, policy.layout)
        statistics = policy.statistics.for_a_new_task()
        if renews_heads := is_worse_than_chance(policy, settings, survey.layout):
            logger.warning(
                f"Here the policy of {source} does worse than random play, so its layers for "
                "actions and value begin anew. The others are kept."
            )
            statistics = replace(statistics, returns=survey.statistics.returns)
        checkpoint = Checkpoint(policy.weights, {}, statistics, steps=0, seconds=0.0)
    return Start(run, settings, survey, before, source, checkpoint, renews_heads, started)


def iterations(
    run: Run, start: Start, console: Console, stopper: Stopper, address: str | None = None
) -> Generator[Row, None, None]:
    """Yields each row of metrics. If it is closed early, it saves."""
    settings, survey, before, source = start.settings, start.survey, start.before, start.source
    checkpoint, started = start.checkpoint, start.time
    with ExitStack() as stack:
        stack.enter_context(run.held())
        if before:
            survey, before = _as_stored(run, survey, before)
            before = resolved(before, survey.reach)  # it may lack a setting that is newer
            checkpoint = Checkpoint.load(run.checkpoint, survey.layout) or checkpoint
            _require_effect(before, settings, checkpoint.steps if checkpoint else 0)
        else:
            run.require_unused()  # again, now that no other train can fill it
        stack.enter_context(console.noise_to(run.log))
        if checkpoint:
            survey = replace(survey, statistics=checkpoint.statistics)
            started -= checkpoint.seconds
        if not Checkpoint.exists(run.checkpoint):
            run.write_origin({"init_from": str(source)} if source else {})
            run.write_config(settings)

        console.note(
            f"Training on {settings.env.id} into {run.folder}, with the log in {run.log}. Starting RLlib..."
        )
        with collecting_later():
            from .training import Training  # imports RLlib, which takes seconds

        training = Training(run, settings, survey, console, stopper, started)
        yield from training.run(checkpoint, before, address, start.renews_heads)


def _choose_run(arguments: Namespace) -> tuple[Run | None, Settings, Settings | None]:
    """The run, its settings, and for a resume those that it had before."""
    run = Run(arguments.out) if arguments.out else None
    if not arguments.resume:
        if run:
            run.require_unused()
        return run, settings_from(arguments), None
    if arguments.init_from:
        raise UserError("--init-from begins a new run, and --resume goes on with one. Drop either.")
    run = run or Run.latest()
    run.require_resumable()
    stored = load_stored_settings(arguments.project, run.config)
    settings = settings_from(arguments, stored)
    require_same_network(stored, settings, "on --resume")
    is_old = _has_saved(run) and holds_all_settings(read_description(stored.project, run.policy)[0])
    if not arguments.config and (foreign := foreign_in(settings, arguments, run.folder, is_old)):
        raise refusal(foreign, run.folder)
    return run, settings, stored


def _require_effect(before: Settings, settings: Settings, steps: int) -> None:
    """Of the env's arguments that a resume changes."""
    old, env, number = before.env.kwargs, settings.env, settings.env.stage_at(steps)
    for stage in env.curriculum[:number]:
        for key in stage.kwargs:
            if env.kwargs.get(key) not in (old.get(key), settings.at_stage(number).env.kwargs[key]):
                raise UserError(
                    f"The new env.kwargs.{key} would have no effect: env.curriculum replaces it from "
                    f"step {stage.from_step:,}, and the run is at step {steps:,}. Change env.curriculum."
                )


def _warm_start(arguments: Namespace, run: Run | None, before: Settings | None) -> Path | None:
    if run and before and not Checkpoint.exists(run.checkpoint):  # it ended before its first save
        source = run.read_origin().get("init_from")
        return Path(source) if source else None
    return arguments.init_from


def _as_stored(run: Run, survey: Survey, before: Settings) -> tuple[Survey, Settings]:
    """The layout and settings of the last save. The run's config.toml may have been edited since."""
    if not _has_saved(run):
        return survey, before
    saved, layout = read_description(before.project, run.policy)
    saved = as_trained(saved, run.folder) or before
    rllib = run.saved_settings().get("rllib", {})
    return _with_layout(survey, layout), saved.model_copy(update={"rllib": rllib})


def _has_saved(run: Run) -> bool:
    return any(run.policy.glob("*.json")) and run.checkpoint.exists()


def _with_layout(survey: Survey, layout: Layout) -> Survey:
    layout = layout.fitted_to(survey.layout)
    for key in survey.layout.own_encoders:
        if key not in layout.own_encoders:
            logger.warning("This run goes on with the built-in encoder for %s.", path_name(key))
    return replace(survey, layout=layout)


def _require_local_cpus(workers: int) -> None:
    cpus = os.cpu_count() or 1
    if workers > cpus:
        raise UserError(
            f"train.workers is {workers}, and this machine has {cpus} CPUs. Lower it, let workers "
            "share a CPU with rllib.num_cpus_per_env_runner, or join a cluster with --address."
        )
