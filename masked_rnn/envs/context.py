"""Hand `env.kwargs` to an env: as keywords, or, if it was written for RLlib, as an EnvContext."""

import functools
import inspect
import operator
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

_CONTEXT = re.compile(r"_\w*|(env_)?(cfg|conf|ctx|context)")

# How an env takes the seed of a generator of its own: one of these, or the path of a keyword.
Way = Literal["method", "config"] | tuple[str, ...]


class Stream(NamedTuple):
    way: Way
    seed: int


class Place(NamedTuple):
    """Which copy of the env this is."""

    worker_index: int = 0  # 0 is the main process
    vector_index: int = 0
    num_workers: int = 0
    stream: Stream | None = None  # for an env that ignores the seed of reset()
    rows: int = 1  # for a vector env that takes `num_envs`


FIRST = Place()


class EnvContext(dict):
    """Stands in for RLlib's, which takes seconds to import, and which `evaluate` does without."""

    remote = recreated_worker = False

    def __init__(self, env_config: dict[str, Any], **place: int) -> None:
        super().__init__(env_config)
        vars(self).update(place)


def call_factory(factory: Callable[..., Any], kwargs: dict[str, Any], place: Place) -> Any:
    way = place.stream and place.stream.way
    if place.stream and isinstance(way, tuple):
        functools.reduce(operator.getitem, way[:-1], kwargs)[way[-1]] = place.stream.seed
    parameters = list(inspect.signature(factory).parameters.values())
    if not (parameters and _takes_context(factory, parameters, kwargs)):
        return factory(**kwargs)
    first, *others = parameters
    if first.name in kwargs:
        if isinstance(kwargs[first.name], dict):
            kwargs[first.name] = _context(kwargs[first.name], place)
        return factory(**kwargs)

    def call(settings: dict[str, Any]) -> Any:
        context = _context(settings, place)
        is_positional = first.kind is first.POSITIONAL_ONLY
        return factory(context) if is_positional else factory(**{first.name: context})

    if first.default is first.empty or (kwargs and not others):
        return call(kwargs)
    may_be_dict = re.search("dict|mapping|context|any|_empty", str(first.annotation), re.IGNORECASE)
    if kwargs or not (may_be_dict and isinstance(first.default, dict | None)):
        return factory(**kwargs)
    if first.default is not None:
        return call(first.default)
    # To many an env only None means "the defaults", and an empty context would change its task.
    attempts = [lambda: call({}), factory]
    preferred, other = (
        attempts if way == "config" or _reads_its_place(factory) else reversed(attempts)
    )
    try:
        return preferred()
    except (KeyError, AttributeError, TypeError):
        return other()


def _reads_its_place(factory: Callable[..., Any]) -> bool:
    for part in getattr(factory, "__mro__", [factory]):
        with suppress(OSError, TypeError):  # it has no source
            source = inspect.getsource(inspect.getmodule(part) or part)
            if re.search("worker_index|vector_index", source):
                return True
    return False


def _takes_context(
    factory: Callable[..., Any], parameters: list[inspect.Parameter], kwargs: dict[str, Any]
) -> bool:
    first, *others = parameters
    if first.kind in (first.VAR_KEYWORD, first.VAR_POSITIONAL):
        return False
    if first.name in ("config", "env_config") or "EnvContext" in str(first.annotation):
        return True
    # RLlib calls it with one argument, whatever its name. Without that, the call would fail.
    would_fail = not (others or first.name in kwargs) and (first.default is first.empty or kwargs)
    is_lambda = getattr(factory, "__name__", "") == "<lambda>" and first.default is first.empty
    return bool(would_fail and (is_lambda or _CONTEXT.fullmatch(first.name)))


def _context(settings: dict[str, Any], place: Place) -> Any:
    kind = getattr(sys.modules.get("ray.rllib.env.env_context"), "EnvContext", EnvContext)
    indices = place._asdict()
    del indices["rows"]
    if (stream := indices.pop("stream")) and stream.way == "config":
        settings = settings | {"seed": stream.seed}
    return kind(settings, **indices)
