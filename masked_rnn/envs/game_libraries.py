"""Tell a game from an env with one player, and find `pettingzoo:ID` or `open_spiel:NAME`."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from masked_rnn.errors import UserError, did_you_mean

_GAME_LIBRARIES = ("pettingzoo", "open_spiel")
_GAME_CLASSES = (
    ("ray.rllib.env.multi_agent_env", "MultiAgentEnv"),
    ("pettingzoo.utils.env", "AECEnv"),
    ("pettingzoo.utils.env", "ParallelEnv"),
)


def is_game(env: Any) -> bool:
    """PettingZoo's, RLlib's or OpenSpiel's."""
    inner = getattr(env, "unwrapped", env)
    # An env of such a class has imported its module, and no other env should have to.
    classes = tuple(getattr(sys.modules[m], name) for m, name in _GAME_CLASSES if m in sys.modules)
    return (
        isinstance(inner, classes)
        or hasattr(inner, "possible_agents")
        or hasattr(env, "new_initial_state")
    )


def names_a_game(env_id: str) -> bool:
    return env_id.partition(":")[0] in _GAME_LIBRARIES


def factory_for(env_id: str) -> Callable[..., Any]:
    library, _, name = env_id.partition(":")
    if library == "open_spiel":
        return _open_spiel(_imported("pyspiel", "open_spiel"), name)
    return _pettingzoo(_imported("pettingzoo", '"pettingzoo[classic]"'), name)


def seeded_open_spiel(game: Any) -> Callable[[int], Any] | None:
    """Some games draw for themselves, from a seed among their parameters. This loads one anew."""
    import pyspiel

    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    whole = game.get_parameters() | {"name": game.get_type().short_name}

    def seeded(given: dict[str, Any], seed: int) -> dict[str, Any]:
        own = {key: seeded(x, seed) if isinstance(x, dict) else x for key, x in given.items()}
        kind = kinds.get(own.get("name"))
        if kind and "rng_seed" in kind.parameter_specification:  # a `seed` defines the task
            own["rng_seed"] = (seed + given.get("rng_seed", -1)) % 2**30
        return own

    def load(seed: int) -> Any:
        parameters = seeded(whole, seed)
        return pyspiel.load_game(parameters.pop("name"), parameters)

    return None if seeded(whole, 0) == seeded(whole, 1) else load


def _open_spiel(pyspiel: Any, name: str) -> Callable[..., Any]:
    with contextlib.suppress(ImportError):
        importlib.import_module("open_spiel.python.games")  # which registers them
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
