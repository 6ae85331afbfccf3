"""The games that `env.id` names as `pettingzoo:ID` or `open_spiel:NAME`."""

import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import Any

from masked_rnn.errors import UserError, did_you_mean


def factory_for(env_id: str) -> Callable[..., Any]:
    library, _, name = env_id.partition(":")
    if library == "open_spiel":
        return _open_spiel(_imported("pyspiel", "open_spiel"), name)
    return _pettingzoo(_imported("pettingzoo", '"pettingzoo[classic]"'), name)


def _open_spiel(pyspiel: Any, name: str) -> Callable[..., Any]:
    plain, known = name.partition("(")[0], pyspiel.registered_names()
    if plain not in known:
        raise UserError(f"OpenSpiel has no game {plain!r}.{did_you_mean(plain, known)}")
    parameters = pyspiel.game_parameters_from_string(name)  # as in "kuhn_poker(players=3)"
    del parameters["name"]
    return lambda **kwargs: pyspiel.load_game(plain, parameters | kwargs)


def _pettingzoo(pettingzoo: Any, name: str) -> Callable[..., Any]:
    if name.startswith("mpe"):
        _imported("mpe2", "mpe2")  # which registers them
    for api in ("parallel", "aec"):  # the first is faster, where a game has both
        with contextlib.suppress(pettingzoo.env_registry.exceptions.PettingZooRegistryError):
            return functools.partial(pettingzoo.make, api, pettingzoo.spec(api, name))
    raise UserError(
        f"PettingZoo has no game {name!r}.{did_you_mean(name, pettingzoo.aec_registry)}"
    )


def _imported(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise UserError(f"This game needs {module}. Install it: pip install {package}") from None
