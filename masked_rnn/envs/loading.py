"""Make the user's env from `env.id`."""

import contextlib
import copy
import importlib
import importlib.util
import inspect
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import get_env_id, load_env_creator

from masked_rnn.environ import locate, starting_folder
from masked_rnn.errors import (
    FAILURES,
    SeveralPlayers,
    UserError,
    conceal,
    describe,
    did_you_mean,
    env_failed,
    some_of,
)
from masked_rnn.settings import EnvSettings, Settings
from masked_rnn.settings.given_env import is_label

from .context import FIRST, Place, Way, call_factory
from .conventions import layers, modernised
from .first_row import FirstRow
from .game_libraries import factory_for, is_game, names_a_game
from .tuple_games import count_places, pays_each_place

_pays_each: dict[str, bool] = {}  # by how the env is made


def recipe_of(settings: Settings) -> str:
    """Equal for settings that make the same env."""
    return repr((settings.env, settings.env.factory, settings.custom, settings.project.custom))


def load_for_one(settings: Settings, place: Place = FIRST) -> gym.Env:
    """As `load_env`, but it also tells a game with Tuple spaces, which takes a step to see."""
    env = load_env(settings.env, place)
    if isinstance(env, FirstRow) or not count_places(env):
        return env
    recipe = recipe_of(settings)
    if is_new := recipe not in _pays_each:
        _pays_each[recipe] = pays_each_place(with_own_wrapper(env, settings), settings.env)
    if not (is_new or _pays_each[recipe]):
        return env
    with contextlib.suppress(*FAILURES):
        env.close()
    if _pays_each[recipe]:
        raise _several(settings.env.id)
    return load_env(settings.env, place)  # one that no step has touched


def load_env(own: EnvSettings, place: Place = FIRST) -> gym.Env:
    if names_a_game(own.id):
        raise _several(own.id)
    if is_game(env := make_as_it_is(own, place)):
        with contextlib.suppress(*FAILURES):
            env.close()
        raise _several(own.id)
    if isinstance(env, gym.vector.VectorEnv):
        return FirstRow(env, own, is_fixed=not _takes_num_envs(_find_factory(own), own))
    _require_spaces(env, repr(own.id))
    return modernised(env)


def _several(name: str) -> SeveralPlayers:
    return SeveralPlayers(f"{name!r} is a multi-agent env. This command takes one player.")


def make_as_it_is(own: EnvSettings, place: Place) -> Any:
    conceal(own.kwargs)
    try:
        factory = _find_factory(own)
        if _takes_num_envs(factory, own):
            factory = partial(factory, num_envs=place.rows)
        env = call_factory(factory, copy.deepcopy(own.kwargs), place)
        if place.stream and place.stream.way == "method":
            seeders = (getattr(layer, "seed", None) for layer in layers(env))
            next(filter(callable, seeders), lambda seed: None)(place.stream.seed)
        return env
    except UserError:
        raise
    except FAILURES as error:
        given = f"the env.kwargs {some_of(own.kwargs)}" if own.kwargs else "no env.kwargs"
        what = f"Cannot make the env {own.id!r} with {given}."
        raise env_failed(what, error) from error


def _takes_num_envs(factory: Callable[..., Any], own: EnvSettings) -> bool:
    """A number that the user has given stays."""
    is_given = "num_envs" in own.kwargs or "num_envs" in getattr(factory, "keywords", ())
    return "num_envs" in inspect.signature(factory).parameters and not is_given


def ways_to_seed(settings: Settings) -> list[Way]:
    """Those worth a try. A factory may pass on keywords that its signature does not show."""

    def paths(table: dict[str, Any], *parents: str) -> Iterator[tuple[str, ...]]:
        yield from ((*parents, key) for key in ("seed", *table))
        for key, inner in table.items():
            if isinstance(inner, dict):
                yield from paths(inner, *parents, key)

    factory: Any = _find_factory(settings.env)
    if isinstance(factory, partial) and factory.func is gym.make:
        entry = getattr(gym.registry.get(factory.args[0]), "entry_point", None) or factory
        factory = load_env_creator(entry) if isinstance(entry, str) else entry
    names = ["seed", *inspect.signature(factory).parameters, "random_seed", "random_state"]
    given = [*((name,) for name in names), *paths(settings.env.kwargs)]
    keywords = [path for path in given if re.search("seed$|^random_state$", path[-1], re.I)]
    keywords.sort(key=lambda path: path[-1] != "seed")  # another may be that of the task itself
    return [*dict.fromkeys(keywords), "config", "method"]


def with_own_wrapper(env: Any, settings: Settings) -> Any:
    was_game, given = is_game(env), env
    try:
        env = settings.project.custom.wrap_env(
            env.vector.env if isinstance(env, FirstRow) else env, settings.custom
        )
    except FAILURES as error:
        hint = " The env is a vector env, which needs vector wrappers." * isinstance(
            given, FirstRow
        )
        raise env_failed(f"wrap_env of custom.py failed.{hint}", error) from error
    if isinstance(given, FirstRow):
        return FirstRow(env, settings.env, given.is_fixed)
    if not was_game:
        _require_spaces(env, "wrap_env of custom.py")
    return env


def env_file(env_id: str) -> Path | None:
    """The file of an id in the form `path/to/file.py:callable`."""
    source = env_id.rpartition(":")[0]
    return locate(Path(source).expanduser()) if source.endswith(".py") else None


def find_callable(name: str, option: str) -> Callable[..., Any]:
    """From `module:callable` or `path/to/file.py:callable`, as `option` has named it."""
    source, _, attribute = name.rpartition(":")
    path = env_file(name)
    if not source or (path and not path.is_file()):
        problem = f"There is no file {path}" if path else f"{name!r} is neither"
        raise UserError(f"{option} takes module:callable or path/to/file.py:callable. {problem}.")
    try:
        module = _import_file(path) if path else import_module(source)
    except FAILURES as error:
        raise UserError(f"{option} cannot import {source}. {describe(error)}") from error
    if not callable(found := getattr(module, attribute, None)):
        hint = did_you_mean(attribute, dir(module))
        raise UserError(f"{source} has no class or function {attribute!r} for {option}.{hint}")
    return found


def _require_spaces(env: Any, source: str) -> None:
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gym.Space):
            raise UserError(
                f"{source} gave a {type(env).__name__} with no Gymnasium {name}. It must return "
                "an env whose spaces come from gymnasium.spaces."
            )
    for name in ("reset", "step"):
        if not callable(getattr(env, name, None)):
            raise UserError(f"{source} gave a {type(env).__name__} with no {name}() method.")


def _find_factory(settings: EnvSettings) -> Callable[..., gym.Env]:
    if settings.factory:
        return settings.factory.make
    if is_label(settings.id):
        raise UserError(
            f"The env {settings.id} was a Python object, which a run cannot store. Give it again, "
            "or name it with --env path/to/file.py:callable."
        )
    if names_a_game(settings.id):
        return factory_for(settings.id)
    source, _, name = settings.id.rpartition(":")
    if settings.id.endswith(".py"):
        raise UserError(f"Name the class or function too, as in {settings.id}:make_env.")
    if source:
        path = env_file(settings.id)
        module = _import_file(path) if path else import_module(source)
        if callable(factory := getattr(module, name, None)):
            return factory
        if not is_registered(name):
            hint = did_you_mean(name, [*dir(module), *gym.registry])
            raise UserError(f"{source} has no class, function or Gymnasium id {name!r}.{hint}")
    elif not is_registered(name):
        package = package_of(name)
        if package.isidentifier() and package not in sys.stdlib_module_names:
            with contextlib.suppress(ModuleNotFoundError):
                importlib.import_module(package)
    if not is_registered(name):
        raise UserError(
            f"There is no env {name!r}.{did_you_mean(name, gym.registry)} env.id is a Gymnasium "
            "id, package:id (for an installed package that registers it), module:callable or "
            "path/to/file.py:callable."
        )
    limit = settings.max_episode_steps or None  # in place of the registered one
    return partial(gym.make, name, max_episode_steps=limit, disable_env_checker=True)


def package_of(name: str) -> str:
    """Packages register ids under their own name: popgym-..., MiniGrid-..."""
    return name.replace("/", "-").partition("-")[0].lower()


def is_registered(name: str) -> bool:
    """An id without a version means the latest."""
    specs = gym.registry.values()
    return any(name in (spec.id, get_env_id(spec.namespace, spec.name, None)) for spec in specs)


def import_module(name: str) -> ModuleType:
    # `python -m` puts the working folder on the path; the installed command does not.
    _add_to_path(starting_folder())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    if not path.is_file():
        raise UserError(f"The env file {path} does not exist. Check env.id.")
    if (path.parent / "__init__.py").exists():  # its relative imports need the package
        root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
        _add_to_path(root)
        return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
    # A name of its own, so that a file such as env.py or queue.py replaces no other module.
    name = f"{path.stem}_{zlib.crc32(bytes(path)):08x}"
    if name not in sys.modules:
        _add_to_path(path.parent)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _add_to_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
