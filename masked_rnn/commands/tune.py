"""`tune`: check every trial, run them, and name the best."""

import logging
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from masked_rnn.envs.copies import close_spare
from masked_rnn.errors import UserError
from masked_rnn.project import Project
from masked_rnn.settings import Settings
from masked_rnn.settings.questions import as_toml
from masked_rnn.settings.reader import assign
from masked_rnn.settings.variations import Trial, draw_trials, extremes, parse_variations
from masked_rnn.storage.metrics import read_rows
from masked_rnn.storage.resumes import by_name
from masked_rnn.storage.run import Run
from masked_rnn.storage.search import Plan, Search
from masked_rnn.storage.trust import refusal, remember_code

from .compare import OF_THE_TASK, as_text, reports_on
from .console import Console
from .options import command_for, foreign_in, named_by, settings_from, table_from
from .train import prepare

_EVALUATIONS = 8  # of each trial, unless eval.every_steps is set
_OF_JUDGING = ("eval.kwargs", "eval.episodes", "eval.metric")

logger = logging.getLogger(__name__)


def run(arguments: Namespace, console: Console) -> int:
    search, project = Search(arguments.out), arguments.project
    plan = _choose_plan(arguments, search)
    settings = {name: _settings_of(project, plan.config, x) for name, x in plan.by_name.items()}
    for each in settings.values():
        if not arguments.vary and (foreign := foreign_in(each, arguments, search.folder, False)):
            raise refusal(foreign, search.folder)
    waiting = [name for name in settings if name not in plan.ended]
    if waiting:
        _run_trials(waiting, search, plan, settings, arguments, console)
    if arguments.stopper.signal:
        console.result(
            f"Stopped, with {len(plan.ended)} of {len(settings)} trials over. To go on: "
            f"{command_for(project, 'tune --out', search.folder, '--resume')}"
        )
    else:
        console.result(_conclude(search, plan, settings))
    return 0


def _choose_plan(arguments: Namespace, search: Search) -> Plan:
    stored = search.read()
    if arguments.resume and not stored:
        raise UserError(f"There is no search in {search.folder}. Check --out, or drop --resume.")
    if arguments.vary:
        plan = _new_plan(arguments)
        if stored and not stored.is_like(plan):
            raise UserError(
                f"{search.folder} holds a search with other settings. Go on with it by --resume "
                "and no --vary, or name another folder with --out."
            )
        return stored or plan
    if not (stored and arguments.resume):
        raise UserError("Name what to try with --vary KEY=A,B, or go on with a search by --resume.")
    options = ("config", "init_from", "trials", "no_early_stopping")
    if named_by(arguments) or any(getattr(arguments, name) for name in options):
        raise UserError(
            "A search goes on with the settings that it began with. Give only --resume."
        )
    return stored


def _new_plan(arguments: Namespace) -> Plan:
    project, base = arguments.project, settings_from(arguments)
    variations = parse_variations(arguments.vary, base)
    for name in variations.keys() & named_by(arguments):
        raise UserError(f"{name} is both set and varied. Drop one of the two options.")
    config = table_from(arguments)
    trials = draw_trials(variations, arguments.trials, base.train.seed)
    settings = [_settings_of(project, config, trial) for trial in trials]
    for end in extremes(variations):
        _settings_of(project, config, trials[0] | end)
    _require_one_task(settings)
    if not all(each.eval.every_steps for each in settings):
        steps = min(each.train.steps for each in settings)
        assign(config, "eval.every_steps", max(steps // _EVALUATIONS, 1))
    return Plan(
        config=config,
        trials=trials,
        init_from=str(arguments.init_from or ""),
        # A mean over seeds needs the unlucky ones too.
        stops_early=not (arguments.no_early_stopping or "train.seed" in variations),
    )


def _settings_of(project: Project, config: dict[str, Any], trial: Trial) -> Settings:
    try:
        return settings_from(Namespace(project=project, config=config, set=list(trial.items())))
    except UserError as fault:
        raise fault.within(f"With {_spelt(trial)}") from None


def _require_one_task(trials: list[Settings]) -> None:
    """Or the easiest task would win, and not the best settings."""
    tasks = [by_name(each.at_last_stage().with_kwargs(each.eval.kwargs)) for each in trials]
    by_return = not trials[0].eval.figure.startswith("info/")
    for name in (name for name in tasks[0] if any(t.get(name) != tasks[0][name] for t in tasks)):
        if name in _OF_JUDGING or (name == "eval.every_steps" and not all(t[name] for t in tasks)):
            raise UserError(f"[eval] judges the trials, so {name} must be the same for all.")
        if by_return and name.startswith("custom."):
            logger.warning(
                f"If wrap_env changes rewards by {name}, the trials' returns differ in kind."
            )
        elif by_return and name.startswith(OF_THE_TASK):
            raise UserError(
                f"The trials differ in {name}, so their returns cannot be compared. Judge all on one "
                "env, by giving each argument that varies a value in eval.kwargs. Or judge by a "
                "figure of env.info_keys, with eval.metric."
            )


def _run_trials(
    names: list[str],
    search: Search,
    plan: Plan,
    settings: dict[str, Settings],
    arguments: Namespace,
    console: Console,
) -> None:
    resources = {}
    with console.noise_to(Path(os.devnull)):
        from .searching import Referee, resources_for  # imports RLlib, which takes seconds
        from .trials import options_of

        for name in console.progress("checking", len(names), "trials", names):
            try:
                resources[name] = resources_for(prepare(options_of(arguments.project, plan, name)))
            except UserError as fault:
                raise fault.within(f"With {_spelt(plan.by_name[name])}") from None
        close_spare()
    with Run(search.folder).held():
        if (stored := search.read()) and stored != plan:
            raise UserError(f"Another tune has just used {search.folder}. Give the command again.")
        search.write(plan)
        for each in settings.values():
            remember_code(each)
        console.note(
            f"Running {len(names)} of {len(settings)} trials into {search.folder}, with Ray's log in "
            f"{search.log}."
        )
        with console.noise_to(search.log):
            Referee(search, plan, settings, console).run(resources, arguments)


def _conclude(search: Search, plan: Plan, settings: dict[str, Settings]) -> str:
    project = next(iter(settings.values())).project
    folders = [search.folder / name for name in settings if name in plan.ended]
    if not folders:
        raise UserError(
            f"No trial has finished. Each has its log in its folder of {search.folder}."
        )
    comparison = reports_on(project, [folder for folder in folders if read_rows(folder)])
    measure, sign = f"eval/{comparison.metric.figure}", comparison.metric.sign
    if not (reports := [report for report in comparison.reports if measure in report]):
        raise UserError(f"No trial has a number for {measure}. Choose another eval.metric.")
    for report in reports:
        report["names"] = names = [Path(folder).name for folder in report["runs"]]
        report["group"] = " ".join(names)
        report["is_whole"] = all(plan.ended[name] == "finished" for name in names)
    reports.sort(key=lambda report: (not report["is_whole"], -sign * report[measure]["mean"]))
    figures = dict(zip(reports[0]["names"], reports[0][measure]["values"], strict=True))
    winner = max(figures, key=lambda name: sign * figures[name])
    best = search.mark_best(winner)
    lines = [as_text(reports, comparison.figures), ""]
    if failed := [name for name in settings if name not in plan.ended]:
        lines.append(f"Failed: {', '.join(failed)}. --resume tries again.")
    lines.append(f"By {measure}, the best is {winner}, in {best}.")
    lines.append(
        f"Its lead holds some luck, so judge it anew: {command_for(project, 'evaluate', best)}"
    )
    if for_config := _for_config(plan.by_name[winner]):
        lines += ["", "For config.toml:", for_config]
    return "\n".join(lines)


def _for_config(trial: Trial) -> str:
    sections: dict[str, Any] = {}
    for name in (name for name in trial if name != "train.seed"):
        assign(sections, name, trial[name])
    lines = []
    for section, keys in sections.items():
        lines.append(f"\n[{section}]")
        for key, value in keys.items():
            is_part = f"{section}.{key}" not in trial
            lines.append(f"{key} = {as_toml(value)}" + "  # beside the keys that it has" * is_part)
    return "\n".join(lines)


def _spelt(trial: Trial) -> str:
    """Text among an env's arguments may be a secret."""
    hidden = {
        name for name, x in trial.items() if "kwargs" in name and not isinstance(x, int | float)
    }
    return ", ".join(f"{name}={'...' if name in hidden else x}" for name, x in trial.items())
