"""Find the template, in a checkout or an installed wheel, and render it."""

import functools
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import copier
import yaml
from copier.errors import CopierError

import masked_rnn
from masked_rnn import NetworkSpec, Project
from masked_rnn.default import configure, custom
from masked_rnn.settings.auto import LONG_MEMORIES

from .errors import UsageError
from .origin import find_origin

_HERE = Path(__file__).parent
INSTALLED = (_HERE / "_data").is_dir()
ROOT = _HERE / "_data" if INSTALLED else _HERE.parent
PARTS = (
    "copier.yml",
    "questions",
    "templates",
    "masked_rnn",
)  # templates include the runtime's files


@functools.cache
def questions() -> dict[str, dict[str, Any]]:
    """The questions of copier.yml that a user can be asked, in order."""
    table = yaml.safe_load((ROOT / "copier.yml").read_text(encoding="utf-8"))
    return {
        name: question
        for name, question in table.items()
        if not name.startswith("_") and question.get("when") is not False
    }


def copy_template(folder: Path, *more: str) -> None:
    """Copy the template's parts, and `more` of the repository, into `folder`."""
    for part in (*PARTS, *more):
        source = Path(masked_rnn.__file__).parent if part == "masked_rnn" else ROOT / part
        if source.is_dir():
            shutil.copytree(source, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(source, folder / part)


def render(destination: Path, answers: Mapping[str, Any], ask: bool = False) -> dict[str, Any]:
    """Render the files as they are on disk, whatever git has tagged. Gives all the answers."""
    data = {**answers, **find_origin(ROOT).as_data()}
    with tempfile.TemporaryDirectory() as source:
        copy_template(Path(source))
        try:
            done = copier.run_copy(source, destination, data, defaults=not ask, quiet=True)
        except (ValueError, CopierError, OSError, yaml.YAMLError) as error:
            # Copier names the question whose validator ran, which is not always the faulty one.
            message = str(error)
            prefixed = message.startswith("Validation error for question")
            raise UsageError(message.partition(": ")[2] if prefixed else message) from error
    return dict(done.answers.combined)


def _no_options(spec: Any, input_size: int) -> None:
    """Settings read a core's options from its signature."""


def _like_ffm(spec: Any, input_size: int, traces: int, frequencies: int, horizon: float) -> None:
    pass


def _no_network(spec: NetworkSpec) -> NoReturn:
    raise UsageError("The scaffolder has no framework to build a network with.")


# Enough to check settings and to play an env.
WITHOUT_NETWORK = Project(
    _no_network,
    dict.fromkeys(questions()["recurrent"]["choices"].values(), _no_options)
    | dict.fromkeys(LONG_MEMORIES, _like_ffm),
    custom,
    configure,
    "torch-new",
)
