"""`imitate`: clone a teacher into a run that `evaluate` and `train --init-from` take."""

import time
from argparse import Namespace
from contextlib import closing

import torch

from ..errors import UserError
from ..judging.arena import Arena
from ..judging.held_out import HELD_OUT
from ..judging.lessons import take_lessons
from ..judging.players import Rule, Trained
from ..network.cloning import fit
from ..network.model import Network
from ..network.runtime import use_threads
from ..network.weights import get_weights
from ..storage.metrics import History
from ..storage.policy import StoredPolicy
from ..storage.run import Run
from ..wrapping.figures import means
from .console import Console, spell, table
from .options import command_for, settings_from


def run(arguments: Namespace, console: Console) -> int:
    started, settings = time.monotonic(), settings_from(arguments)
    if arguments.epochs < 1:
        raise UserError(f"--epochs must be 1 or more, not {arguments.epochs}.")
    if arguments.out:
        Run(arguments.out).require_unused()
    train, names = settings.train, list(settings.env.info_paths)
    teacher = Rule(arguments.teacher, "teacher")
    with console.progress("teacher", train.steps, "steps") as progress:
        lessons = take_lessons(teacher, settings, progress.update)

    torch.manual_seed(train.seed)
    use_threads(train.threads)
    network = Network(lessons.layout.network_spec(settings))
    run = Run(arguments.out) if arguments.out else Run.new()
    with run.held():
        run.require_unused()  # again, now that no other command can fill it
        epochs = fit(
            network,
            lessons.columns,
            lessons.lengths,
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
                    settings, lessons.layout, get_weights(network), lessons.statistics
                )
                if not best:
                    run.write_config(settings)
                    run.write_origin({"teacher": arguments.teacher})
                    console.note(f"The best epoch so far is kept in {run.policy}.")
                policy.save(run.policy)
                best = figures

        with closing(Arena(settings, lessons.layout, HELD_OUT)) as arena:
            ours, theirs = (
                means(list(arena.play(player, settings.eval.episodes)), names)
                for player in (Trained(policy), teacher)
            )
        row = ours | {f"teacher/{name}": value for name, value in theirs.items()} | best
        with closing(History(run.folder, 0)) as history:
            history.append({"steps": train.steps, "seconds": time.monotonic() - started} | row)

    lines = [
        *([name, spell(value)] for name, value in row.items() if "length" not in name),
        ["results", str(run.folder)],
        ["next", command_for("train --init-from", run.folder)],
    ]
    console.result(f"Cloned {arguments.teacher} from {train.steps:,} steps.\n{table(lines)}")
    return 0
