"""Take an env's file into a new project, so that the project runs on another machine too."""

import ast
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from masked_rnn.envs.loading import env_file

from .errors import UsageError

# With these a file can reach its neighbours in ways that its imports do not show.
_INDIRECT = {"__file__", "__import__", "importlib"}


@dataclass(frozen=True)
class Placement:
    settings: dict[str, str] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)  # to copy, by their path in the project
    notice: str = ""


def place_env(env_id: Any, project: Path) -> Placement:
    """Only an absolute path changes. A relative one is the project's own already."""
    file = env_file(env_id) if isinstance(env_id, str) else None
    if file is None or not file.is_absolute():
        return Placement()
    name = env_id.rpartition(":")[2]
    if not (reason := _why_it_stays(file)):
        copy = f"envs/{file.name}"  # at the top it could shadow a module, or the project itself
        notice = f"The env is copied to {copy} in the project. Edit that one from now on."
        return Placement({"env.id": f"{copy}:{name}"}, {copy: file}, notice)
    project = project.resolve()
    path = Path(os.path.relpath(file.resolve(), project)) if file.drive == project.drive else file
    notice = (
        f"The env is not copied, since it {reason}. The project finds it at {path}. To share the "
        "project, keep the two in one repository, or move the env's files into it and set env.id."
    )
    return Placement({"env.id": f"{path.as_posix()}:{name}"}, notice=notice)


def files_left_behind(settings: Mapping[str, Any], root: str = "") -> Iterator[str]:
    """The keyword arguments that hold a relative path to something, by their dotted names."""
    for key, value in settings.items():
        is_path = isinstance(value, str) and value.strip(".") and not Path(value).is_absolute()
        if isinstance(value, Mapping):
            yield from files_left_behind(value, f"{root}{key}.")
        elif ".kwargs." in root + key and is_path and os.path.lexists(value):
            yield root + key


def _why_it_stays(file: Path) -> str | None:
    if (file.parent / "__init__.py").exists():
        return "lies in a package"
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError) as error:
        raise UsageError(f"Cannot read the env file {file}: {error}") from error
    modules = {name.partition(".")[0] for name in _modules_named(tree)} - {file.stem}
    for module in sorted(modules):
        if module.isidentifier() and PathFinder.find_spec(module, [str(file.parent)]):
            return f"imports {module} from its folder"
    names = modules | {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return f"uses {min(names & _INDIRECT)}" if names & _INDIRECT else None


def _modules_named(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=str(module)):
                yield module
            case ast.Constant(value=str(text)) if ":" in text:  # a Gymnasium entry point
                yield text.partition(":")[0]
