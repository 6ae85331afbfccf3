"""Which code a stored run may name. A run can come from anyone, so its own word counts for nothing."""

import ast
import hashlib
import importlib.metadata
import importlib.util
import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from masked_rnn.environ import starting_folder
from masked_rnn.envs.game_libraries import names_a_game
from masked_rnn.envs.loading import env_file, is_registered, package_of
from masked_rnn.errors import UserError
from masked_rnn.project import Project
from masked_rnn.settings import EnvSettings, Settings
from masked_rnn.settings.given_env import is_label
from masked_rnn.settings.reader import as_table, assign, read_toml

_RECORD = ".trusted"  # an empty file for each setting that a run of this project was trained with
_RULES = ("players.opponents", "players.judge_against")
_NAMES = ("env.id", "env.mask_attribute", *_RULES)
_ARGUMENTS = (
    "env.kwargs",
    "env.curriculum",
    "eval.kwargs",
    "model.core_options",
    "custom",
    "rllib",
)
_PLAIN = re.compile(r"[\w -]*")
_ENV_LIBRARIES = {"gymnasium", "gym", "pettingzoo", "pyspiel", "ray"}

Named = tuple[str, str]  # a setting, and its text


def remember_code(settings: Settings) -> None:
    """As the user's own. It is kept in the project, since a run's folder travels."""
    record = _roots(settings.project)[0] / _RECORD
    with suppress(OSError):  # --trust is left
        record.mkdir(exist_ok=True)
        (record / ".gitignore").write_text("*\n")
        for named in _texts(as_table(settings)):
            if named[0].startswith((*_NAMES, *_ARGUMENTS)):
                (record / _digest(named)).touch()


def foreign_code(
    stored: Settings, run: Path, given: Mapping[str, Any], predates_record: bool
) -> list[Named]:
    """What only the run names. `given` is what the user has named just now, by dotted names."""
    project, options = stored.project, dict[str, Any]()
    for name, value in given.items():
        assign(options, name, value)
    own = set(_texts(options))
    roots = [root for root in _roots(project) if not root.is_relative_to(run.resolve())]
    for root in roots:
        with suppress(UserError):
            own |= set(_texts(read_toml(root / "config.toml")))

    def is_own(named: Named) -> bool:
        if named in own or any((root / _RECORD / _digest(named)).exists() for root in roots):
            return True
        if not (predates_record and named[0] == "env.id"):
            return False
        is_here = any(_defines_an_env(named[1], root, root / "envs") for root in roots)
        return is_here or _is_of_an_env_package(named[1])

    return [named for named in _named_in(as_table(stored), project) if not is_own(named)]


def refusal(foreign: list[Named], run: Path) -> UserError:
    """An argument may be a secret, so only its name shows."""
    lines = (
        f"\n  {name}" + f" = {text!r}" * (not name.startswith(_ARGUMENTS)) for name, text in foreign
    )
    return UserError(
        f"{run} has settings that may name code, and that are not this project's:{''.join(lines)}\n"
        "Nothing of it was imported or called. If you trust the run, add --trust. Or else give "
        "your own with --env or --set."
    )


def _roots(project: Project) -> list[Path]:
    """Where the project's config.toml may be: above `src/`, or where the command was started."""
    above = [folder for folder in project.folder.parents[1:2] if (folder / "config.toml").is_file()]
    return [folder.resolve() for folder in (*above, starting_folder())]


def _texts(value: Any, name: str = "") -> Iterator[Named]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            if not _PLAIN.fullmatch(str(key)):  # such as {"module.Plugin" = 1}
                yield name, str(key)
            yield from _texts(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _texts(inner, name)


def _named_in(table: Mapping[str, Any], project: Project) -> Iterator[Named]:
    for name, text in _texts(table):
        if name == "env.id":
            may_be_code = not _is_known_env(text, project)
        elif name == "env.mask_attribute":
            may_be_code = text != EnvSettings.model_fields["mask_attribute"].default
        elif name in _RULES:
            may_be_code = ":" in text
        else:
            may_be_code = name.startswith(_ARGUMENTS) and not _is_a_plain_word(text)
        if may_be_code:
            yield name, text


def _is_a_plain_word(text: str) -> bool:
    """No path, dotted name or expression, and no module that an env might import by it."""
    word = text.partition("-")[0]
    if word.isidentifier() and word not in {*sys.stdlib_module_names, "test"}:
        with suppress(ValueError):
            spec = importlib.util.find_spec(word)  # which imports nothing for a name with no dot
            if spec and spec.origin:
                return False
    return bool(_PLAIN.fullmatch(text))


def _is_known_env(env_id: str, project: Project) -> bool:
    """One that is registered already, or that the project's package defines."""
    if names_a_game(env_id) or is_label(env_id):
        return True
    package, _, rest = env_id.partition(".")
    in_package = package == project.package and not env_file(env_id)
    return is_registered(env_id) or in_package and _defines_an_env(rest, project.folder)


def _defines_an_env(env_id: str, root: Path, *others: Path) -> bool:
    """Whether it names, by the look of the source, an env in a file directly in one of the folders."""
    source, _, name = env_id.rpartition(":")
    file = (env_file(env_id) or root / f"{source.replace('.', '/')}.py").resolve()
    if file.parent not in [folder.resolve() for folder in (root, *others)]:
        return False
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return False
    imported = {getattr(node, "module", None) or "" for node in ast.walk(tree)}
    imported |= {node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    defined = {getattr(node, "name", "") for node in tree.body if _may_make_an_env(node)}
    return name in defined and any(m.partition(".")[0] in _ENV_LIBRARIES for m in imported)


def _may_make_an_env(node: ast.stmt) -> bool:
    """A run can claim to be old, so this must not reach the file's other functions."""
    if isinstance(node, ast.ClassDef):
        return bool(node.bases) or any(getattr(inner, "name", "") == "step" for inner in node.body)
    if not isinstance(node, ast.FunctionDef):
        return False
    returns = any(isinstance(inner, ast.Return) and inner.value for inner in ast.walk(node))
    return returns and bool(
        re.fullmatch(r"((make|create|build)\w*|env|raw_env|parallel_env)", node.name)
    )


def _is_of_an_env_package(env_id: str) -> bool:
    """Whether it is a Gymnasium id, to be registered by an installed package that needs Gymnasium."""
    if not re.fullmatch(r"(\w+:)?[\w/-]+-v\d+", env_id):
        return False
    package = env_id.partition(":")[0] if ":" in env_id else package_of(env_id)
    names = importlib.metadata.packages_distributions().get(package, [])
    needs = (need for name in names for need in importlib.metadata.requires(name) or ())
    return any(need.lower().startswith("gymnasium") for need in needs)


def _digest(named: Named) -> str:
    return hashlib.sha256(json.dumps(named).encode()).hexdigest()
