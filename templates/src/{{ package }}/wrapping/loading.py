"""Make the user's env from `env.id`, and bring it to Gymnasium's calling convention."""

import contextlib
import copy
import importlib
import importlib.util
import inspect
import sys
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym

from .. import custom
from ..errors import UserError, describe, did_you_mean
from ..settings import EnvSettings, Settings


def load_env(settings: EnvSettings) -> gym.Env:
    try:
        env = _call(_find_factory(settings.id), copy.deepcopy(settings.kwargs))
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"Cannot make the env {settings.id!r} with env.kwargs = {settings.kwargs}. "
            f"{describe(error)}"
        ) from error
    inner = getattr(env, "unwrapped", env)
    is_rllib_multi_agent = any(cls.__name__ == "MultiAgentEnv" for cls in type(inner).__mro__)
    if is_rllib_multi_agent or hasattr(inner, "possible_agents"):
        raise UserError(
            f"{settings.id!r} is a multi-agent env, which is not supported. Wrap it as a "
            "single-agent env that plays the other agents itself."
        )
    if isinstance(env, gym.vector.VectorEnv):
        raise UserError(f"{settings.id!r} is a vector env. Name a single env: RLlib makes copies.")
    _require_spaces(env, repr(settings.id))
    _accept_older_conventions(inner)
    return env


def with_own_wrapper(env: gym.Env, settings: Settings) -> gym.Env:
    try:
        env = custom.wrap_env(env, settings.custom)
    except Exception as error:
        raise UserError(f"wrap_env of custom.py failed. {describe(error)}") from error
    _require_spaces(env, "wrap_env of custom.py")
    return env


def env_file(env_id: str) -> Path | None:
    """The file of an id in the form `path/to/file.py:callable`."""
    source = env_id.rpartition(":")[0]
    return Path(source).expanduser() if source.endswith(".py") else None


def _require_spaces(env: Any, source: str) -> None:
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gym.Space):
            raise UserError(
                f"{source} gave a {type(env).__name__} with no Gymnasium {name}. It must return "
                "an env whose spaces come from gymnasium.spaces."
            )


def _call(factory: Callable[..., gym.Env], kwargs: dict[str, Any]) -> gym.Env:
    """An env written for RLlib takes its arguments as one dict."""
    parameters = inspect.signature(factory).parameters
    if list(parameters) in (["config"], ["env_config"]):
        (only,) = parameters.values()
        if only.name not in kwargs and (kwargs or only.default is only.empty):
            return factory(kwargs)
    return factory(**kwargs)


def _find_factory(env_id: str) -> Callable[..., gym.Env]:
    source, _, name = env_id.rpartition(":")
    if env_id.endswith(".py"):
        raise UserError(f"Name the class or function too, as in {env_id}:make_env.")
    if source:
        path = env_file(env_id)
        module = _import_file(path) if path else _import_module(source)
        if callable(factory := getattr(module, name, None)):
            return factory
        if name not in gym.registry:
            hint = did_you_mean(name, [*dir(module), *gym.registry])
            raise UserError(f"{source} has no class, function or Gymnasium id {name!r}.{hint}")
    elif name not in gym.registry:
        # Packages register ids under their own name: popgym-..., MiniGrid-...
        package = name.replace("/", "-").partition("-")[0].lower()
        if package.isidentifier() and package not in sys.stdlib_module_names:
            with contextlib.suppress(ModuleNotFoundError):
                importlib.import_module(package)
    if not any(name in (spec.id, spec.name) for spec in gym.registry.values()):
        raise UserError(
            f"There is no env {name!r}.{did_you_mean(name, gym.registry)} env.id is a Gymnasium "
            "id, package:id (for an installed package that registers it), module:callable or "
            "path/to/file.py:callable."
        )
    return partial(gym.make, name, disable_env_checker=True)


def _import_module(name: str) -> ModuleType:
    # `python -m` puts the working folder on the path; the installed command does not.
    _add_to_path(Path.cwd())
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


def _accept_older_conventions(env: Any) -> None:
    """Patch the innermost env, since the wrappers around it pass `seed` and expect `info`."""
    reset, step = env.reset, env.step
    parameters = inspect.signature(reset).parameters
    takes_anything = any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    def patched_reset(**given: Any) -> tuple[Any, Mapping[str, Any]]:
        if given.get("seed") is not None and not (takes_anything or "seed" in parameters):
            env.np_random = gym.utils.seeding.np_random(given["seed"])[0]
            if callable(getattr(env, "seed", None)):
                env.seed(given["seed"])
        result = reset(**{k: v for k, v in given.items() if takes_anything or k in parameters})
        if _has_info(result, env.observation_space):
            return result[0], result[1] or {}
        return result, {}

    def patched_step(action: Any) -> tuple[Any, ...]:
        result = step(action)
        if len(result) != 4:
            env.step = step  # it needs no patch
            return result
        observation, reward, done, info = result
        truncated = bool(info and info.get("TimeLimit.truncated"))
        return observation, reward, done and not truncated, truncated, info

    env.reset, env.step = patched_reset, patched_step


def _has_info(result: Any, space: gym.Space) -> bool:
    if not (isinstance(result, tuple) and len(result) == 2):
        return False
    if isinstance(space, gym.spaces.Tuple) and len(space) == 2:
        second = space[1]
        if isinstance(second, gym.spaces.Dict) and isinstance(result[1], Mapping):
            return set(result[1]) != set(second.keys())
    return result[1] is None or isinstance(result[1], Mapping)
