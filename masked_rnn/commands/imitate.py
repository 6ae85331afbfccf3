"""`imitate`: clone a teacher or a dataset into a run that `evaluate` and `train --init-from` take."""

import statistics
import time
from argparse import Namespace
from contextlib import closing

from masked_rnn.envs.instances import require_held_out
from masked_rnn.errors import UserError
from masked_rnn.imitation.dataset import Replay, open_dataset
from masked_rnn.imitation.demonstrations import record_log, record_teacher
from masked_rnn.judging.arena import Arena
from masked_rnn.judging.held_out import HELD_OUT
from masked_rnn.judging.players import Player, Rule, Trained
from masked_rnn.settings import Settings
from masked_rnn.steps.figures import Figures, means
from masked_rnn.storage.metrics import History
from masked_rnn.storage.policy import StoredPolicy
from masked_rnn.storage.run import Run

from .console import Console, spell, table
from .options import command_for, named_by, settings_from


def run(arguments: Namespace, console: Console) -> int:
    project = arguments.project
    if project.framework_name != "torch":
        raise UserError(
            "imitate needs torch. Move there with `copier update --data framework=torch`, or clone "
            "in a torch project: train --init-from takes its run here too."
        )
    from masked_rnn.imitation.cloning import fit, new_network

    started, settings = time.monotonic(), settings_from(arguments).at_last_stage()
    if arguments.epochs < 1:
        raise UserError(f"--epochs must be 1 or more, not {arguments.epochs}.")
    if arguments.out:
        Run(arguments.out).require_unused()
    teacher: Rule | Replay
    if arguments.dataset is None:
        origin, teacher = {"teacher": arguments.teacher}, Rule(arguments.teacher, "teacher")
        require_held_out(settings, {})
        with console.progress("teacher", settings.train.steps, "steps") as progress:
            shown = record_teacher(teacher, settings, progress.update)
    else:
        origin, dataset = {"dataset": arguments.dataset}, open_dataset(arguments.dataset)
        # config.toml's steps are for training, so only an option leaves some of the log out.
        most = settings.train.steps if "train.steps" in named_by(arguments) else dataset.total_steps
        if settings.env.mask == "method":  # what that gave can only have been logged elsewhere
            settings = settings.model_copy(
                update={"env": settings.env.model_copy(update={"mask": "auto"})}
            )
        settings = _with_steps(settings, min(most, dataset.total_steps))
        with console.progress("dataset", settings.train.steps, "steps") as progress:
            shown = record_log(teacher := Replay(dataset), settings, progress.update)
        settings = _with_steps(settings, sum(shown.lengths))
    train = settings.train

    network = new_network(settings, shown.layout)
    run = Run(arguments.out) if arguments.out else Run.new()
    with run.held():
        run.require_unused()  # again, now that no other command can fill it
        epochs = fit(
            network,
            shown.columns,
            shown.lengths,
            settings.model.max_seq_len,
            train.minibatch_size,
            train.lr,
            arguments.epochs,
        )
        best: dict[str, float] = {}
        for figures in console.progress("cloning", arguments.epochs, "epochs", epochs):
            # Not by the value's loss, which on noisy returns is lowest before the policy is learned.
            if not best or figures["policy_loss"] < best["policy_loss"]:
                policy = StoredPolicy(
                    settings, shown.layout, project.framework.get_weights(network), shown.statistics
                )
                if not best:
                    run.write_config(settings)
                    run.write_origin(origin)
                    console.note(f"The best epoch so far is kept in {run.policy}.")
                policy.save(run.policy)
                best = figures

        row = _judge(policy, teacher, console) | best
        with closing(History(run.folder, 0)) as history:
            history.append({"steps": train.steps, "seconds": time.monotonic() - started} | row)

    lines = [
        *([name, spell(value)] for name, value in row.items() if "length" not in name),
        ["results", str(run.folder)],
        ["next", command_for(project, "train --init-from", run.folder)],
    ]
    console.result(
        f"Cloned {arguments.teacher or arguments.dataset} from {train.steps:,} steps.\n{table(lines)}"
    )
    return 0


def _with_steps(settings: Settings, steps: int) -> Settings:
    return settings.model_copy(update={"train": settings.train.model_copy(update={"steps": steps})})


def _judge(policy: StoredPolicy, teacher: Rule | Replay, console: Console) -> Figures:
    if isinstance(teacher, Rule):
        ours, theirs = _play(policy, Trained(policy), teacher)
        return ours | {f"teacher/{name}": value for name, value in theirs.items()}
    logged = {"teacher/return_mean": statistics.fmean(teacher.returns)}
    try:
        require_held_out(policy.settings, {})
        return _play(policy, Trained(policy))[0] | logged
    except UserError as fault:  # a log needs no env
        console.note(
            f"note: The clone is stored, but has not played {policy.settings.env.id}. Give evaluate "
            f"its env with --env. {fault}"
        )
        return logged


def _play(policy: StoredPolicy, *players: Player) -> list[Figures]:
    settings, names = policy.settings, list(policy.settings.env.info_paths)
    with closing(Arena(settings, policy.layout, HELD_OUT)) as arena:
        return [means(list(arena.play(each, settings.eval.episodes)), names) for each in players]
