"""Which arrays of an observation the network reads, and as what. It is stored with a policy."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict

from ..errors import UserError, did_you_mean
from ..network.spec import BranchSpec, ImageShape, NetworkSpec
from ..settings import EnvSettings, Settings
from .actions import Actions

KeyPath = tuple[str | int, ...]

_KINDS_IN_ORDER = ("numbers", "bits", "categories", "image")
_MAX_CATEGORIES = 2**24  # float32 holds whole numbers exactly up to here


class Leaf(BaseModel):
    """One array of the observation, at `observation[path[0]][path[1]]...`."""

    model_config = ConfigDict(frozen=True)

    path: KeyPath
    kind: Literal["numbers", "bits", "categories", "image"]
    shape: tuple[int, ...]
    dtype: str
    sizes: tuple[int, ...] = ()  # of categories
    starts: tuple[int, ...] = ()
    channels_first: bool = False

    @property
    def name(self) -> str:
        return path_name(self.path)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def image_shape(self) -> ImageShape:
        a, b, c = (*self.shape, 1)[:3]
        return (b, c, a) if self.channels_first else (a, b, c)


class Layout(BaseModel):
    model_config = ConfigDict(frozen=True)

    branches: tuple[tuple[Leaf, ...], ...]
    actions: Actions
    prev_action: bool
    prev_reward: bool

    @classmethod
    def of(cls, env: gym.Env, settings: Settings) -> Self:
        return cls(
            actions=Actions.of(env.action_space),
            branches=tuple(_branches(env.observation_space, settings.env)),
            prev_action=settings.model.prev_action,
            prev_reward=settings.model.prev_reward,
        )

    @property
    def leaves(self) -> list[Leaf]:
        return [leaf for branch in self.branches for leaf in branch]

    @property
    def previous(self) -> BranchSpec:
        """The reward, then the action. A discrete one has an extra value for "none yet"."""
        if not self.prev_action:
            return BranchSpec(numbers=int(self.prev_reward))
        categories = tuple(size + 1 for size in self.actions.choices)
        return BranchSpec(self.prev_reward + len(self.actions.low), categories)

    def network_spec(self, settings: Settings) -> NetworkSpec:
        return NetworkSpec(
            branches=tuple(map(_branch_spec, self.branches)),
            previous=self.previous,
            choices=self.actions.choices,
            continuous=len(self.actions.low),
            **settings.model.model_dump(exclude={"max_seq_len", "prev_action", "prev_reward"}),
        )

    def require_equal(self, other: "Layout") -> None:
        """Raise unless `other`, from a live env, is what a policy with this layout was trained on."""
        pairs = itertools.zip_longest([self.actions, *self.leaves], [other.actions, *other.leaves])
        for stored, live in pairs:
            if stored != live:
                raise UserError(
                    f"The env's spaces have changed since training: it had {stored!r:.200}, and "
                    f"now has {live!r:.200}. Restore the env, or start a new run."
                )

    def left_out(self, space: gym.Space, settings: EnvSettings) -> Iterator[str]:
        """A notice for each part of the observation that the network does not read."""
        read = {leaf.path for leaf in self.leaves}
        unread_keys = set()
        for path, part in _walk(space, ()):
            if path in read or path[:1] == (settings.mask_key,):
                continue
            if _is_text(part):
                yield f"{path_name(path)} is left out: the network does not read text."
            elif not any(known[:1] == path[:1] for known in read):
                unread_keys.add(path[:1])
        for path in sorted(unread_keys, key=str):
            yield f"{path_name(path)} is left out. To use it, add its key to env.branch_keys."


def path_name(path: KeyPath) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in path)


def _branches(space: gym.Space, settings: EnvSettings) -> Iterator[tuple[Leaf, ...]]:
    roots: list[tuple[KeyPath, gym.Space]] = [((), space)]
    if isinstance(space, spaces.Dict):
        roots = []
        for key in (settings.obs_key, *settings.branch_keys):
            if key not in space.spaces:
                setting = "env.obs_key" if key == settings.obs_key else "env.branch_keys"
                raise UserError(
                    f"The observation has no key {key!r}, which {setting} names. Its keys are "
                    f"{list(space.spaces)}.{did_you_mean(key, map(str, space.spaces))}"
                )
            roots.append(((key,), space[key]))
    for root, branch in roots:
        leaves = [_leaf(path, part) for path, part in _walk(branch, root) if not _is_text(part)]
        leaves = [leaf for leaf in leaves if leaf.size]
        if not leaves:
            raise UserError(
                f"{path_name(root)} holds no numbers for the network to read: it is {branch}. "
                "Name another key in env.obs_key or env.branch_keys."
            )
        yield tuple(sorted(leaves, key=lambda leaf: _KINDS_IN_ORDER.index(leaf.kind)))


def _walk(space: gym.Space, path: KeyPath) -> Iterator[tuple[KeyPath, gym.Space]]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from _walk(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from _walk(part, (*path, index))
    else:
        yield path, space


def _is_text(space: gym.Space) -> bool:
    # MiniGrid's MissionSpace is text without being a Text.
    return isinstance(space, spaces.Text) or (space.dtype is not None and space.dtype.kind in "US")


def _leaf(path: KeyPath, space: gym.Space) -> Leaf:
    common: dict[str, Any] = {"path": path, "shape": space.shape, "dtype": str(space.dtype)}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        if sum(sizes) > _MAX_CATEGORIES:
            raise UserError(
                f"{path_name(path)} has {sum(sizes):,} categories, and the limit is "
                f"{_MAX_CATEGORIES:,}. Declare it as a Box if it is a quantity."
            )
        return Leaf(kind="categories", sizes=sizes, starts=np.ravel(space.start).tolist(), **common)
    if isinstance(space, spaces.MultiBinary):
        return Leaf(kind="bits", **common)
    if not isinstance(space, spaces.Box):
        raise UserError(
            f"{path_name(path)} is a {type(space).__name__} space, which is not supported. Use "
            "Box, Discrete, MultiDiscrete or MultiBinary, in any nest of Dict and Tuple."
        )
    shape = space.shape
    if len(shape) == 3:
        # The channels are the shorter end.
        return Leaf(kind="image", channels_first=shape[0] < shape[2], **common)
    is_grey_image = len(shape) == 2 and space.dtype == np.uint8 and min(shape) >= 8
    return Leaf(kind="image" if is_grey_image else "numbers", **common)


def _branch_spec(leaves: tuple[Leaf, ...]) -> BranchSpec:
    return BranchSpec(
        numbers=sum(leaf.size for leaf in leaves if leaf.kind in ("numbers", "bits")),
        categories=tuple(size for leaf in leaves for size in leaf.sizes),
        images=tuple(leaf.image_shape for leaf in leaves if leaf.kind == "image"),
    )
