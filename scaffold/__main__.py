"""`python -m scaffold`"""

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from .errors import UsageError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return int(importlib.import_module(f".{arguments.command}", __package__).run(arguments))
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m scaffold")
    commands = parser.add_subparsers(dest="command", required=True)

    add = commands.add_parser(
        "new", help="write a project, for your own env if you name one"
    ).add_argument
    add("destination", type=Path, metavar="DEST", help="a new or empty folder")
    add("--env", help="a Gymnasium id, module:callable or path/to/file.py:callable")
    add("--data", action="append", default=[], metavar="QUESTION=ANSWER", help="one answer")
    add("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="one setting")

    add = commands.add_parser(
        "edits", help="show your edits to the files that `copier update` has deleted"
    ).add_argument
    add("project", type=Path, nargs="?", default=Path(), metavar="PROJECT", help="(default: .)")

    add = commands.add_parser(
        "matrix", help="generate, build, test and train each combination"
    ).add_argument
    add("--only", action="append", default=[], metavar="QUESTION=ANSWER", help="a filter")
    add("--pairs", action="store_true", help="only a few, in which any two answers meet")
    add("--shard", default="1/1", metavar="I/N", help="part I of N, counted from 1")
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--list", action="store_true", help="print the combinations, and run nothing")
    add(
        "--tests",
        choices=["all", "rotated", "once", "none"],
        default="all",
        help="whose generated tests to run: all (the default), one project's for each back end "
        "and core (rotated), or one for each back end (once)",
    )
    add("--junit", type=Path, default=Path("build/matrix.xml"), metavar="FILE", help="the report")

    gallery = commands.add_parser("gallery", help="list the examples, or write one as a project")
    gallery.add_argument("name", nargs="?", metavar="NAME", help="an example (default: all)")
    add = gallery.add_mutually_exclusive_group().add_argument
    add("--out", type=Path, metavar="DEST", help="write it to a new or empty folder")
    add("--train", action="store_true", help="in a clone: train every seed, and redraw the page")
    add("--redraw", action="store_true", help="in a clone: redraw from the stored results")

    add = commands.add_parser(
        "explain", help="find the cookbook's recipe for an error"
    ).add_argument
    add("text", nargs="+", metavar="TEXT", help="an error or a symptom; - reads standard input")

    add = commands.add_parser("doctor", help="examine your own RLlib model").add_argument
    add("config", metavar="FILE.py:callable", help="it returns your AlgorithmConfig")
    add("--mask-key", default="", metavar="KEY", help="if it is not found; a.b if nested; or none")
    add(
        "--timeout", type=float, default=120, metavar="SECONDS", help="of each stage (default: 120)"
    )
    return parser


if __name__ == "__main__":
    raise SystemExit(main())
