"""The policy, the env and the instances that the options of `evaluate` and `solve` name."""

from argparse import Namespace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from masked_rnn.errors import UserError
from masked_rnn.judging.instances_file import Instance, read_instances, require_playable
from masked_rnn.judging.without_critic import acting_layout, without_critic
from masked_rnn.settings import Settings
from masked_rnn.settings.fixed import require_same_network
from masked_rnn.settings.reader import assign
from masked_rnn.spaces.layout import Layout
from masked_rnn.storage.metrics import read_rows
from masked_rnn.storage.policy import StoredPolicy, acting_settings, holds_all_settings, is_of_rllib
from masked_rnn.storage.resumes import read_resumes, went_on_unjudged
from masked_rnn.storage.run import Run
from masked_rnn.storage.trust import refusal

from .console import Console
from .options import as_trained, foreign_in, named_by, settings_from


class Task(NamedTuple):
    policy: StoredPolicy
    folder: Path
    settings: Settings
    layout: Layout  # for acting
    trained: Settings | None  # unless the policy has left its run
    changes: Namespace  # the options, as they bear on the settings
    listed: list[Instance]  # by --instances


def load_task(arguments: Namespace, console: Console) -> Task:
    _check_options(arguments)
    folder = Run(arguments.run).best if arguments.best else arguments.run
    policy = vars(arguments).get("policy") or StoredPolicy.load(arguments.project, folder)
    if vars(arguments).get("against") is not None and not policy.layout.players:
        raise UserError("--against is for games, and this env has one player. Use --baseline.")
    listed = (
        [] if arguments.instances is None else read_instances(arguments.instances, arguments.seed)
    )
    # Here --seed is not train.seed.
    changes = Namespace(**vars(arguments) | {"seed": None})
    trained = as_trained(policy.settings, folder)
    if trained is None and is_of_rllib(folder) and "env.id" not in named_by(changes):
        raise UserError(
            f"{folder} is a checkpoint, whose policy does not say which env it was trained on. Name "
            "that with --env, and its arguments with --set env.kwargs.KEY=..."
        )
    if trained is None:
        console.note(f"note: {folder} is not in its run's folder, so config.toml gives the env.")
    elif trained.env.curriculum:
        console.note("note: The env has the arguments of the curriculum's last stage.")
        trained = trained.at_last_stage()
    settings = without_critic(_settings_for(policy, trained, folder, changes))
    arguments.project.framework.use_threads(settings.train.threads)
    layout = acting_layout(policy.layout)
    if listed:
        require_playable(listed, settings, layout)
    return Task(policy, folder, settings, layout, trained, changes, listed)


def _check_options(arguments: Namespace) -> None:
    for option in ("episodes", "max_steps", "tries"):
        value = vars(arguments).get(option)
        if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
            name = option.replace("_", "-")
            raise UserError(f"--{name} must be 1 or more, and whole. It is {value!r}.")
    if arguments.instances is not None and arguments.episodes is not None:
        raise UserError("--instances names the episodes. Leave --episodes out.")
    if not 0 <= arguments.seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}, not {arguments.seed}.")
    if arguments.best and not StoredPolicy.exists(Run(arguments.run).best):
        raise UserError(
            f"{arguments.run} has no best policy. Train with eval.every_steps set, or drop --best."
        )
    if arguments.best and went_on_unjudged(read_rows(arguments.run), read_resumes(arguments.run)):
        raise UserError(
            f"{arguments.run} went on without held-out play, so its best policy was never compared "
            "with the later ones. Resume it with eval.every_steps set, or name the folder "
            f"{Run(arguments.run).best} in place of --best."
        )


def _settings_for(
    policy: StoredPolicy, trained: Settings | None, folder: Path, arguments: Namespace
) -> Settings:
    usable = ("eval.same_instances", "eval.metric")
    if any(name.startswith("eval.") and name not in usable for name in named_by(arguments)):
        raise UserError(
            "[eval] is for training, but for eval.metric. Here, use --set env.kwargs.KEY=... or --episodes."
        )
    if "env.curriculum" in named_by(arguments):
        raise UserError("env.curriculum is for training. Here, use --set env.kwargs.KEY=...")
    own = policy.settings
    # What only training reads can name no code here.
    inherited = {"eval.kwargs": {}, "players.opponents": "self", "rllib": {}}
    if "tries" not in arguments and arguments.instances is None:  # nothing then reads it
        inherited["eval.metric"] = "auto"
    if trained is None:
        inherited |= acting_settings(own, own.custom.model_fields_set)
        # --set must come after the curriculum, and so replace what that gives.
        last = settings_from(arguments, None, inherited).at_last_stage()
        inherited |= {"env.kwargs": last.env.kwargs, "env.curriculum": ()}
    settings = settings_from(arguments, trained, inherited)
    if foreign := foreign_in(settings, arguments, folder, holds_all_settings(own)):
        raise refusal(foreign, folder)
    unknown = own.model_copy(update={"custom": settings.custom})
    require_same_network(trained or unknown, settings, "after training")
    # As in training, they are what sets these instances apart.
    named: dict[str, Any] = {"env": {"kwargs": {}}}
    for name, value in named_by(arguments).items():
        assign(named, name, value)
    held_out = settings.eval.model_copy(update={"kwargs": named["env"]["kwargs"]})
    return settings.model_copy(update={"eval": held_out})
