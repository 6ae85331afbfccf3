"""Lines of code for a page, from an example's scripts, a project's `network/`, or the runtime."""

import ast
import os
import textwrap
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import masked_rnn

from ..errors import UsageError
from .example import Example, Excerpt

_RUNTIME = Path(masked_rnn.__file__).parent


class Lines(NamedTuple):
    text: str
    link: str  # from the example's folder


def take(example: Example, excerpt: Excerpt) -> Lines:
    own = {script.name: script for script in example.scripts}
    network = {
        f"network/{file.name}": file
        for file in _RUNTIME.glob(f"{example.answers['framework']}/network/*.py")
    }
    file = (network | own).get(excerpt.file, _RUNTIME.parent / excerpt.file)
    if not file.is_file():
        raise UsageError(f"{example.name} quotes {excerpt.file}, which its project does not have.")
    source = file.read_text(encoding="utf-8")
    node: Any = ast.parse(source)
    for name in excerpt.name.split("."):
        node = next((child for child in node.body if getattr(child, "name", "") == name), None)
        if node is None:
            raise UsageError(f"{example.name} quotes {excerpt.name}, which is not in {file}.")
    text = "\n".join(source.splitlines()[node.lineno - 1 : node.end_lineno])
    path = quote(Path(os.path.relpath(file, example.folder)).as_posix())
    return Lines(textwrap.dedent(text), f"{path}#L{node.lineno}-L{node.end_lineno}")
