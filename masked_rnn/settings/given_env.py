"""An env that a program gives as a Python object, in place of an id."""

import inspect
import sys
import zlib
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from masked_rnn.errors import UserError


@dataclass(frozen=True)
class Factory:
    """Settings carry it to workers. A run's folder keeps only its id."""

    id: str
    make: Callable[..., Any]

    @property
    def has_changed(self) -> bool:
        """A lambda reads its variables when it is called, and a loop may have moved them on."""
        return is_label(self.id) and self.id != f"<{_label(self.make)}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it may hold a table of instances, or a connection


def factory_of(env: Any) -> Factory | None:
    """None if `env` is an ordinary id."""
    if isinstance(env, str | Factory):
        return _registered_with_tune(env) if isinstance(env, str) else env
    if hasattr(env, "step") and not inspect.isclass(env):
        raise UserError(
            "This is one env, and training needs many copies. Give its class, or a function that "
            f"makes a new one, such as lambda: {type(getattr(env, 'unwrapped', env)).__name__}()."
        )
    if not callable(env):
        return None
    module, name = getattr(env, "__module__", ""), getattr(env, "__qualname__", "")
    is_importable = module != "__main__" and getattr(sys.modules.get(module), name, None) is env
    return Factory(f"{module}:{name}" if is_importable else f"<{_label(env)}>", env)


def is_label(env_id: str) -> bool:
    """Whether it only stands for an object, which no other program can make from it."""
    return env_id.startswith("<") and env_id.endswith(">") and ":" not in env_id


def _label(factory: Any) -> str:
    """`compare` must tell two lambdas apart, and know one again in the next run of its script."""
    if isinstance(factory, partial):
        name, parts = _label(factory.func), [*factory.args, *factory.keywords.items()]
    elif inspect.isfunction(factory):
        code, name = factory.__code__, factory.__name__.strip("<>")
        parts = [code.co_code, code.co_names, code.co_consts]
        parts += [factory.__defaults__, factory.__kwdefaults__]
        parts += [factory.__globals__.get(used) for used in code.co_names]
        for cell in factory.__closure__ or ():
            with suppress(ValueError):  # it is not set yet
                parts.append(cell.cell_contents)
    else:
        return getattr(factory, "__name__", type(factory).__name__)
    return f"{name} {zlib.crc32(repr(_outline(parts)).encode()):08x}"


def _outline(value: Any, levels: int = 6) -> Any:
    """Its data, and of any other object the name, since that would print its address."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return value.item() if not value.ndim else zlib.crc32(value.tobytes())
    if is_dataclass(value) and not inspect.isclass(value):
        value = {field.name: getattr(value, field.name, None) for field in fields(value)}
    elif isinstance(value, Namespace | SimpleNamespace | BaseModel):
        value = vars(value)
    if isinstance(value, list | tuple | dict) and levels:
        items = value.items() if isinstance(value, dict) else value
        return [_outline(item, levels - 1) for item in items]
    is_plain = isinstance(value, str | bytes | int | float | PurePath)
    return value if is_plain else getattr(value, "__name__", type(value).__name__)


def _registered_with_tune(name: str) -> Factory | None:
    registry = sys.modules.get("ray.tune.registry")  # or else nothing is registered
    if not (registry and registry._global_registry.contains(registry.ENV_CREATOR, name)):
        return None
    creator = registry._global_registry.get(registry.ENV_CREATOR, name)
    return Factory(name, lambda env_config: creator(env_config))
