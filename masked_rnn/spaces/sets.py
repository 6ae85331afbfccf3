"""Tables whose rows are interchangeable, and the actions that pick their rows."""

import itertools
import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from masked_rnn.errors import UserError
from masked_rnn.settings import EnvSettings
from masked_rnn.settings.questions import as_toml

from .action_parts import Part
from .actions import Actions
from .leaves import (
    KeyPath,
    Leaf,
    Names,
    as_key,
    as_path,
    changed,
    entries,
    is_list,
    leaves_under,
    part_at,
    suggest_path,
)
from .table import Table, table_of_list

_ATTACHED = ("present_keys", "set_columns", "edge_keys")


def find_sets(space: gym.Space, read: Iterable[Leaf], settings: EnvSettings) -> tuple[Table, ...]:
    """Those of env.set_keys, and each list or Graph among the leaves that are `read`."""

    def path_of(key: Any) -> KeyPath:
        is_whole = not isinstance(space, spaces.Dict) and as_path(key) == as_path(settings.obs_key)
        return () if is_whole else as_path(key)

    def leaf(key: Any, setting: str, beside: Leaf | None = None) -> Leaf:
        return _column(space, path_of(key), setting, beside, settings)

    paths = {_names(as_path(key)): as_path(key) for key in settings.set_keys}
    named = [p for p in paths.values() if is_list(part_at(space, path_of(p), "env.set_keys"))]
    lists = dict.fromkeys([*map(path_of, named), *(a.path for a in read if a.kind == "set")])
    attached = {name: dict(entries(getattr(settings, name))) for name in _ATTACHED}
    for name, table in attached.items():
        for names in table:
            if _names(path_of(names)) in map(_names, lists):
                raise UserError(
                    f"env.{name} names {'.'.join(names)}, which is a list or a Graph, and brings all "
                    "that it has itself. Take it out."
                )
            _require_set(names, list(paths), f"env.{name}")

    tables, (flags, columns, edges) = [], attached.values()
    for names, path in paths.items():
        if path in named:
            continue
        key = leaf(path, "env.set_keys")
        more = (leaf(other, "env.set_columns", key) for other in columns.get(names, ()))
        present = leaf(flags[names], "env.present_keys", key) if names in flags else None
        if present and math.prod(present.shape) != key.shape[0]:
            raise UserError(
                f"env.present_keys names {present.name} of shape {present.shape}, but there must be "
                f"one flag for each row of {key.name}: ({key.shape[0]},)."
            )
        matrix = _matrix(space, path_of(edges[names]), key, settings) if names in edges else None
        tables.append(
            Table(columns=tuple(dict.fromkeys([key, *more])), flags=present, edges=matrix)
        )
    return (*tables, *(table_of_list(path, part_at(space, path, "")) for path in lists))


def with_sets(
    branches: Sequence[Sequence[Leaf]], critic: Sequence[Leaf], tables: Sequence[Table]
) -> list[tuple[Leaf, ...]]:
    """The branches, and last the critic's. Columns and flags are read only through their set.

    A set that no branch holds gets one of its own.
    """
    keys, hidden = {table.path: table.key for table in tables}, {a.path for a in critic}
    for table in tables:
        for leaf in table.leaves:
            if leaf.path in hidden and table.path not in hidden:
                raise UserError(
                    f"{leaf.name} is in env.critic_keys, but the policy would see it through the "
                    f"set {table.name}. Take it out of either."
                )

    def without_attached(branch: Sequence[Leaf], is_critic: bool) -> tuple[Leaf, ...]:
        own = (table for table in tables if (table.path in hidden) == is_critic)
        attached = {leaf.path for table in own for leaf in table.leaves} - set(keys)
        return tuple(keys.get(leaf.path, leaf) for leaf in branch if leaf.path not in attached)

    kept = [without_attached(branch, False) for branch in branches]
    for_critic = without_attached(critic, True)
    placed = {leaf for branch in (*kept, for_critic) for leaf in branch}
    return [
        *filter(None, kept),
        *((key,) for key in keys.values() if key not in placed),
        for_critic,
    ]


def with_picks(actions: Actions, tables: Mapping[str, Table], settings: EnvSettings) -> Actions:
    """`tables` are those that the policy sees, by their arrays' names."""
    wanted = {names: key for names, key in entries(settings.pick_from) if key}
    if actions.parts[0].distinct and (key := wanted.pop((), None)):
        wanted |= dict.fromkeys(axes_that_can_pick(actions.parts[0]), key)
    sets = {_names(t.path or as_path(settings.obs_key)): name for name, t in tables.items()}
    parts, pickers = [], dict[Names, int]()
    for part in actions.parts:
        axes, picks = axes_that_can_pick(part), []
        for names, size in zip(axes, part.choices, strict=False):
            picks.append("")
            if key := wanted.pop(names, None):
                _require_set(_names(as_path(key)), list(sets), "env.pick_from")
                picks[-1] = sets[_names(as_path(key))]
                _require_choices(part, size, tables[picks[-1]], settings.pick_offset)
        if part.distinct and len(set(picks)) > 1:
            raise UserError(
                "With env.distinct, all axes pick from one set. Give env.pick_from its key alone."
            )
        is_picking = any(picks)
        parts.append(
            changed(part, picks=tuple(picks) * is_picking, offset=settings.pick_offset * is_picking)
        )
        pickers.update(zip(axes, part.choices, strict=False))
    for names, key in wanted.items():
        rows = {path: tables[name].shape[0] for path, name in sets.items()}
        subject = f"the part {'.'.join(names)}" if names else "the whole action"
        raise UserError(
            f"env.pick_from has {subject} pick a row, which it cannot. "
            + _how_to_pick(_names(as_path(key)), rows, pickers)
        )
    if settings.pick_offset and not any(part.picks for part in parts):
        raise UserError(
            "env.pick_offset is for an action that picks rows. Set env.pick_from, or set it to 0."
        )
    return changed(actions, parts=tuple(parts))


def rows_to_pick(space: gym.Space, actions: Actions, tables: Mapping[str, Table]) -> dict[str, int]:
    """By name, the most that each picked list may have: one for each choice."""
    rows: dict[str, int] = {}
    for part in actions.parts:
        for name, size in zip(part.picks, part.choices, strict=False):
            if name and tables[name].key.listed:
                most = getattr(part_at(space, tables[name].path, ""), "max_len", size)
                rows[name] = min(rows.get(name, most), size - part.offset)
    return rows


def _require_choices(part: Part, size: int, table: Table, offset: int) -> None:
    if size - offset < (1 if table.key.listed else table.shape[0]):
        rows = "is a list" if table.key.listed else f"has {table.shape[0]} rows"
        raise UserError(
            f"env.pick_from names {table.name}, which {rows}, but {part.name} has only {size} "
            f"choices. It needs one for each row{f', after the {offset} of env.pick_offset' * bool(offset)}."
        )


def _how_to_pick(given: Names, rows: Mapping[Names, int], choices: Mapping[Names, int]) -> str:
    """From each set's rows and each axis's choices: the smallest axis that is large enough."""
    if not choices:
        return (
            "Only a Discrete action or part, or an axis of a MultiDiscrete action, can pick a row."
        )
    meant = given if given in rows else next(iter(rows), given)
    fitting = min(choices, key=lambda axis: (choices[axis] < rows.get(meant, 0), choices[axis]))
    others = f" These can pick: {', '.join(map('.'.join, choices))}." * (len(choices) > 1)
    return f"Write it as {pick_setting(fitting, as_key(meant))}.{others}"


def axes_that_can_pick(part: Part) -> list[Names]:
    """As env.pick_from names them."""
    if part.kind == "multi_discrete" and not part.path:
        return [(str(axis),) for axis in range(part.axes)]
    return [_names(part.path)] if part.kind == "discrete" else []


def by_row_number(
    rows: int, actions: Actions, leaves: Sequence[Leaf], is_picked: bool, picking: Container[Names]
) -> str | None:
    """The name of something that seems to go by a row's place, which a set does not have.

    The axes in `picking` pick from some set, which explains their size.
    """
    for part in actions.parts:
        axes = itertools.zip_longest(part.choices, axes_that_can_pick(part))
        sizes = (size for size, names in axes if names not in picking)
        has_choices_for_each = any(size >= rows and size % rows <= 1 for size in sizes)
        if (part.axes % rows == 0 and not (part.distinct and is_picked)) or (
            has_choices_for_each and not is_picked
        ):
            return part.name
    numbering = (
        a
        for a in leaves
        if a.sizes and not a.listed and (a.shape[:1] == (rows,) or rows in a.sizes)
    )
    return next((leaf.name for leaf in numbering), None)


def _column(
    space: gym.Space, path: KeyPath, setting: str, beside: Leaf | None, settings: EnvSettings
) -> Leaf:
    leaf, *_ = leaves_under(space, path, setting, settings)
    if leaf.path != path or leaf.kind in ("categories", "set") or len(leaf.shape) not in (1, 2):
        space = part_at(space, path, setting)
        raise UserError(
            f"{setting} names {as_toml(list(path))}, which is {space!s:.80}. It must be a Box or "
            "MultiBinary of the shape (rows, features) or (rows,)."
        )
    if beside and leaf.shape[0] != beside.shape[0]:
        raise UserError(
            f"{setting} names {leaf.name} of shape {leaf.shape}, but {beside.name} has "
            f"{beside.shape[0]} rows. It needs an entry for each."
        )
    return changed(leaf, kind="numbers") if leaf.kind == "image" else leaf


def _matrix(space: gym.Space, path: KeyPath, rows: Leaf, settings: EnvSettings) -> Leaf:
    leaf, *_ = leaves_under(space, path, "env.edge_keys", settings)
    is_square = leaf.shape[:2] == rows.shape[:1] * 2 and len(leaf.shape) <= 3
    if leaf.path != path or leaf.kind == "categories" or not is_square or path == rows.path:
        count = rows.shape[0]
        raise UserError(
            f"env.edge_keys names {as_toml(list(path))}, which is {part_at(space, path, '')!s:.80}. "
            f"It must be a further Box or MultiBinary of the shape ({count}, {count}) or "
            f"({count}, {count}, features), since {rows.name} has {count} rows."
        )
    return changed(leaf, kind="numbers") if leaf.kind == "image" else leaf


def _require_set(names: Names, known: Sequence[Names], setting: str) -> None:
    if names not in known:
        raise UserError(
            f"{setting} names {'.'.join(names)}, which is no set that the policy reads."
            f"{suggest_path(names, known) or ' Add it to env.set_keys, and not to env.critic_keys.'}"
        )


def pick_setting(part: KeyPath, key: Any) -> str:
    value = f"{{{'.'.join(map(as_toml, _names(part)))} = {as_toml(key)}}}" if part else as_toml(key)
    return f"env.pick_from = {value}"


def _names(path: KeyPath) -> Names:
    return tuple(map(str, path))
