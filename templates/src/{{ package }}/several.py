"""The way to the code for several players, which only a project with players=multi has."""

import importlib
from pathlib import Path
from typing import Any

from .errors import UserError

HAS_GAMES = (Path(__file__).parent / "games" / "__init__.py").exists()
ADD_GAMES = (
    "This project was generated for one player. Add the code for several with `copier update "
    "--data players=multi --data framework=torch --data api_stack=new --data algorithm=ppo`."
)


class SeveralPlayers(UserError):
    """The env is a game. A command that can play one catches this, and turns to `for_games`."""


def for_games(module: str) -> Any:
    if not HAS_GAMES:
        raise UserError(f"This is a multi-agent env, or a policy for one. {ADD_GAMES}")
    return importlib.import_module(f"{__package__}.{module}")
