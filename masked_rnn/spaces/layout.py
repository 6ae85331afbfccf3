"""Which arrays of an observation the network reads, and as what. It is stored with a policy."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from functools import cached_property

from pydantic import BaseModel, ConfigDict

from masked_rnn.errors import UserError, some_of
from masked_rnn.settings import Settings
from masked_rnn.spec import EDGES, LINKS, PRESENT, SEAT, ArraySpec, BranchSpec, Kind, NetworkSpec

from .action_parts import Part
from .actions import Actions
from .leaves import (
    KeyPath,
    Leaf,
    changed,
)
from .own_encoders import own_encoder
from .table import Table

PREV_REWARD, PREV_ACTION = "prev_reward", "prev_action"
PREV_AMOUNTS = "prev_amounts"  # the Boxes of an action that has discrete parts too
_MEASURED = ("numbers", "image")


class Layout(BaseModel):
    model_config = ConfigDict(frozen=True)

    branches: tuple[tuple[Leaf, ...], ...]
    critic: tuple[Leaf, ...]
    sets: tuple[Table, ...]  # each one's key is in a branch, or is the critic's
    actions: Actions
    prev_action: bool
    prev_reward: bool
    # The keys that custom.py had an encoder for. One added later leaves a stored policy as it is.
    own_encoders: tuple[KeyPath, ...]

    # In a game, players with equal spaces have one role, and each role has a network.
    players: tuple[str, ...] = ()
    knows_seat: bool = False
    needs_mask: bool = True  # or else a step without one has only legal actions
    others: tuple["Layout", ...] = ()  # the further roles
    teams: tuple[tuple[str, ...], ...] = ()  # of all roles' players

    @cached_property
    def roles(self) -> tuple["Layout", ...]:
        return (changed(self, others=()), *self.others) if self.others else (self,)

    def seat_of(self, player: str | None) -> int:
        if not self.knows_seat:
            return 0
        if player not in self.players:
            raise UserError(
                f"The policy is told its seat, and has none for {player}: it knows "
                f"{some_of(self.players)}. List every player in the env's possible_agents, or "
                "train with players.tell_seat = false."
            )
        return self.players.index(player)

    @property
    def leaves(self) -> list[Leaf]:
        """All that is copied from an observation."""
        of_sets = (table.leaves for table in self.sets)
        return list(dict.fromkeys(itertools.chain(*self.branches, self.critic, *of_sets)))

    @property
    def plain_leaves(self) -> list[Leaf]:
        """Those that the network reads as they are, and not row by row."""
        keys = [table.key for table in self.sets]
        return [leaf for leaf in itertools.chain(*self.branches, self.critic) if leaf not in keys]

    @property
    def spaces(self) -> list[Part | Leaf]:
        """As the env declares them. A stored policy keeps the way in which it reads them."""
        parts = (changed(part, has_mask=False) for part in self.actions.parts)
        return [*parts, *(changed(leaf, channels_first=False) for leaf in self.leaves)]

    @cached_property
    def named_leaves(self) -> dict[str, Leaf]:
        named: dict[str, Leaf] = {}
        for leaf in self.leaves:
            name = "/".join(map(str, ("obs", *leaf.path)))
            while name in named:  # the key "a/b" beside b within a
                name += "_"
            named[name] = leaf
        return named

    @cached_property
    def names(self) -> dict[Leaf, str]:
        return {leaf: name for name, leaf in self.named_leaves.items()}

    @cached_property
    def named_sets(self) -> dict[str, Table]:
        return {self.names[table.key]: table for table in self.sets}

    @cached_property
    def prev_rows(self) -> dict[str, tuple[int, str]]:
        """The arrays that hold the rows picked last, each with its axis of the action and its set."""
        found = {}
        for part, columns in self.actions.columns.items() if self.prev_action else ():
            for axis, picked in enumerate(part.picks):
                path = (*part.path, axis) if part.axes > 1 else part.path
                if picked:
                    found["/".join(map(str, ("prev_row", *path)))] = columns.start + axis, picked
        return found

    @property
    def measured(self) -> dict[str, tuple[int, ...]]:
        """The arrays that have statistics, and the axes along which values share them.

        A set's are those of one row.
        """
        leaves = self.plain_leaves
        found = {self.names[leaf]: leaf.shared_axes for leaf in leaves if leaf.kind in _MEASURED}
        return found | dict.fromkeys([*self.flagged, *[PREV_REWARD] * self.prev_reward], ())

    @property
    def flagged(self) -> list[str]:
        """The arrays that come with flags for what is present: rows, and edges."""
        graphs = (name for name, table in self.named_sets.items() if table.edge_shape)
        return [*self.named_sets, *(name + EDGES for name in graphs)]

    @cached_property
    def ragged(self) -> list[str]:
        """The packed arrays whose length differs from step to step. A picked list has a row for each choice."""
        names = []
        for name, table in self.named_sets.items():
            if table.key.listed and name not in self.picked:
                names += [name, name + PRESENT]
            if table.links:
                names += [name + EDGES, name + EDGES + PRESENT, name + LINKS]
        return names

    @cached_property
    def picked(self) -> dict[str, Part]:
        """By a set's name, a part of the action that picks its rows."""
        return {name: part for part in self.actions.parts for name in part.picks if name}

    @property
    def has_lists(self) -> bool:
        return any(table.key.listed for table in self.sets)

    def for_acting(self) -> "Layout":
        sets = tuple(table for table in self.sets if table.key not in self.critic)
        return changed(self, critic=(), sets=sets)

    def with_rows(self, rows: Mapping[str, int]) -> "Layout":
        """With that many rows in each set, by name. The same weights and statistics fit it."""
        plain = set(self.plain_leaves)  # the policy may read the flags of a critic's set
        rows = {
            name: n for name, n in rows.items() if plain.isdisjoint(self.named_sets[name].leaves)
        }
        new = {a: b for name in rows for a, b in self.named_sets[name].resized(rows[name]).items()}
        more = {name: count - self.named_sets[name].shape[0] for name, count in rows.items()}

        def resized(*leaves: Leaf) -> tuple[Leaf, ...]:
            return tuple(new.get(leaf, leaf) for leaf in leaves)

        def table(old: Table) -> Table:
            flags, edges = (leaf and new.get(leaf, leaf) for leaf in (old.flags, old.edges))
            return changed(old, columns=resized(*old.columns), flags=flags, edges=edges)

        def picking(part: Part) -> Part:
            axes = itertools.zip_longest(part.choices, part.picks)
            return changed(part, choices=tuple(size + more.get(name, 0) for size, name in axes))

        return changed(
            self,
            branches=tuple(resized(*branch) for branch in self.branches),
            critic=resized(*self.critic),
            sets=tuple(map(table, self.sets)),
            actions=changed(self.actions, parts=tuple(map(picking, self.actions.parts))),
        )

    def network_spec(self, settings: Settings) -> NetworkSpec:
        if feature := self.new_stack_feature():
            settings.project.require_new_stack(feature)
        arrays = {
            leaf: ArraySpec(
                name, leaf.kind, leaf.shape, leaf.sizes, leaf.channels_first, bool(leaf.byte_type)
            )
            for name, leaf in self.named_leaves.items()
        }
        picks = {picked: name for name, (_, picked) in self.prev_rows.items()}
        for name, table in self.named_sets.items():
            last = picks.get(name, "") * settings.model.set_relative
            arrays[table.key] = ArraySpec(
                name, "set", table.shape, edges=table.edge_shape, last_pick=last
            )

        def branch(leaves: tuple[Leaf, ...], *more: ArraySpec) -> BranchSpec:
            by_path = {leaf.path: arrays[leaf] for leaf in leaves}
            own = (own_encoder(key, by_path, settings) for key in self.own_encoders)
            return BranchSpec((*by_path.values(), *more), tuple(filter(None, own)))

        seat = [ArraySpec(SEAT, "categories", (1,), (len(self.players),))] * self.knows_seat
        shared = {field.name for field in dataclasses.fields(NetworkSpec)}
        return NetworkSpec(
            branches=(branch(self.branches[0], *seat), *map(branch, self.branches[1:])),
            previous=BranchSpec(tuple(self._previous())),
            critic=branch(self.critic),
            choices=self.actions.choices,
            continuous=self.actions.continuous,
            stages=self.actions.stages if self.actions.is_staged else (),
            custom=settings.custom,
            **{name: value for name, value in settings.model if name in shared},
        )

    def built_in(self, kind: Kind, settings: Settings) -> list[Leaf]:
        """The leaves of that kind that no encoder of custom.py takes."""
        spec = self.network_spec(settings)
        arrays = [a for branch in (*spec.branches, spec.critic) for a in branch.built_in(kind)]
        return [self.named_leaves[array.name] for array in arrays if array.name != SEAT]

    def fitted_to(
        self, other: "Layout", fix: str = "Restore the env, or start a new run."
    ) -> "Layout":
        """Raise unless `other`, from a live env, is what this policy was trained on, but for rows."""
        if change := self.change_in(other, " since training"):
            raise UserError(f"T{change[1:]}. {fix}")
        return self._with_rows_of(other)

    def change_in(self, other: "Layout", since: str = "") -> str | None:
        """In words, the first that is not one in the number of rows."""
        if (bool(self.players), len(self.others)) != (bool(other.players), len(other.others)):
            return (
                f"the env's players have changed{since}: it had {self._cast()}, and now has "
                f"{other._cast()}"
            )
        for before, fitted, role in zip(
            self.roles, self._with_rows_of(other).roles, other.roles, strict=True
        ):
            had = (
                "it had" if fitted.spaces == before.spaces else "with these rows it would have had"
            )
            for stored, live in itertools.zip_longest(fitted.spaces, role.spaces):
                if stored != live:
                    return (
                        f"the env's spaces have changed{since}: {had} {_apart(stored, live)}, and "
                        f"now has {_apart(live, stored)}"
                    )
        return None

    def _with_rows_of(self, other: "Layout") -> "Layout":
        rows = {name: t.shape[0] for name, t in other.named_sets.items() if name in self.named_sets}
        others = tuple(map(Layout._with_rows_of, self.others, other.others))
        return changed(self.with_rows(rows), others=others)

    def require_alike(self, other: "Layout") -> None:
        if self.spaces != other.spaces:
            raise UserError(
                "Two copies of the env have different spaces. Their keys, shapes and actions "
                "must agree: fix the env's size with env.kwargs, or pad to the largest."
            )

    def new_stack_feature(self) -> str | None:
        """One that this layout has, and that needs RLlib's new API stack."""
        features = {
            "A Sequence, Repeated or Graph observation": self.has_lists,
            "env.set_keys": self.sets,
            "env.distinct": self.actions.parts[0].distinct,
            "A Dict or Tuple action": self.actions.is_composite,
            "A mask over combinations of choices": self.actions.is_staged,
        }
        return next((name for name, is_used in features.items() if is_used), None)

    def _cast(self) -> str:
        return " beside ".join(some_of(role.players) for role in self.roles) or "one player"

    def _previous(self) -> Iterator[ArraySpec]:
        if self.prev_reward:
            yield ArraySpec(PREV_REWARD, "numbers", (1,))
        if not self.prev_action:
            return
        sizes = [size + 1 for size in self.actions.choices]  # one more for "none yet"
        for name, (axis, picked) in self.prev_rows.items():
            rows, features = self.named_sets[picked].shape
            sizes[axis] -= rows - 1  # a row's place means nothing, so all rows are one category
            yield ArraySpec(name, "numbers", (features,))
        if sizes:
            yield ArraySpec(PREV_ACTION, "categories", (len(sizes),), tuple(sizes))
        if self.actions.continuous:
            yield ArraySpec(
                PREV_AMOUNTS if sizes else PREV_ACTION, "numbers", (self.actions.continuous,)
            )


def _apart(space: Part | Leaf | None, other: Part | Leaf | None) -> str:
    """What sets one array of the action or the observation apart from `other`."""
    if space is None:
        return "nothing in that place"
    fields = [
        f"{name} {value!s:.60}"
        for name, value in space.model_dump().items()
        if value and name != "path" and value != getattr(other, name, None)
    ]
    return " with ".join(filter(None, [space.name, ", ".join(fields)]))
