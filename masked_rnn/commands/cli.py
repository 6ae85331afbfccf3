"""The command line. Exit status: 0 success, 2 a fault in the input or the env, 128+N a signal."""

import argparse
import importlib
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from masked_rnn.environ import collecting_later, environ, huge_pages
from masked_rnn.errors import FAILURES, UserError, describe, root_cause
from masked_rnn.project import Project

from .console import Console
from .stopping import Stopper

_BROKEN_PIPE = 128 + 13  # as if SIGPIPE had ended it
_ON_THE_CPU = ("check", "evaluate", "solve", "export")


def run_command(
    name: str, load_project: Callable[[], Project], argv: Sequence[str] | None = None
) -> int:
    """`name` is that of the project's package. Gives the exit status."""
    arguments = _parser(name).parse_args(argv)
    with environ(**huge_pages()), Console(name) as console, Stopper(console) as stopper:
        arguments.stopper = stopper
        try:
            status = _run(load_project, arguments, console, stopper)
        except OSError as error:
            if not console.is_gone(error):
                raise
            status = _BROKEN_PIPE
    return 128 + stopper.signal if stopper.signal else status


def _run(
    load_project: Callable[[], Project],
    arguments: argparse.Namespace,
    console: Console,
    stopper: Stopper,
) -> int:
    project = None
    try:
        with collecting_later():
            arguments.project = project = load_project()
        with project.without_other_frameworks():
            if arguments.command in _ON_THE_CPU and project.framework_name == "tensorflow":
                project.framework.leave_gpus_alone()
            # Imported late, so that each command pays only for what it uses.
            command = importlib.import_module(f".{arguments.command}", __package__)
            return int(command.run(arguments, console))
    except UserError as fault:
        console.note("\n".join([f"error: {fault}", *getattr(fault, "__notes__", [])]))
        return 2
    except KeyboardInterrupt:
        console.note(f"Interrupted{stopper.where}.")
        return 130
    except FAILURES as error:
        if stopper.signal:  # which Ray may answer with sys.exit, or with its own death
            return 130
        if project is None:
            console.note(f"error: The project cannot be imported. {describe(error)}")
        elif file := _users_file(project, cause := root_cause(error)):
            console.note(f"error: {file} failed. {describe(cause)}")
        else:
            raise
        return 2


def _users_file(project: Project, error: BaseException) -> str | None:
    """The innermost one of the project's package that the error passed through."""
    folder = project.folder
    files = (Path(frame.filename) for frame in reversed(traceback.extract_tb(error.__traceback__)))
    return next((f.relative_to(folder).as_posix() for f in files if f.is_relative_to(folder)), None)


def _parser(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=name)
    commands = parser.add_subparsers(dest="command", required=True)

    changes = argparse.ArgumentParser(add_help=False)
    add = changes.add_argument
    add("--env", help="a Gymnasium id, module:callable or path/to/file.py:callable")
    add("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="one setting")

    settings = argparse.ArgumentParser(add_help=False, parents=[changes])
    add = settings.add_argument
    add("--config", type=Path, metavar="FILE", help="the settings (default: config.toml)")

    new_run = argparse.ArgumentParser(add_help=False, parents=[settings])
    add = new_run.add_argument
    add("--steps", help="env steps in all, such as 500k")
    add("--seed", help="with no workers, the same seed gives the same run")

    one_run = argparse.ArgumentParser(add_help=False, parents=[new_run])
    add = one_run.add_argument
    add("--out", type=Path, metavar="RUN", help="the run folder (default: a new one under runs/)")

    training = argparse.ArgumentParser(add_help=False)
    add = training.add_argument
    add("--init-from", type=Path, metavar="RUN", help="start with that run's policy")
    add("--address", help="host:port of a Ray cluster to join, or auto")

    stored = argparse.ArgumentParser(add_help=False)
    stored.add_argument("run", type=Path, help="a folder that train wrote")

    trusting = argparse.ArgumentParser(add_help=False)
    trusting.add_argument("--trust", action="store_true", help="run code that only the run names")

    commands.add_parser("check", parents=[settings], help="play the env and report every fault")

    add = commands.add_parser(
        "train", parents=[one_run, training, trusting], help="train a policy"
    ).add_argument
    add("--resume", action="store_true", help="go on with the run in --out, or the latest one")

    add = commands.add_parser(
        "tune", parents=[new_run, training, trusting], help="search for better settings"
    ).add_argument
    add("--vary", action="append", metavar="KEY=A,B|KEY=LOW..HIGH", help="a setting to search")
    add("--trials", type=int, metavar="N", help="how many (default: each combination of the lists)")
    add("--no-early-stopping", action="store_true", help="train the poor trials to the end too")
    add("--out", type=Path, required=True, metavar="DIR", help="gets a run folder for each trial")
    add("--resume", action="store_true", help="go on with the search in --out")

    imitate = commands.add_parser("imitate", parents=[one_run], help="clone a rule or its logs")
    add = imitate.add_mutually_exclusive_group(required=True).add_argument
    add("--teacher", metavar="MODULE:CALLABLE", help="(obs, info) -> action")
    add("--dataset", metavar="ID_OR_FOLDER", help="a local Minari dataset")
    add = imitate.add_argument
    add("--epochs", type=int, default=20, help="passes over the teacher's steps (default: 20)")

    playing = argparse.ArgumentParser(add_help=False, parents=[stored, changes, trusting])
    add = playing.add_argument
    add("--best", action="store_true", help="the run's best policy by [eval], not its last")
    add("--instances", type=Path, metavar="FILE.jsonl", help="a line each: kwargs, seed, reference")
    add("--seed", type=int, default=0, help="for the env and for drawn actions (default: 0)")
    add(
        "--max-steps",
        type=int,
        metavar="N",
        help="cut an episode there (default: the env's time limit, or 10,000 if it has none)",
    )

    add = commands.add_parser("evaluate", parents=[playing], help="play a policy").add_argument
    add("--episodes", type=int, help="how many (default: 100)")
    add("--sample", action="store_true", help="draw actions, rather than take the likeliest")
    add(
        "--baseline",
        action="append",
        metavar="random|MODULE:CALLABLE",
        help="also play this, on the same instances; it may be repeated",
    )
    add("--against", metavar="random|self|RUN|MODULE:CALLABLE", help="in a game, the opponent")
    add("--episodes-file", type=Path, metavar="FILE.csv", help="write a row per episode")
    add(
        "--video", type=Path, metavar="FILE.gif", help="record the first episode; text goes to .txt"
    )
    add("--json", action="store_true", help="print the result as JSON")

    add = commands.add_parser(
        "solve", parents=[playing], help="find the best episode for each instance"
    ).add_argument
    add("--episodes", type=int, metavar="N", help="how many instances (default: 1)")
    add("--tries", type=int, metavar="N", help="for each (default: 64, or 2048 with --learn)")
    add("--seconds", type=float, metavar="S", help="try each for so long instead")
    add("--learn", action="store_true", help="learn from the best tries at each instance")
    add("--out", type=Path, required=True, metavar="FILE.jsonl", help="gets a line for each")

    add = commands.add_parser("compare", help="set runs side by side").add_argument
    add("runs", type=Path, nargs="+", metavar="RUN", help="folders that train wrote")
    add("--out", type=Path, metavar="FILE.png", help="draw their curves")
    add("--json", action="store_true", help="print the result as JSON")

    add = commands.add_parser(
        "export", parents=[stored], help="write a policy as ONNX"
    ).add_argument
    add("--out", type=Path, required=True, metavar="FILE.onnx", help="the file to write")
    add("--player", help="in a game whose players do not play alike, whose policy")
    return parser
