"""A recurrent policy with an action mask, trained with Ray RLlib."""

from typing import TYPE_CHECKING, Any

from . import network as network  # sets up the framework before custom.py can import it
from .errors import UserError

if TYPE_CHECKING:
    from .agent import Agent

__all__ = ["Agent", "UserError"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `network/` imports on a machine that has only the framework.
    if name == "Agent":
        from .agent import Agent

        return Agent
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
