"""The settings that name an env's sets, their flags and columns, and what picks from them."""

from collections.abc import Sequence
from typing import Any

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.errors import ObservationError
from masked_rnn.spaces.leaves import as_key, as_path

from .set_search import guess_sets, watch


def propose_sets(
    env: Any, settings: Any, named: Sequence[Any] | None
) -> tuple[dict[str, Any], str]:
    """By dotted name, and a reason. `settings` name no set. With `named`, only those count."""
    copy = CanonicalEnv(settings, _allow_any_values, env=env)
    try:
        tables = guess_sets(copy.layout, watch(copy))
    finally:
        copy.release()
    proposed, reason = dict[str, Any](), ""
    for table in tables:
        key = as_key(path := table.key.path or as_path(settings.env.obs_key))
        if named and path not in map(as_path, named):
            continue
        reason = table.reason
        proposed.setdefault("env.set_keys", []).append(key)
        if table.flags:
            _enter(proposed, ("env.present_keys", *path), as_key(table.flags.path))
        if table.columns:
            _enter(proposed, ("env.set_columns", *path), [as_key(a.path) for a in table.columns])
        for part in table.pickers:
            _enter(proposed, ("env.pick_from", *part), key)
    return proposed, reason


def _allow_any_values(fault: Exception) -> None:
    """An absent row may hold anything."""
    if not isinstance(fault, ObservationError):
        raise fault


def _enter(table: dict[str, Any], path: tuple[Any, ...], value: Any) -> None:
    """By a path, since a key may hold dots."""
    for key in path[:-1]:
        table = table.setdefault(str(key), {})
    table[str(path[-1])] = value
