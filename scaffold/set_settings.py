"""The settings that name an env's sets, their flags and columns, and what picks from them."""

from dataclasses import replace
from typing import Any

import gymnasium as gym

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.errors import ObservationError, UserError
from masked_rnn.settings import Settings
from masked_rnn.spaces.leaves import KeyPath, as_key, as_path

from .findings import Findings
from .set_search import FoundSet, guess_sets, watch

_OF_SETS = ("env.set_keys", "env.present_keys", "env.set_columns", "env.pick_from")


def choose_sets(found: Findings, env: gym.Env) -> None:
    """If the user has named the sets, only what goes with those is guessed."""
    named = found.as_settings().env.set_keys if "env.set_keys" in found.settings else None
    if named == ():
        return
    # A name may go on into the setting's table, as env.present_keys.jobs does.
    roots = {name: ".".join(name.split(".")[:2]) for name in found.settings}
    others = {name: x for name, x in found.settings.items() if roots[name] not in _OF_SETS}
    settings = replace(found, settings=others).as_settings()
    proposed: dict[str, Any] = {}
    for table in _find_sets(env, settings):
        path = table.key.path or as_path(settings.env.obs_key)
        if not named or path in map(as_path, named):
            _enter_set(proposed, path, table)
            found.reasons["env.set_keys"] = (
                f"{table.reason}; --set env.set_keys=[] if their order matters"
            )
    found.settings |= {name: x for name, x in proposed.items() if name not in roots.values()}


def _find_sets(env: gym.Env, settings: Settings) -> list[FoundSet]:
    copy = CanonicalEnv(settings, _allow_any_values, env=env)
    try:
        return guess_sets(copy.layout, watch(copy))
    finally:
        copy.release()


def _allow_any_values(fault: UserError) -> None:
    """An absent row may hold anything."""
    if not isinstance(fault, ObservationError):
        raise fault


def _enter_set(proposed: dict[str, Any], path: KeyPath, table: FoundSet) -> None:
    proposed.setdefault("env.set_keys", []).append(as_key(path))
    if table.flags:
        _enter(proposed, ("env.present_keys", *path), as_key(table.flags.path))
    if table.columns:
        _enter(proposed, ("env.set_columns", *path), [as_key(a.path) for a in table.columns])
    for part in table.pickers:
        _enter(proposed, ("env.pick_from", *part), as_key(path))


def _enter(table: dict[str, Any], path: KeyPath, value: Any) -> None:
    """By a path, since a key may hold dots."""
    for key in path[:-1]:
        table = table.setdefault(str(key), {})
    table[str(path[-1])] = value
