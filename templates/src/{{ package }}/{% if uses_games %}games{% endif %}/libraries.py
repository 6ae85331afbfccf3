"""The games that `env.id` names as `pettingzoo:ID` or `open_spiel:NAME`."""

import contextlib
import importlib
from collections.abc import Callable
from typing import Any

from ..errors import UserError, did_you_mean


def factory_for(env_id: str) -> Callable[..., Any]:
    library, _, name = env_id.partition(":")
    try:
        module = importlib.import_module("pyspiel" if library == "open_spiel" else library)
    except ModuleNotFoundError:
        raise UserError(
            f'{env_id} needs {library}. Install it: pip install -e ".[{library.replace("_", "-")}]"'
        ) from None
    return _open_spiel(module, name) if library == "open_spiel" else _pettingzoo(module, name)


def _open_spiel(pyspiel: Any, name: str) -> Callable[..., Any]:
    plain, known = name.partition("(")[0], pyspiel.registered_names()
    if plain not in known:
        raise UserError(f"OpenSpiel has no game {plain!r}.{did_you_mean(plain, known)}")
    return lambda **kwargs: pyspiel.load_game(
        plain, pyspiel.game_parameters_from_string(name) | kwargs
    )


def _pettingzoo(pettingzoo: Any, name: str) -> Callable[..., Any]:
    with contextlib.suppress(ImportError, ValueError):  # as mpe2 does, it may register games
        if not any(known.startswith(name.partition("/")[0]) for known in pettingzoo.aec_registry):
            importlib.import_module(name.partition("/")[0])
    for api in ("parallel", "aec"):  # the first is faster, where a game has both
        with contextlib.suppress(pettingzoo.env_registry.exceptions.PettingZooRegistryError):
            spec = pettingzoo.spec(api, name)
            return lambda **kwargs: pettingzoo.make(api, spec, **kwargs)  # noqa: B023
    raise UserError(
        f"PettingZoo has no game {name!r}.{did_you_mean(name, pettingzoo.aec_registry)}"
    )
