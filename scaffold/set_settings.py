"""The settings that name an env's sets, their flags and columns, and what picks from them."""

import copy
from dataclasses import replace
from typing import Any

import gymnasium as gym

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.errors import ObservationError, UserError
from masked_rnn.settings import EnvSettings, Settings
from masked_rnn.settings.questions import Question
from masked_rnn.spaces.leaves import KeyPath, as_key, as_path, entries, path_name

from .findings import Findings
from .picks import FoundSet, Pick
from .played import watch
from .set_search import guess_sets

_OF_SETS = (
    "env.set_keys",
    "env.present_keys",
    "env.set_columns",
    "env.pick_from",
    "env.pick_offset",
    "env.edge_keys",
    "model.set_relative",
)

Picks = list[tuple[KeyPath, Pick]]  # each with its set


def choose_sets(found: Findings, env: gym.Env) -> None:
    """If the user has named the sets, only what goes with those is guessed."""
    named = found.as_settings().env.set_keys if "env.set_keys" in found.settings else None
    if named == ():
        return
    # A name may go on into the setting's table, as env.present_keys.jobs does.
    roots = {name: ".".join(name.split(".")[:2]) for name in found.settings}
    others = {name: x for name, x in found.settings.items() if roots[name] not in _OF_SETS}
    settings = replace(found, settings=others).as_settings()
    given, proposed = set(roots.values()), dict[str, Any]()
    own = found.as_settings().env
    tables = [
        table._replace(path=table.path or as_path(own.obs_key))
        for table in _find_sets(env, settings, own, "env.pick_offset" in given)
    ]
    tables = [t for t in tables if not (named and t.reason) or t.path in map(as_path, named or ())]
    for table in tables:
        _enter_set(proposed, table)
        if table.reason:
            found.reasons["env.set_keys"] = (
                f"{table.reason}; --set env.set_keys=[] if their order matters"
            )
        if table.squares and "env.edge_keys" not in given:
            raise _about_edges(table)
    picks = [(table.path, pick) for table in tables for pick in table.picks]
    if "env.pick_from" in given:
        wanted = {(axis, as_path(key)) for axis, key in entries(own.pick_from)}
        picks = [(path, pick) for path, pick in picks if (pick.axis, path) in wanted]
    else:
        _enter_picks(proposed, picks)
    _propose_offset(found, picks, may_ask="env.pick_from" not in given)
    found.settings |= {name: x for name, x in proposed.items() if name not in given}
    if any(pick.is_relative for _, pick in picks) and found.settings.get("model.prev_action", True):
        why = "the reward depends on how far a row is from the one picked before"
        if found.propose("model.set_relative", True, why):
            found.propose("model.prev_action", True)


def _find_sets(
    env: gym.Env, settings: Settings, own: EnvSettings, has_offset: bool
) -> list[FoundSet]:
    played = CanonicalEnv(settings, _allow_any_values, env=env)
    offset, edges = own.pick_offset if has_offset else None, entries(own.edge_keys)
    try:
        return guess_sets(played.layout, watch(played), offset, [as_path(key) for _, key in edges])
    finally:
        played.release()


def _enter_picks(proposed: dict[str, Any], picks: Picks) -> None:
    firm = [(path, pick) for path, pick in picks if pick.is_firm]
    for path, pick in firm:
        _enter(proposed, ("env.pick_from", *pick.axis), as_key(path))
    choices: dict[str, dict[str, Any]] = {}
    for path, pick in picks:
        if pick.axis not in (other.axis for _, other in firm):
            setting = copy.deepcopy({"env.pick_from": proposed.get("env.pick_from", {})})
            _enter(setting, ("env.pick_from", *pick.axis), as_key(path))
            for offset in pick.offsets:
                choices[_describe(path, pick, offset)] = setting | {"env.pick_offset": offset}
    if choices:
        raise Question.of(
            "The action has a choice for each row of a set. Random play does not show whether it picks one.",
            choices | {"It picks none": {"env.pick_from": proposed.get("env.pick_from", "")}},
        )


def _propose_offset(found: Findings, picks: Picks, may_ask: bool) -> None:
    """One number serves all axes."""
    if not picks or "env.pick_offset" in found.settings:
        return
    shared = set.intersection(*(set(pick.offsets) for _, pick in picks))
    if len(shared) != 1 and may_ask:
        path, pick = picks[0]
        offsets = sorted(shared or {offset for _, each in picks for offset in each.offsets})
        raise Question.of(
            "The action picks a row, and has further choices. Random play does not show where they stand.",
            {_describe(path, pick, offset): {"env.pick_offset": offset} for offset in offsets},
        )
    if len(shared) == 1 and (offset := shared.pop()):
        found.propose("env.pick_offset", offset, f"choice {offset} acts on the first row")


def _describe(path: KeyPath, pick: Pick, offset: int) -> str:
    return f"Choice {offset} of {path_name(pick.axis, 'the action')} picks the first row of {path_name(path)}"


def _about_edges(table: FoundSet) -> Question:
    choices: dict[str, dict[str, Any]] = {}
    for square in table.squares:
        _enter(
            choices.setdefault(f"{square.name} holds the edges between them", {}),
            ("env.edge_keys", *table.path),
            as_key(square.path),
        )
    return Question.of(
        f"{path_name(table.path)} is a set, and a square array has a row and a column for each of its rows.",
        choices | {"There are no edges": {"env.edge_keys": {}}},
    )


def _allow_any_values(fault: UserError) -> None:
    """An absent row may hold anything."""
    if not isinstance(fault, ObservationError):
        raise fault


def _enter_set(proposed: dict[str, Any], table: FoundSet) -> None:
    proposed.setdefault("env.set_keys", []).append(as_key(path := table.path))
    if table.flags:
        _enter(proposed, ("env.present_keys", *path), as_key(table.flags.path))
    if table.columns:
        _enter(proposed, ("env.set_columns", *path), [as_key(a.path) for a in table.columns])
    if table.edges:
        _enter(proposed, ("env.edge_keys", *path), as_key(table.edges.path))


def _enter(table: dict[str, Any], path: KeyPath, value: Any) -> None:
    """By a path, since a key may hold dots."""
    for key in path[:-1]:
        table = table.setdefault(str(key), {})
    table[str(path[-1])] = value
