"""`train`, `evaluate` and `solve` for a script or a notebook."""

import logging
import os
import re
import signal
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from masked_rnn.agent import Agent, folder_of, policy_of
from masked_rnn.default import default_project
from masked_rnn.envs.copies import close_spare
from masked_rnn.envs.seeds import keeping_globals
from masked_rnn.errors import UserError, some_of, warn_once
from masked_rnn.settings import Overrides
from masked_rnn.settings.given_env import Factory, factory_of
from masked_rnn.settings.reader import parse_override, read_toml
from masked_rnn.storage.policy import StoredPolicy, read_description
from masked_rnn.storage.run import Run

from . import evaluate as evaluating
from . import train as training
from .console import Console
from .solve import Solver
from .stopping import Stopper

Env = str | Callable[..., Any]
Baseline = str | Callable[..., Any]
Listed = str | Path | Iterable[Mapping[str, Any]]  # a file of instances, or its lines

_NO_PROJECT = {"model": {"core": "hybrid"}}  # as a new project's config.toml has it
_trained_on: dict[Path, Factory] = {}  # by run folder, what that folder cannot hold

logger = logging.getLogger(__name__)


def train(
    env: Env | None = None,
    steps: int | str | None = None,
    out: str | Path | None = None,
    settings: Overrides = (),
    *,
    seed: int | None = None,
    config: str | Path | None = None,
    resume: bool = False,
    init_from: str | Path | Agent | None = None,
    address: str | None = None,
    trust: bool = False,
    agent_class: type[Agent] = Agent,
) -> Agent:
    """Train into the run folder `out`, and give the last policy.

    `env` is an id, a class, a function that makes an env, or a name from `tune.register_env`.
    `settings` go by dotted name, as in `{"model.core": "gru"}`. The others are the command's options.
    """
    if resume:
        out = out or Run.latest().folder
    options: dict[str, Any] = {
        "steps": steps,
        "seed": seed,
        "resume": resume,
        "address": address,
        "trust": trust,
    }
    options |= _paths(out=out, config=config, init_from=init_from)
    changes = _changes(settings, env, options["out"] if resume else None)
    with _session(agent_class, set=changes, **options) as (arguments, console):

        def remember(run: Run) -> None:
            if isinstance(factory := dict(changes).get("env.id"), Factory):
                _trained_on[run.folder.resolve()] = factory

        run = training.train(arguments, console, remember)
        layout = read_description(arguments.project, run.policy)[1]
        player = layout.players[0] if layout.others or layout.knows_seat else None
        if player:
            others = some_of(p for role in layout.roles for p in role.players if p != player)
            logger.warning(f"This agent plays {player}. For {others}, give Agent.load player=.")
        return agent_class.load(run.folder, player=player)


def evaluate(
    run: str | Path | Agent,
    env: Env | None = None,
    episodes: int | None = None,
    settings: Overrides = (),
    *,
    seed: int = 0,
    best: bool = False,
    sample: bool = False,
    instances: Listed | None = None,
    baseline: Baseline | list[Baseline] | tuple[Baseline, ...] | None = None,
    against: str | Path | Agent | None = None,
    max_steps: int | None = None,
    episodes_file: str | Path | None = None,
    video: str | Path | None = None,
    trust: bool = False,
    agent_class: type[Agent] = Agent,
) -> dict[str, Any]:
    """Play a run, or the run of an agent, and give what the command prints with `--json`."""
    options: dict[str, Any] = {"episodes": episodes, "max_steps": max_steps, "seed": seed}
    rules = baseline if isinstance(baseline, list | tuple) else [baseline] * (baseline is not None)
    options |= {"best": best, "sample": sample, "baseline": rules, "trust": trust}
    if not all(isinstance(rule, str) or callable(rule) for rule in rules):
        raise UserError(
            'baseline is "random", or a rule (obs, info) -> action. Evaluate an agent by itself.'
        )
    options["against"] = against if isinstance(against, str | None) else _folder(against)
    options |= _paths(episodes_file=episodes_file, video=video)
    with _playing(run, env, settings, instances, agent_class, options) as (arguments, console):
        return evaluating.as_one(evaluating.evaluate(arguments, console))


def solve(
    run: str | Path | Agent,
    env: Env | None = None,
    episodes: int | None = None,
    settings: Overrides = (),
    *,
    instances: Listed | None = None,
    tries: int | None = None,
    seconds: float | None = None,
    learn: bool = False,
    out: str | Path | None = None,
    seed: int = 0,
    best: bool = False,
    max_steps: int | None = None,
    trust: bool = False,
    agent_class: type[Agent] = Agent,
) -> list[dict[str, Any]]:
    """The best episode found for each instance, as the lines that the command writes."""
    options: dict[str, Any] = {"episodes": episodes, "max_steps": max_steps, "seed": seed}
    options |= {"tries": tries, "seconds": seconds, "learn": learn, "best": best, "trust": trust}
    options |= _paths(out=out)
    with _playing(run, env, settings, instances, agent_class, options) as (arguments, console):
        solver = Solver(arguments, console)
        try:
            solver.solve()
        except BaseException:
            if solver.solutions and not out:
                arguments.out = Path(tempfile.mkdtemp(), "solutions.jsonl")
                solver.save()
                console.note(f"What was found so far is in {arguments.out}.")
            raise
        return solver.solutions


def _playing(
    run: str | Path | Agent,
    env: Env | None,
    settings: Overrides,
    instances: Listed | None,
    agent_class: type[Agent],
    options: dict[str, Any],
) -> AbstractContextManager[tuple[Namespace, Console]]:
    options["policy"] = policy_of(run) if isinstance(run, Agent) and not options["best"] else None
    options |= _paths(run=run.folder if isinstance(run, Agent) else run)
    is_file = isinstance(instances, str | os.PathLike)
    options |= _paths(instances=instances) if is_file else {"instances": instances}
    changes = _changes(settings, env, options["run"])
    return _session(type(run) if isinstance(run, Agent) else agent_class, set=changes, **options)


@contextmanager
def _session(agent_class: type[Agent], **options: Any) -> Iterator[tuple[Namespace, Console]]:
    """It leaves the process as it found it. A signal takes its course once the run is saved."""
    project = agent_class.project or default_project()
    defaults = None if agent_class.project else _NO_PROJECT
    framework, console = project.framework, Console(project.package, in_python=True)
    stopper, was_interrupted = Stopper(console), False
    warn_once.cache_clear()
    try:
        with (
            console,
            stopper,
            keeping_globals(),
            framework.keeping_randomness(),
            framework.keeping_modes(),
        ):
            yield (
                Namespace(project=project, defaults=defaults, stopper=stopper, **options),
                console,
            )
    except UserError as fault:
        if re.search(r"--[a-z]", str(fault)):
            fault.add_note(
                "In Python, an option such as --env is the keyword env=, and --set is settings={...}."
            )
        raise
    except KeyboardInterrupt:
        was_interrupted = stopper.signal in (0, signal.SIGINT)
        raise
    finally:
        close_spare()
        if stopper.signal and not was_interrupted:
            signal.raise_signal(stopper.signal)


def _changes(settings: Overrides, env: Any, run: Path | None) -> list[tuple[str, Any]]:
    if isinstance(settings, str):
        settings = [settings]
    pairs = (
        settings.items() if isinstance(settings, Mapping) else map(parse_override, settings or ())
    )
    changes: list[tuple[str, Any]] = [("env.id", x) for x in [run and _env_of(run)] if x]
    for name, value in pairs:
        is_section = "." not in name and isinstance(value, Mapping)
        changes += (
            [(f"{name}.{key}", value[key]) for key in value] if is_section else [(name, value)]
        )
    changes += [("env.id", env)] * (env is not None)
    return [(name, factory_of(x) or x if name == "env.id" else _plain(x)) for name, x in changes]


def _env_of(path: Path) -> Factory | None:
    """The object that this process has trained that run on."""
    run = Run.around(path)
    if not (run and (factory := _trained_on.get(run.folder.resolve()))):
        return None
    if factory.has_changed:
        return None  # its label then asks for the env
    return factory if read_toml(run.config).get("env", {}).get("id") == factory.id else None


def _paths(**given: Any) -> dict[str, Any]:
    return {name: None if x is None else _folder(x) for name, x in given.items()}


def _folder(given: Any) -> Path:
    if not isinstance(given, Agent):
        return folder_of(given)
    own, stored = policy_of(given), StoredPolicy.load(given.project, given.folder)
    if not all(np.array_equal(x, stored.weights.get(name, ())) for name, x in own.weights.items()):
        raise UserError(
            f"{given.folder} has been trained on since this agent was loaded, and no longer holds "
            "its policy. Name that folder for the later policy."
        )
    return given.folder


def _plain(value: Any) -> Any:
    """A loop over an array gives numpy's numbers."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    return value.item() if isinstance(value, np.generic) else value
