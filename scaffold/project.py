"""Write a project: render the template, and fill in config.toml."""

import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from masked_rnn.errors import UserError
from masked_rnn.settings import load_settings

from .errors import UsageError
from .origin import find_origin
from .template import ROOT, WITHOUT_NETWORK, render


def require_empty(destination: Path) -> None:
    if destination.is_file() or any(path.name != ".git" for path in destination.glob("*")):
        raise UsageError(
            f"{destination} exists and is not an empty folder. Name a new one, or change an "
            "existing project's answers with `copier update`."
        )


def write_project(
    destination: Path,
    answers: Mapping[str, Any],
    settings: Mapping[str, Any],
    ask: bool = False,
    files: Mapping[str, Path] | None = None,
) -> dict[str, Any]:
    """Nothing is written unless all is well. Gives all the answers.

    `settings` has dotted names, and `files` maps a path in the project to a file to copy there.
    """
    require_empty(destination)
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, destination.resolve().name)  # the default of project_name
        complete = render(draft, answers, ask)
        _edit_config(draft / "config.toml", settings)
        try:
            for name, file in (files or {}).items():
                (draft / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(file, draft / name)
            shutil.copytree(draft, destination, dirs_exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot write {destination}: {error}") from error
    if advice := find_origin(ROOT).advice:
        print(f"note: {advice}", file=sys.stderr)
    return complete


def next_commands(
    destination: Path, package: str, extras: Sequence[str] = (), judging: Sequence[str] = ()
) -> str:
    return f"""\
{destination} is ready. Next:

    cd {shlex.quote(str(destination))}
    python -m venv .venv && . .venv/bin/activate
    pip install -e ".[{",".join(["dev", *extras])}]"
    {package} check
    {package} train --out runs/first
    {package} {shlex.join(["evaluate", "runs/first", *judging])}
"""


def _edit_config(file: Path, settings: Mapping[str, Any]) -> None:
    """Keeps each setting's line of help."""
    try:
        load_settings(WITHOUT_NETWORK, file, settings)
    except UserError as error:
        raise UsageError(str(error)) from error
    document = tomlkit.parse(file.read_text(encoding="utf-8"))
    for name, value in settings.items():
        *parents, key = name.split(".")
        table: Any = document
        for parent in parents:
            table = table.setdefault(parent, tomlkit.inline_table())
        table[key] = _inline(value)
    file.write_text(tomlkit.dumps(document), encoding="utf-8", newline="\n")


def _inline(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(item) for key, item in value.items()})
    return table
