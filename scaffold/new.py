"""`new`: write a project, with the answers and settings worked out from the user's env."""

import json
import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import Any

from masked_rnn.errors import UserError
from masked_rnn.settings import load_settings
from masked_rnn.settings.advice import suggest_memory
from masked_rnn.settings.questions import Question, as_options
from masked_rnn.settings.reader import parse_override

from .answers import parse_answer
from .env_file import files_left_behind, place_env
from .errors import UsageError
from .inspection import inspect_env
from .project import next_commands, require_empty, write_project
from .template import WITHOUT_NETWORK


def run(arguments: Namespace) -> int:
    answers = dict(map(parse_answer, arguments.data))
    if "branch_keys" in answers:
        answers.setdefault("branches", True)
    require_empty(arguments.destination)
    extras: list[str] = []
    ask = _is_terminal()
    try:
        settings = dict(map(parse_override, arguments.set))
        if arguments.env:
            with redirect_stdout(sys.stderr):  # some envs print a banner
                found = inspect_env(arguments.env, answers, settings, _ask if ask else None)
            answers, settings, extras = found.answers | answers, found.settings, found.extras
    except UserError as error:
        raise UsageError(str(error)) from error
    placed = place_env(settings.get("env.id"), arguments.destination)
    settings |= placed.settings
    if arguments.env:
        print(f"From playing {arguments.env}:")
        for name, value in (found.answers | settings).items():
            reason = f"  ({found.reasons[name]})" if name in found.reasons else ""
            shown = json.dumps(answers.get(name, value), ensure_ascii=False, default=str)
            print(f"    {name} = {shown}{reason}")
        print(*(f"    {notice}\n" for notice in found.notices), sep="")
    complete = write_project(arguments.destination, answers, settings, ask, placed.files)
    if placed.notice:
        print(f"{placed.notice}\n")
    for name in files_left_behind(settings):
        print(f"{name} names a path from here. Copy that into the project, which runs there.\n")
    if arguments.env and found.length:
        written = load_settings(WITHOUT_NETWORK, arguments.destination / "config.toml")
        print(f"Memory: {suggest_memory(written, found.length, found.seats)}\n")
    print(next_commands(arguments.destination, complete["package"], extras))
    return 0


def _is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def _ask(question: Question) -> Mapping[str, Any]:
    """With no default, so that Enter settles nothing."""
    answers = {str(number): meaning for number, meaning in enumerate(question.choices, 1)}
    print(f"\n{question.text}")
    for number, meaning in answers.items():
        print(f"  {number}. {meaning}\n     {as_options(question.choices[meaning])}")
    while True:
        try:
            typed = input("Your choice, by its number: ").strip().rstrip(".")
        except EOFError:
            raise question from None
        if typed in answers:
            return question.choices[answers[typed]]
