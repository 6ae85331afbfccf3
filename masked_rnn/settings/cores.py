"""Settings that only `network/cores.py` can judge. It is imported late: a framework is slow to."""

import inspect
from typing import Any

from pydantic import TypeAdapter, ValidationError


def own_core(name: Any) -> str:
    from ..network.cores import CORES

    if not (isinstance(name, str) and name in CORES):
        *others, last = map(repr, CORES)
        raise ValueError(f"should be {', '.join(others)} or {last}")
    return name


def checked_options(core: str, options: dict[str, Any]) -> dict[str, Any]:
    """By the names and annotations of the core's own arguments."""
    if not options:
        return options
    from ..network.cores import CORES

    _spec, _input_size, *own = inspect.signature(CORES[core], eval_str=True).parameters.values()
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
