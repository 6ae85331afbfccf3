"""Encoders, which turn one branch of the observation into features."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from masked_rnn.common.shape_checks import check_output, output_size_of
from masked_rnn.spec import (
    IMAGE_FEATURES,
    ArraySpec,
    BranchSpec,
    NetworkSpec,
    OwnEncoderSpec,
    convolutions,
)

from .inputs import Observation

ROWS, POOLED = ":rows", ":pooled"  # after a set's name: what sets.py adds to the observation
_PIXELS_IN_A_PIECE = 2**17
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "elu": functional.elu,
    "silu": functional.silu,
}


def linear(input_size: int, output_size: int, gain: float = math.sqrt(2)) -> nn.Linear:
    layer = nn.Linear(input_size, output_size)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)


def pooled_size(spec: NetworkSpec) -> int:
    """Of a set: the sum and the maximum over its rows, and the logarithm of their count."""
    return 2 * spec.set_hidden[-1] + 1


class DenseStack(nn.Module):
    """x[...,F] -> [...,widths[-1]]. With no widths, x passes through."""

    def __init__(self, input_size: int, widths: Sequence[int], activation: str) -> None:
        super().__init__()
        sizes = [input_size, *widths]
        self.dense = nn.ModuleList(linear(a, b) for a, b in itertools.pairwise(sizes))
        self.activation = ACTIVATIONS[activation]
        self.output_size = sizes[-1]

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.dense:
            x = self.activation(layer(x))
        return x


class CategoryEncoder(nn.Module):
    """indices[...,K] -> [...,E]: one-hot codes through a linear layer, without building them."""

    first_rows: Tensor

    def __init__(self, sizes: Sequence[int], output_size: int) -> None:
        super().__init__()
        self.table = nn.Parameter(nn.init.orthogonal_(torch.empty(sum(sizes), output_size)))
        first_rows = torch.tensor([0, *itertools.accumulate(sizes[:-1])])
        self.register_buffer("first_rows", first_rows, persistent=False)

    def forward(self, indices: Tensor) -> Tensor:
        return functional.embedding(indices + self.first_rows, self.table).sum(dim=-2)


class ImageEncoder(nn.Module):
    """pixels[B,T,*shape] -> [B,T,IMAGE_FEATURES]"""

    def __init__(self, array: ArraySpec) -> None:
        super().__init__()
        self.array = array
        layers, flat_size = convolutions(array.image_shape)
        self.convolutions = nn.ModuleList()
        channels = array.image_shape[-1]
        for next_channels, strides in layers:
            self.convolutions.append(nn.Conv2d(channels, next_channels, 3, strides, padding=1))
            channels = next_channels
        self.projection = linear(flat_size, IMAGE_FEATURES)
        height, width, _ = array.image_shape
        self._piece = 2 ** max(round(math.log2(_PIXELS_IN_A_PIECE / (height * width))), 0)

    def forward(self, pixels: Tensor) -> Tensor:
        x = pixels.flatten(0, 1)
        if not self.array.channels_first:
            x = x.reshape(-1, *self.array.image_shape).permute(0, 3, 1, 2)
        if x.is_cpu and not torch.compiler.is_compiling():
            # Pieces stay in the cache, and oneDNN keeps a kernel for each shape that it has seen.
            x = torch.cat([self._convolve(piece) for piece in x.split(self._piece)])
        else:
            x = self._convolve(x)
        x = x.reshape(*pixels.shape[:2], self.projection.in_features)
        return torch.relu(self.projection(x))

    def _convolve(self, x: Tensor) -> Tensor:
        for convolution in self.convolutions:
            x = convolution(x).relu_()
        return x.permute(0, 2, 3, 1)


class OwnEncoder(nn.Module):
    """observation -> [B,T,output_size], by an encoder of custom.py that sees each step alone."""

    def __init__(self, own: OwnEncoderSpec, spec: NetworkSpec) -> None:
        super().__init__()
        self.arrays = own.arrays
        self.encoder = own.build(own.arrays.get("", own.arrays), spec)
        self.output_size = output_size_of(self.encoder)

    def forward(self, observation: Observation) -> Tensor:
        given = {key: observation[array.name] for key, array in self.arrays.items()}
        steps = {key: x.flatten(0, 1) for key, x in given.items()}
        y = self.encoder(steps.get("", steps))
        check_output(self.encoder, y.shape)
        return y.reshape(*next(iter(given.values())).shape[:2], self.output_size)


class BranchEncoder(nn.Module):
    """observation -> [B,T,output_size], from the arrays of one branch."""

    def __init__(self, branch: BranchSpec, hidden: Sequence[int], spec: NetworkSpec) -> None:
        super().__init__()
        self.numbers = [array.name for array in branch.built_in("numbers", "bits")]
        self.indices = [array.name for array in branch.built_in("categories")]
        if self.indices:
            self.categories = CategoryEncoder(branch.categories, branch.embedding_size)
        self.images: Any = nn.ModuleList(map(ImageEncoder, branch.built_in("image")))
        own = [OwnEncoder(each, spec) for each in branch.own]
        self.own = nn.ModuleList(own)
        self.sets = [array.name + POOLED for array in branch.built_in("set")]
        features = branch.features + sum(encoder.output_size for encoder in own)
        features += len(self.sets) * pooled_size(spec)
        self.stack = DenseStack(features, hidden, spec.activation)
        self.output_size = self.stack.output_size

    def forward(self, observation: Observation) -> Tensor:
        features = [_flat(observation[name]) for name in self.numbers]
        if self.indices:
            features.append(self.categories(join([_flat(observation[n]) for n in self.indices])))
        features += [encode(observation[encode.array.name]) for encode in self.images]
        features += [encode(observation) for encode in self.own]
        features += [observation[name] for name in self.sets]
        return self.stack(join(features))


def _flat(x: Tensor) -> Tensor:
    return x.flatten(2) if x.ndim > 2 else x[..., None]
