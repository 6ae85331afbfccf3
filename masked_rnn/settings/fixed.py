"""The settings that stored weights depend on."""

import logging
from typing import Any

from masked_rnn.errors import UserError

from .reader import as_table
from .schema import Settings

_OF_ENV = (
    "obs_key",
    "branch_keys",
    "critic_keys",
    "channels_first",
    "set_keys",
    "present_keys",
    "set_columns",
    "pick_from",
    "pick_offset",
    "edge_keys",
    "distinct",
    "action_order",
    "normalize_observations",
    "normalize_rewards",
)

logger = logging.getLogger(__name__)


def fixed_settings(settings: Settings) -> dict[str, Any]:
    table = as_table(settings)
    model = {
        f"model.{name}": value for name, value in table["model"].items() if name != "max_seq_len"
    }
    env = {f"env.{name}": table["env"][name] for name in _OF_ENV}
    return model | env | {"players.tell_seat": settings.players.tell_seat}


def require_same_network(before: Settings, settings: Settings, when: str) -> None:
    for name, old in before.custom:
        if old != (new := getattr(settings.custom, name)):
            logger.warning(
                f"custom.{name} changes from {old!r} to {new!r}. If an encoder, a core or the "
                "wrapper reads it, the stored weights now mean something else."
            )
    now = fixed_settings(settings)
    for name, old in fixed_settings(before).items():
        if old != (new := now.get(name)):
            raise UserError(
                f"{name} cannot change from {old!r} to {new!r} {when}: the stored weights depend "
                "on it. Train a new run from the start instead."
            )
