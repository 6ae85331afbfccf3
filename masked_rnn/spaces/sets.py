"""Tables whose rows are interchangeable, and the actions that pick their rows."""

import itertools
import math
from collections.abc import Container, Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict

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
    leaves_under,
    part_at,
    suggest_path,
)


class Table(BaseModel):
    model_config = ConfigDict(frozen=True)

    columns: tuple[Leaf, ...]  # each is [N] or [N,F]; the first is the key of env.set_keys
    flags: Leaf | None = None  # without, a row of zeros is absent

    @property
    def key(self) -> Leaf:
        return self.columns[0]

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return (*self.columns, self.flags) if self.flags else self.columns

    @property
    def shape(self) -> tuple[int, int]:
        return self.key.shape[0], sum(math.prod(leaf.shape[1:]) for leaf in self.columns)


def find_sets(space: gym.Space, settings: EnvSettings) -> tuple[Table, ...]:
    paths = {_names(as_path(key)): as_path(key) for key in settings.set_keys}
    flags, columns = dict(entries(settings.present_keys)), dict(entries(settings.set_columns))
    for setting, table in (("env.present_keys", flags), ("env.set_columns", columns)):
        for names in table:
            _require_set(names, list(paths), setting)

    def leaf(key: Any, setting: str, beside: Leaf | None = None) -> Leaf:
        is_whole = not isinstance(space, spaces.Dict) and as_path(key) == as_path(settings.obs_key)
        return _column(space, () if is_whole else as_path(key), setting, beside, settings)

    tables = []
    for names, path in paths.items():
        key = leaf(path, "env.set_keys")
        more = (leaf(other, "env.set_columns", key) for other in columns.get(names, ()))
        present = leaf(flags[names], "env.present_keys", key) if names in flags else None
        if present and math.prod(present.shape) != key.shape[0]:
            raise UserError(
                f"env.present_keys names {present.name} of shape {present.shape}, but there must be "
                f"one flag for each row of {key.name}: ({key.shape[0]},)."
            )
        tables.append(Table(columns=tuple(dict.fromkeys([key, *more])), flags=present))
    return tuple(tables)


def with_sets(
    branches: Sequence[Sequence[Leaf]], critic: Sequence[Leaf], tables: Sequence[Table]
) -> list[tuple[Leaf, ...]]:
    """The branches, and last the critic's. Columns and flags are read only through their set.

    A set that no branch holds gets one of its own.
    """
    keys, hidden = {table.key.path: table.key for table in tables}, {a.path for a in critic}
    for table in tables:
        for leaf in table.leaves:
            if leaf.path in hidden and table.key.path not in hidden:
                raise UserError(
                    f"{leaf.name} is in env.critic_keys, but the policy would see it through the "
                    f"set {table.key.name}. Take it out of either."
                )

    def without_attached(branch: Sequence[Leaf], is_critic: bool) -> tuple[Leaf, ...]:
        own = (table for table in tables if (table.key.path in hidden) == is_critic)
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
    sets = {_names(t.key.path or as_path(settings.obs_key)): name for name, t in tables.items()}
    parts, pickers = [], dict[Names, int]()
    for part in actions.parts:
        axes, picks = axes_that_can_pick(part), []
        for names, size in zip(axes, part.choices, strict=False):
            picks.append("")
            if key := wanted.pop(names, None):
                _require_set(_names(as_path(key)), list(sets), "env.pick_from")
                picks[-1] = sets[_names(as_path(key))]
                if size < (table := tables[picks[-1]]).shape[0]:
                    raise UserError(
                        f"env.pick_from names {table.key.name}, which has {table.shape[0]} rows, "
                        f"but {part.name} has only {size} choices. It needs one for each row."
                    )
        parts.append(changed(part, picks=tuple(picks) if any(picks) else ()))
        pickers.update(zip(axes, part.choices, strict=False))
    for names, key in wanted.items():
        rows = {path: tables[name].shape[0] for path, name in sets.items()}
        subject = f"the part {'.'.join(names)}" if names else "the whole action"
        raise UserError(
            f"env.pick_from has {subject} pick a row, which it cannot. "
            + _how_to_pick(_names(as_path(key)), rows, pickers)
        )
    return changed(actions, parts=tuple(parts))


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
        if part.axes % rows == 0 or (has_choices_for_each and not is_picked):
            return part.name
    numbering = (a for a in leaves if a.sizes and (a.shape[:1] == (rows,) or rows in a.sizes))
    return next((leaf.name for leaf in numbering), None)


def _column(
    space: gym.Space, path: KeyPath, setting: str, beside: Leaf | None, settings: EnvSettings
) -> Leaf:
    leaf, *_ = leaves_under(space, path, setting, settings)
    if leaf.path != path or leaf.kind == "categories" or len(leaf.shape) not in (1, 2):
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
