"""`imitate`: clone a teacher into a run that `evaluate` and `train --init-from` take."""

import time
from argparse import Namespace
from contextlib import closing

from masked_rnn.envs.instances import require_held_out
from masked_rnn.errors import UserError
from masked_rnn.imitation.demonstrations import record_teacher
from masked_rnn.judging.arena import Arena
from masked_rnn.judging.held_out import HELD_OUT
from masked_rnn.judging.players import Rule, Trained
from masked_rnn.steps.figures import means
from masked_rnn.storage.metrics import History
from masked_rnn.storage.policy import StoredPolicy
from masked_rnn.storage.run import Run

from .console import Console, spell, table
from .options import command_for, settings_from


def run(arguments: Namespace, console: Console) -> int:
    project = arguments.project
    if project.framework_name != "torch":
        raise UserError(
            "imitate needs torch. Move there with `copier update --data framework=torch`, or clone "
            "in a torch project: train --init-from takes its run here too."
        )
    from masked_rnn.imitation.cloning import fit, new_network

    started, settings = time.monotonic(), settings_from(arguments)
    if arguments.epochs < 1:
        raise UserError(f"--epochs must be 1 or more, not {arguments.epochs}.")
    if arguments.out:
        Run(arguments.out).require_unused()
    train, names = settings.train, list(settings.env.info_paths)
    teacher = Rule(arguments.teacher, "teacher")
    require_held_out(settings, {})
    with console.progress("teacher", train.steps, "steps") as progress:
        shown = record_teacher(teacher, settings, progress.update)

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
                    run.write_origin({"teacher": arguments.teacher})
                    console.note(f"The best epoch so far is kept in {run.policy}.")
                policy.save(run.policy)
                best = figures

        with closing(Arena(settings, shown.layout, HELD_OUT)) as arena:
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
        ["next", command_for(project, "train --init-from", run.folder)],
    ]
    console.result(f"Cloned {arguments.teacher} from {train.steps:,} steps.\n{table(lines)}")
    return 0
