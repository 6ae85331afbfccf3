"""`edits`: what the user had changed in the files that the last `copier update` deleted."""

import difflib
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import copier
import yaml
from copier.errors import CopierError

from .errors import UsageError

_ANSWERS = ".copier-answers.yml"


def run(arguments: Namespace) -> int:
    project = arguments.project
    if not (project / _ANSWERS).is_file():
        raise UsageError(f"{project.resolve()} has no {_ANSWERS}. Name a project's folder.")
    today = _parse((project / _ANSWERS).read_text(encoding="utf-8"))
    revision, before = _before_the_update(project, today)
    edited = 0
    for name, original in _as_generated(before | {"_src_path": today.get("_src_path")}).items():
        own = None if (project / name).exists() else _git(project, "show", f"{revision}:./{name}")
        if own is not None and own != original:
            edited += 1
            lines = original.splitlines(), own.splitlines()
            print(*difflib.unified_diff(*lines, f"a/{name}", f"b/{name}", lineterm=""), sep="\n")
    hint = f" To see one whole: git show {revision}:./FILE" if edited else ""
    print(f"You had edited {edited} of the files that the update deleted.{hint}", file=sys.stderr)
    return 0


def _before_the_update(project: Path, today: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The project's last commit with other answers or another template, and those answers."""
    changes = (_git(project, "log", "--format=%h", "--", _ANSWERS) or "").split()
    for revision in ["HEAD", *(f"{commit}~" for commit in changes)]:
        text = _git(project, "show", f"{revision}:./{_ANSWERS}")
        if text and (then := _parse(text)) | {"_src_path": None} != today | {"_src_path": None}:
            return revision, then
    raise UsageError(
        f"Git's history of {project.resolve()} shows no `copier update`. Run it first."
    )


def _as_generated(answers: dict[str, Any]) -> dict[str, str]:
    source, commit = answers.pop("_src_path"), answers.pop("_commit", None)
    if not (source and commit):
        raise UsageError(f"{_ANSWERS} needs _src_path, and before the update it needed _commit.")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            copier.run_copy(
                source, scratch, answers, vcs_ref=str(commit), defaults=True, quiet=True
            )
        except (ValueError, CopierError, OSError) as error:
            raise UsageError(f"Cannot render {commit} of the template {source}: {error}") from error
        return {
            file.relative_to(scratch).as_posix(): file.read_text(encoding="utf-8")
            for file in sorted(Path(scratch).rglob("*"))
            if file.is_file()
        }


def _parse(text: str) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load(text))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise UsageError(f"Cannot read {_ANSWERS}: {error}") from error


def _git(project: Path, *arguments: str) -> str | None:
    """None if it fails."""
    done = subprocess.run(
        ["git", *arguments], cwd=project, capture_output=True, encoding="utf-8", errors="replace"
    )
    return None if done.returncode else done.stdout
