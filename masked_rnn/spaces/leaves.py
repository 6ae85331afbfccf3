"""The arrays of an observation space, and which of them the settings pick."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict

from masked_rnn.errors import UserError, nearest
from masked_rnn.settings import EnvSettings
from masked_rnn.settings.questions import as_toml
from masked_rnn.spec import Kind

KeyPath = tuple[str | int | tuple[str | int, ...], ...]

Names = tuple[str, ...]  # a path as the keys of a table in config.toml spell it
_Model = TypeVar("_Model", bound=BaseModel)

ABSENT: Any = object()
_MAPPINGS = (dict, Mapping)  # dict first: it is the faster test
_KINDS_IN_ORDER = ("numbers", "bits", "categories", "image", "set")
_BYTE_TYPES = {"uint8": np.uint8, "int8": np.int8, "bool": np.uint8}
_MAX_CATEGORIES = 2**24  # float32 holds whole numbers exactly up to here


class Listed(BaseModel):
    """Where a leaf comes from that is part of a list or a Graph. Its first axis may be longer than its shape says."""

    model_config = ConfigDict(frozen=True)

    path: KeyPath  # of that space
    form: Literal["items", "stacked", "graph"]
    role: Literal["column", "present", "edges", "links"] = "column"
    first: KeyPath = ()  # within an item, the first column


class Leaf(BaseModel):
    """One array of the observation, at `observation[path[0]][path[1]]...`."""

    model_config = ConfigDict(frozen=True)

    path: KeyPath
    kind: Kind
    shape: tuple[int, ...]
    dtype: str
    sizes: tuple[int, ...] = ()  # of categories
    starts: tuple[int, ...] = ()
    channels_first: bool = False
    listed: Listed | None = None

    @property
    def unit(self) -> tuple[int, ...]:
        """The shape of its bounds. A list's rows all have the same."""
        return (1, *self.shape[1:]) if self.listed else self.shape

    @property
    def name(self) -> str:
        return path_name(self.path)

    @property
    def byte_type(self) -> Any:
        """For an image that travels as bytes."""
        return _BYTE_TYPES.get(self.dtype) if self.kind == "image" else None

    @property
    def shared_axes(self) -> tuple[int, ...]:
        """Along these, values share their statistics: the pixels of a channel."""
        return () if self.kind != "image" else (1, 2) if self.channels_first else (0, 1)


def as_path(key: Any) -> KeyPath:
    return tuple(key) if isinstance(key, tuple | list) else (key,)


def as_key(path: KeyPath) -> Any:
    """As a setting spells it."""
    return path[0] if len(path) == 1 and isinstance(path[0], str) else list(path)


def suggest_path(path: KeyPath, known: Iterable[KeyPath]) -> str:
    """People type a path with dots, where a setting takes a list."""
    by_name = {".".join(map(str, other)): other for other in known}
    if not (match := nearest(".".join(map(str, path)), by_name)):
        return ""
    return f" Did you mean {as_toml(by_name[match]) if len(by_name[match]) > 1 else match}?"


def path_name(path: KeyPath, root: str = "observation") -> str:
    return root + "".join(f"[{key!r}]" for key in path)


def changed(model: _Model, **fields: Any) -> _Model:
    """Unlike `model_copy`, it leaves cached properties behind."""
    return type(model)(**{name: getattr(model, name) for name in type(model).model_fields} | fields)


def look_up(holder: Any, path: KeyPath) -> Any:
    """`ABSENT` if there is nothing there."""
    for key in path:
        if isinstance(holder, (tuple, list)):
            holder = dict(enumerate(holder))
        if not (isinstance(holder, _MAPPINGS) and key in holder):
            return ABSENT
        holder = holder[key]
    return holder


def entries(table: Any, path: Names = ()) -> Iterator[tuple[Names, Any]]:
    """Of a setting that is a nested table."""
    if isinstance(table, dict):
        for key, inner in table.items():
            yield from entries(inner, (*path, key))
    else:
        yield path, table


def is_within(path: KeyPath, root: KeyPath) -> bool:
    return path[: len(root)] == root


def branch_leaves(
    space: gym.Space, settings: EnvSettings, critic: tuple[Leaf, ...]
) -> Iterator[tuple[Leaf, ...]]:
    """The mask, the critic's parts and other branches leave a branch that they are nested in."""
    roots: dict[KeyPath, str] = {(): "env.obs_key"}
    if isinstance(space, spaces.Dict):
        roots = {as_path(settings.obs_key): "env.obs_key"}
        roots |= {as_path(key): "env.branch_keys" for key in settings.branch_keys}
    for root, setting in roots.items():
        takers = {other: name for other, name in roots.items() if len(other) > len(root)}
        takers |= {leaf.path: "env.critic_keys" for leaf in critic}
        takers[as_path(settings.mask_key)] = "env.mask_key"
        under = leaves_under(space, root, setting, settings)
        leaves = [leaf for leaf in under if not any(is_within(leaf.path, t) for t in takers)]
        if not leaves:
            taker = next(name for path, name in takers.items() if is_within(under[0].path, path))
            raise UserError(
                f"{taker} leaves the policy nothing of {path_name(root)}. Take it out of either "
                f"{taker} or {setting}."
            )
        yield _in_order(leaves)


def critic_leaves(space: gym.Space, settings: EnvSettings) -> tuple[Leaf, ...]:
    paths = map(as_path, settings.critic_keys)
    found = (leaves_under(space, path, "env.critic_keys", settings) for path in paths)
    return _in_order(list(dict.fromkeys(itertools.chain(*found))))


def is_ignored(path: KeyPath, settings: EnvSettings) -> bool:
    return any(is_within(path, as_path(key)) for key in settings.ignore_keys)


def part_at(space: gym.Space, root: KeyPath, setting: str) -> gym.Space:
    for depth, key in enumerate(root):
        parts = children(space)
        if key not in parts:
            holder = path_name(root[:depth]) if depth else "The observation"
            found = f"Its keys are {list(parts)}." if parts else f"It is one array: {space}."
            known = [*((part,) for part in parts), *(path for path, _ in walk(space, ()))]
            raise UserError(
                f"{holder} has no key {key!r}, which {setting} names. {found}"
                f"{suggest_path((key,), known)}"
            )
        space = parts[key]
    return space


def leaves_under(
    space: gym.Space, root: KeyPath, setting: str, settings: EnvSettings
) -> list[Leaf]:
    space = part_at(space, root, setting)
    parts = {path: part for path, part in walk(space, root) if not is_ignored(path, settings)}
    if not parts and settings.ignore_keys:
        raise UserError(
            f"env.ignore_keys leaves nothing of {path_name(root)}, which {setting} names. Take it "
            "out of either."
        )
    leaves = [leaf_of(path, part) for path, part in parts.items() if not is_text(part)]
    leaves = [leaf for leaf in leaves if all(leaf.shape)]
    if not leaves:
        raise UserError(
            f"{path_name(root)} holds no numbers for the network to read: it is {space}. "
            f"Name another key in {setting}."
        )
    return leaves


def _in_order(leaves: list[Leaf]) -> tuple[Leaf, ...]:
    return tuple(sorted(leaves, key=lambda leaf: _KINDS_IN_ORDER.index(leaf.kind)))


def children(space: gym.Space) -> dict[Any, gym.Space]:
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space)) if isinstance(space, spaces.Tuple) else {}


def walk(space: gym.Space, path: KeyPath) -> Iterator[tuple[KeyPath, gym.Space]]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from walk(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from walk(part, (*path, index))
    else:
        yield path, space


def is_text(space: gym.Space) -> bool:
    # MiniGrid's MissionSpace is text without being a Text.
    return isinstance(space, spaces.Text) or (space.dtype is not None and space.dtype.kind in "US")


def is_list(space: gym.Space) -> bool:
    """Or a Graph. RLlib's Repeated is known by its attributes, since an agent imports no Ray."""
    is_repeated = hasattr(space, "child_space") and hasattr(space, "max_len")
    return is_repeated or isinstance(space, spaces.Sequence | spaces.Graph)


def is_readable(space: gym.Space) -> bool:
    return is_list(space) or isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    )


def require_storable(path: KeyPath, root: str = "observation") -> None:
    items = [item for key in path for item in (key if isinstance(key, tuple) else [key])]
    if not all(isinstance(item, str | int | np.integer) for item in items):
        raise UserError(
            f"{path_name(path, root)} has a key that cannot be stored with a policy. Use text, whole "
            "numbers or tuples of those as the keys of a Dict."
        )


def leaf_of(path: KeyPath, space: gym.Space) -> Leaf:
    require_storable(path)
    if is_list(space):  # it holds the place of its table
        return Leaf(path=path, kind="set", shape=(), dtype="")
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
            "Box, Discrete, MultiDiscrete, MultiBinary, Sequence or Graph, in any nest of Dict and Tuple."
            + f" To leave it out, add {as_toml(as_key(path))} to env.ignore_keys."
            * bool(path)
        )
    shape = space.shape
    is_grey_image = len(shape) == 2 and space.dtype == np.uint8 and min(shape) >= 8
    return Leaf(kind="image" if is_grey_image or len(shape) == 3 else "numbers", **common)
