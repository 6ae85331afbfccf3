"""Encoders, which turn one branch of the observation into features."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .spec import IMAGE_FEATURES, BranchSpec, ImageShape, convolutions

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
        return functional.embedding(indices.long() + self.first_rows, self.table).sum(dim=-2)


class ImageEncoder(nn.Module):
    """pixels[B,T,H*W*C] -> [B,T,IMAGE_FEATURES]"""

    def __init__(self, shape: ImageShape) -> None:
        super().__init__()
        self.shape = shape
        layers, flat_size = convolutions(shape)
        self.convolutions = nn.ModuleList()
        channels = shape[-1]
        for next_channels, strides in layers:
            self.convolutions.append(nn.Conv2d(channels, next_channels, 3, strides, padding=1))
            channels = next_channels
        self.projection = linear(flat_size, IMAGE_FEATURES)

    def forward(self, pixels: Tensor) -> Tensor:
        x = pixels.reshape(-1, *self.shape).permute(0, 3, 1, 2)
        for convolution in self.convolutions:
            x = torch.relu(convolution(x))
        x = x.permute(0, 2, 3, 1).reshape(*pixels.shape[:2], self.projection.in_features)
        return torch.relu(self.projection(x))


class BranchEncoder(nn.Module):
    """branch[B,T,F] -> [B,T,output_size]"""

    def __init__(self, spec: BranchSpec, hidden: Sequence[int], activation: str) -> None:
        super().__init__()
        self.widths = spec.widths
        self.categories = (
            CategoryEncoder(spec.categories, spec.embedding_size) if spec.categories else None
        )
        self.images = nn.ModuleList(ImageEncoder(shape) for shape in spec.images)
        self.stack = DenseStack(spec.features, hidden, activation)
        self.output_size = self.stack.output_size

    def forward(self, branch: Tensor) -> Tensor:
        if self.widths[0] == branch.shape[-1]:  # only numbers
            return self.stack(branch)
        numbers, indices, *images = branch.split_with_sizes(self.widths, dim=-1)
        features = [numbers] if self.widths[0] else []
        if self.categories is not None:
            features.append(self.categories(indices))
        features += [encode(x) for encode, x in zip(self.images, images, strict=True)]
        return self.stack(join(features))
