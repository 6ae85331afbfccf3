"""Which arrays of an observation the network reads, and as what. It is stored with a policy."""

import dataclasses
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Self

import gymnasium as gym
from pydantic import BaseModel, ConfigDict

from ..errors import UserError
from ..network.spec import EMBEDDING_SIZE, ArraySpec, BranchSpec, NetworkSpec
from ..settings import Settings
from .actions import Actions
from .channels import doubts, oriented
from .leaves import (
    KeyPath,
    Leaf,
    as_path,
    branch_leaves,
    critic_leaves,
    is_text,
    is_within,
    path_name,
    walk,
)
from .own_encoders import keys_with_encoders, own_encoder, unused_encoders

PREV_REWARD, PREV_ACTION = "prev_reward", "prev_action"
_MEASURED = ("numbers", "image")
_MANY_CATEGORIES = 50_000


class Layout(BaseModel):
    model_config = ConfigDict(frozen=True)

    branches: tuple[tuple[Leaf, ...], ...]
    critic: tuple[Leaf, ...]
    actions: Actions
    prev_action: bool
    prev_reward: bool
    # The keys that custom.py had an encoder for. One added later leaves a stored policy as it is.
    own_encoders: tuple[KeyPath, ...]

    @classmethod
    def of(cls, env: gym.Env, settings: Settings) -> Self:
        actions, space = Actions.of(env.action_space), env.observation_space
        critic = critic_leaves(space, settings.env)
        branches = tuple(branch_leaves(space, settings.env, critic))
        leaves = oriented([*itertools.chain(*branches, critic)], settings.env)
        paths = [leaf.path for leaf in leaves]
        return cls(
            actions=actions,
            branches=tuple(tuple(leaves[leaf] for leaf in branch) for branch in branches),
            critic=tuple(leaves[leaf] for leaf in critic),
            prev_action=settings.model.prev_action,
            prev_reward=settings.model.prev_reward,
            own_encoders=keys_with_encoders(paths, settings),
        )

    @property
    def leaves(self) -> list[Leaf]:
        return [*itertools.chain(*self.branches, self.critic)]

    @property
    def spaces(self) -> list[Actions | Leaf]:
        """As the env declares them. A stored policy keeps the channel axes that it was given."""
        plain = {"channels_first": False}
        return [self.actions, *(leaf.model_copy(update=plain) for leaf in self.leaves)]

    @cached_property
    def named_leaves(self) -> dict[str, Leaf]:
        named: dict[str, Leaf] = {}
        for leaf in self.leaves:
            name = "/".join(map(str, ("obs", *leaf.path)))
            while name in named:  # the key "a/b" beside b within a
                name += "_"
            named[name] = leaf
        return named

    @property
    def measured(self) -> dict[str, tuple[int, ...]]:
        """The arrays that have statistics, and the axes along which values share them."""
        leaves = self.named_leaves.items()
        found = {name: leaf.shared_axes for name, leaf in leaves if leaf.kind in _MEASURED}
        return found | ({PREV_REWARD: ()} if self.prev_reward else {})

    def for_acting(self) -> "Layout":
        return Layout.model_validate(self.model_dump() | {"critic": ()})

    def network_spec(self, settings: Settings) -> NetworkSpec:
        arrays = {
            leaf: ArraySpec(name, leaf.kind, leaf.shape, leaf.sizes, leaf.channels_first)
            for name, leaf in self.named_leaves.items()
        }

        def branch(leaves: tuple[Leaf, ...]) -> BranchSpec:
            by_path = {leaf.path: arrays[leaf] for leaf in leaves}
            own = (own_encoder(key, by_path, settings) for key in self.own_encoders)
            return BranchSpec.of(by_path.values(), filter(None, own))

        shared = {field.name for field in dataclasses.fields(NetworkSpec)}
        return NetworkSpec(
            branches=tuple(map(branch, self.branches)),
            previous=BranchSpec.of(self._previous()),
            critic=branch(self.critic),
            choices=self.actions.choices,
            continuous=len(self.actions.low),
            custom=settings.custom,
            **{name: value for name, value in settings.model if name in shared},
        )

    def require_equal(self, other: "Layout") -> None:
        """Raise unless `other`, from a live env, is what a policy with this layout was trained on."""
        for stored, live in itertools.zip_longest(self.spaces, other.spaces):
            if stored != live:
                raise UserError(
                    f"The env's spaces have changed since training: it had {_apart(stored, live)}, "
                    f"and now has {_apart(live, stored)}. Restore the env, or start a new run."
                )

    def require_alike(self, other: "Layout") -> None:
        if self.spaces != other.spaces:
            raise UserError(
                "Two copies of the env have different spaces. Their keys, shapes and actions "
                "must agree: fix the env's size with env.kwargs, or pad to the largest."
            )

    def notices(self, space: gym.Space, settings: Settings) -> Iterator[str]:
        """Of what goes unused, and of what the network may well read in the wrong way."""
        read = [leaf.path for leaf in self.leaves]
        unread_keys = set()
        for path, part in walk(space, ()):
            if path in read or is_within(path, as_path(settings.env.mask_key)):
                continue
            if is_text(part):
                yield f"{path_name(path)} is left out: the network does not read text."
            elif all(part.shape or ()):
                is_shared = any(known[:1] == path[:1] for known in read)
                unread_keys.add(path if is_shared else path[:1])
        for path in sorted(unread_keys, key=str):
            yield f"{path_name(path)} is left out. To use it, add its key to env.branch_keys."
        yield from unused_encoders(self.own_encoders, read)

        spec = self.network_spec(settings)
        arrays = [
            a for b in (*spec.branches, spec.critic) for a in b.built_in("image", "categories")
        ]
        built_in = [self.named_leaves[array.name] for array in arrays]
        yield from doubts(built_in, settings.env)
        if (count := sum(sum(leaf.sizes) for leaf in built_in)) > _MANY_CATEGORIES:
            largest = max(built_in, key=lambda leaf: sum(leaf.sizes))
            yield (
                f"The observation has {count:,} categories, most of all in {largest.name}. Each "
                f"is learned by itself, which takes {count * EMBEDDING_SIZE:,} weights. Declare "
                "quantities, such as counts or times, as a Box."
            )

    def _previous(self) -> Iterator[ArraySpec]:
        if self.prev_reward:
            yield ArraySpec(PREV_REWARD, "numbers", (1,))
        if self.prev_action and self.actions.choices:
            sizes = tuple(size + 1 for size in self.actions.choices)  # one more for "none yet"
            yield ArraySpec(PREV_ACTION, "categories", (len(sizes),), sizes)
        elif self.prev_action:
            yield ArraySpec(PREV_ACTION, "numbers", (len(self.actions.low),))


def _apart(space: Actions | Leaf | None, other: Actions | Leaf | None) -> str:
    """What sets the actions, or one array, apart from `other`."""
    if space is None:
        return "nothing in that place"
    fields = [
        f"{name} {value!s:.60}"
        for name, value in dict(space).items()
        if value and name != "path" and value != dict(other or {}).get(name)
    ]
    return " with ".join(filter(None, [getattr(space, "name", "actions"), ", ".join(fields)]))
