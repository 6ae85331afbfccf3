"""The sizes that a network is built from, as plain data.

An observation reaches the network as one float32 vector:

    | branch | branch | ... | previous action and reward | mask |

and each of its parts but the mask is laid out as `| numbers | categories | images |`.
"""

import math
from dataclasses import dataclass

ImageShape = tuple[int, int, int]  # height, width, channels

EMBEDDING_SIZE = 64  # at most, for all the categories of a branch
IMAGE_FEATURES = 128
_SMALL_SIDE = 8


@dataclass(frozen=True)
class BranchSpec:
    numbers: int = 0
    categories: tuple[int, ...] = ()  # how many values each can take; stored as its index
    images: tuple[ImageShape, ...] = ()

    @property
    def widths(self) -> list[int]:
        return [self.numbers, len(self.categories), *map(math.prod, self.images)]

    @property
    def embedding_size(self) -> int:
        return min(sum(self.categories), EMBEDDING_SIZE)

    @property
    def features(self) -> int:
        """The width once categories are embedded and images have been through a CNN."""
        return self.numbers + self.embedding_size + IMAGE_FEATURES * len(self.images)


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

    @property
    def widths(self) -> list[int]:
        """The widths of the parts of an observation, with the mask last."""
        return [*(sum(part.widths) for part in (*self.branches, self.previous)), sum(self.choices)]

    @property
    def observation_size(self) -> int:
        return sum(self.widths)

    @property
    def logits_size(self) -> int:
        """A logit per choice, or a mean and a log deviation per continuous axis."""
        return sum(self.choices) + 2 * self.continuous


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
