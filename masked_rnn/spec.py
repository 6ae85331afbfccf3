"""What a network is built from, and what an extra loss gets, as plain data.

An observation is a dict of arrays, named as the ONNX file's inputs are: `obs` or `obs/KEY/...`,
`prev_reward`, `prev_action` and `mask`. A set comes with flags for the rows that are present.
"""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

ImageShape = tuple[int, int, int]  # height, width, channels
Kind = Literal["numbers", "bits", "categories", "image", "set"]

MASK = "mask"
SEAT = "seat"  # which of the players that share the policy this is
PRESENT = ":present"  # after a set's name
EDGES, LINKS = ":edges", ":links"  # after a graph's: their features, and their ends, counted from 1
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
    edges: tuple[int, ...] = ()  # of a graph: [N,N,F] for a matrix, or [E,F] beside their links
    last_pick: str = ""  # of a set whose rows are set against the one picked last, that row's array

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
    arrays: tuple[ArraySpec, ...] = ()
    own: tuple[OwnEncoderSpec, ...] = ()

    def built_in(self, *kinds: Kind) -> list[ArraySpec]:
        """The arrays of these kinds that no encoder of custom.py takes."""
        taken = [array for own in self.own for array in own.arrays.values()]
        return [array for array in self.arrays if array.kind in kinds and array not in taken]

    @property
    def categories(self) -> tuple[int, ...]:
        return tuple(size for array in self.built_in("categories") for size in array.sizes)

    @property
    def embedding_size(self) -> int:
        return min(sum(self.categories), EMBEDDING_SIZE)

    @property
    def features(self) -> int:
        """The width once categories are embedded and images have been through a CNN."""
        numbers = sum(array.size for array in self.built_in("numbers", "bits"))
        return numbers + self.embedding_size + IMAGE_FEATURES * len(self.built_in("image"))


@dataclass(frozen=True)
class Stage:
    """What is chosen at once, after the stages before it: discrete axes, or those of a Box."""

    choices: tuple[int, ...] = ()
    continuous: int = 0
    mask_shape: tuple[int, ...] = ()  # empty if only a later stage's mask limits it
    given: tuple[int, ...] = ()  # the earlier stage that each leading axis of its mask stands for
    picks: str = ""  # the set whose rows its first choices are
    has_mask: bool = False  # from the env: a choice that it allows needs nothing of later stages
    offset: int = 0  # the ordinary choices before the rows
    is_distinct: bool = False  # it may repeat no earlier stage's choice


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
    graph_rounds: int = 3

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

    def can_judge(self, observation: Container[str]) -> bool:
        """Whether it has all that the value needs. An `Agent` leaves the critic's arrays out."""
        return all(array.name in observation for array in self.critic.arrays)

    def _arrays_of(self, *branches: BranchSpec) -> tuple[ArraySpec, ...]:
        arrays = [array for branch in branches for array in branch.arrays]
        beside = [each for array in arrays if array.kind == "set" for each in _beside(array)]
        mask = [ArraySpec(MASK, "bits", (self.mask_size,))] if self.choices else []
        return (*arrays, *beside, *mask)


class Steps(NamedTuple):
    """The N real steps of a minibatch, with each sequence's in order."""

    observation: "dict[str, Tensor]"  # [N,*shape] by name, as encoders read them; the critic's too
    features: "Tensor"  # [N,F], from the core
    logits: "Tensor"  # [N,A], masked
    value: "Tensor"  # [N]
    actions: "Tensor"  # [N,...], in the network's terms
    rewards: "Tensor"  # [N], scaled
    continues: "Tensor"  # [N], true where the next row is the episode's next step
    custom: Any  # [custom] of config.toml


def _beside(rows: ArraySpec) -> Iterator[ArraySpec]:
    yield ArraySpec(rows.name + PRESENT, "bits", rows.shape[:1])
    if rows.edges:
        yield ArraySpec(rows.name + EDGES, "numbers", rows.edges)
        yield ArraySpec(rows.name + EDGES + PRESENT, "bits", rows.edges[:-1])
    if len(rows.edges) == 2:
        yield ArraySpec(rows.name + LINKS, "categories", (rows.edges[0], 2))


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
