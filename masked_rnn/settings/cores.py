"""Settings that only the project's own cores can judge."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

Cores = Mapping[str, Callable[..., Any]]


def known_core(name: Any, cores: Cores) -> str:
    for spelling in (name, name.strip().lower()) if isinstance(name, str) else ():
        if spelling in cores:
            return spelling
    *others, last = map(repr, cores)
    raise ValueError(f"should be {', '.join(others)} or {last}")


def checked_options(core: str, options: dict[str, Any], cores: Cores) -> dict[str, Any]:
    """By the names and annotations of the core's own arguments."""
    if not options:
        return options
    _spec, _input_size, *own = inspect.signature(cores[core], eval_str=True).parameters.values()
    types = {p.name: Any if p.annotation is p.empty else p.annotation for p in own}
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in own):
        types = dict.fromkeys(options, Any) | types
    checked = {}
    for name, value in options.items():
        if name not in types:
            known = f"only {', '.join(types)}" if types else "nothing"
            clear = "--set model.core_options={} clears it"
            raise ValueError(f"should hold {known} for the core {core!r} ({clear})")
        try:
            checked[name] = TypeAdapter(types[name]).validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Input ")
            raise ValueError(f"is wrong: {name} {reason}") from None
    return checked
