"""What a network is built from, as plain data.

An observation is a dict of arrays, named as the ONNX file's inputs are: `obs` or `obs/KEY/...`,
`prev_reward`, `prev_action` and `mask`. A set comes with flags for the rows that are present.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

ImageShape = tuple[int, int, int]  # height, width, channels
Kind = Literal["numbers", "bits", "categories", "image", "set"]

MASK = "mask"
SEAT = "seat"  # which of the players that share the policy this is
PRESENT = ":present"  # after a set's name
# For an action that is chosen in stages, an observation may hold either. Without, it is greedy.
TAKEN = "taken"  # [B,T,...]: the action to score
NOISE = "noise"  # [B,T,sum(choices)+continuous]: Gumbel and then normal noise, to draw one
EMBEDDING_SIZE = 64  # at most, for all the categories of a branch
IMAGE_FEATURES = 128
_SMALL_SIDE = 8


@dataclass(frozen=True)
class ArraySpec:
    name: str
    kind: Kind
    shape: tuple[int, ...]  # of one step, as the env declares it
    sizes: tuple[int, ...] = ()  # how many values each category can take; it holds an index from 0
    channels_first: bool = False
    in_bytes: bool = field(default=False, compare=False)  # an image, until the network reads it

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def image_shape(self) -> ImageShape:
        a, b, c = (*self.shape, 1)[:3]
        return (b, c, a) if self.channels_first else (a, b, c)


@dataclass(frozen=True)
class OwnEncoderSpec:
    """An encoder of custom.py, and the arrays under its key, by the rest of their path."""

    build: Callable[..., Any]
    arrays: Mapping[str, ArraySpec] = field(hash=False)  # under "", if the key is one array


@dataclass(frozen=True)
class BranchSpec:
    """The first three fields sum up what the built-in encoders read."""

    numbers: int = 0
    categories: tuple[int, ...] = ()
    images: tuple[ImageShape, ...] = ()
    arrays: tuple[ArraySpec, ...] = ()
    own: tuple[OwnEncoderSpec, ...] = ()

    @classmethod
    def of(cls, arrays: Iterable[ArraySpec], own: Iterable[OwnEncoderSpec] = ()) -> Self:
        branch = cls(arrays=tuple(arrays), own=tuple(own))
        return replace(
            branch,
            numbers=sum(array.size for array in branch.built_in("numbers", "bits")),
            categories=tuple(n for array in branch.built_in("categories") for n in array.sizes),
            images=tuple(array.image_shape for array in branch.built_in("image")),
        )

    def built_in(self, *kinds: Kind) -> list[ArraySpec]:
        """The arrays of these kinds that no encoder of custom.py takes."""
        taken = [array for own in self.own for array in own.arrays.values()]
        return [array for array in self.arrays if array.kind in kinds and array not in taken]

    def named(self, name: str) -> Self:
        """A branch that was given by its sizes alone gets arrays to match."""
        arrays = [
            ArraySpec(f"{name}/numbers", "numbers", (self.numbers,)),
            ArraySpec(f"{name}/categories", "categories", (len(self.categories),), self.categories),
            *(ArraySpec(f"{name}/{i}", "image", shape) for i, shape in enumerate(self.images)),
        ]
        return self if self.arrays else self.of(array for array in arrays if array.size)

    @property
    def widths(self) -> list[int]:
        """Of its parts in one vector, for code that calls `Network` with one."""
        return [self.numbers, len(self.categories), *map(math.prod, self.images)]

    @property
    def embedding_size(self) -> int:
        return min(sum(self.categories), EMBEDDING_SIZE)

    @property
    def features(self) -> int:
        """The width once categories are embedded and images have been through a CNN."""
        return self.numbers + self.embedding_size + IMAGE_FEATURES * len(self.images)


@dataclass(frozen=True)
class Stage:
    """What is chosen at once, after the stages before it: discrete axes, or those of a Box."""

    choices: tuple[int, ...] = ()
    continuous: int = 0
    mask_shape: tuple[int, ...] = ()  # empty if only a later stage's mask limits it
    given: tuple[int, ...] = ()  # the earlier stage that each leading axis of its mask stands for
    picks: str = ""  # the set whose rows its first choices are


@dataclass(frozen=True)
class NetworkSpec:
    branches: tuple[BranchSpec, ...]
    previous: BranchSpec = BranchSpec()
    choices: tuple[int, ...] = ()  # per axis of a discrete action
    continuous: int = 0  # axes of a Box action
    core: str = "lstm"
    hidden: tuple[int, ...] = (64, 64)
    branch_hidden: tuple[int, ...] = (64,)
    activation: str = "tanh"
    core_size: int = 64
    attention_layers: int = 2
    attention_heads: int = 4
    attention_window: int = 32
    core_options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    critic: BranchSpec = BranchSpec()  # what only the value function sees
    custom: Any = field(default=None, hash=False)  # [custom] of config.toml
    stages: tuple[Stage, ...] = ()  # none if one layer gives all the logits
    set_hidden: tuple[int, ...] = (64, 64)
    set_attention: int = 0
    set_bins: int = 0

    def __post_init__(self) -> None:
        branches = tuple(branch.named(f"obs/{i}") for i, branch in enumerate(self.branches))
        object.__setattr__(self, "branches", branches)
        for name in ("previous", "critic"):
            object.__setattr__(self, name, getattr(self, name).named(name))

    @cached_property
    def arrays(self) -> tuple[ArraySpec, ...]:
        """All of an observation, with the mask last."""
        return self._arrays_of(*self.branches, self.previous, self.critic)

    @cached_property
    def acting_arrays(self) -> tuple[ArraySpec, ...]:
        """What the logits need."""
        return self._arrays_of(*self.branches, self.previous)

    @property
    def sets(self) -> list[ArraySpec]:
        return [array for array in self.arrays if array.kind == "set"]

    @property
    def mask_size(self) -> int:
        return mask_size(self.stages) if self.stages else sum(self.choices)

    @property
    def observation_size(self) -> int:
        return sum(array.size for array in self.arrays)

    @property
    def logits_size(self) -> int:
        """A logit per choice, or a mean and a log deviation per continuous axis."""
        return sum(self.choices) + 2 * self.continuous

    def _arrays_of(self, *branches: BranchSpec) -> tuple[ArraySpec, ...]:
        arrays = [array for branch in branches for array in branch.arrays]
        flags = [
            ArraySpec(a.name + PRESENT, "bits", a.shape[:1]) for a in arrays if a.kind == "set"
        ]
        mask = [ArraySpec(MASK, "bits", (self.mask_size,))] if self.choices else []
        return (*arrays, *flags, *mask)


def mask_size(stages: Iterable[Stage]) -> int:
    """The stages' masks are flattened, and lie one after the other."""
    return sum(math.prod(stage.mask_shape) for stage in stages if stage.mask_shape)


def convolutions(image: ImageShape) -> tuple[list[tuple[int, tuple[int, int]]], int]:
    """The channels and strides of 3x3 convolutions that suit an image, and their output's size.

    There are at least two, and each halves the sides that are still large.
    """
    height, width, _ = image
    layers: list[tuple[int, tuple[int, int]]] = []
    while len(layers) < 2 or max(height, width) > _SMALL_SIDE:
        strides = (2 if height > _SMALL_SIDE else 1, 2 if width > _SMALL_SIDE else 1)
        layers.append((32 if layers else 16, strides))
        height, width = math.ceil(height / strides[0]), math.ceil(width / strides[1])
    return layers, height * width * layers[-1][0]
