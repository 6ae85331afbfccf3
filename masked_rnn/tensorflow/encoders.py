"""Encoders, which turn one branch of the observation into features."""

import math
import random
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tf_keras import initializers, layers

from masked_rnn.common.shape_checks import check_output, output_size_of
from masked_rnn.spec import (
    IMAGE_FEATURES,
    ArraySpec,
    BranchSpec,
    NetworkSpec,
    OwnEncoderSpec,
    convolutions,
)

from .inputs import Observation, per_step

ACTIVATIONS = {"tanh": tf.tanh, "relu": tf.nn.relu, "elu": tf.nn.elu, "silu": tf.nn.silu}


def orthogonal(gain: float = 1.0) -> initializers.Initializer:
    return initializers.Orthogonal(gain, seed=random.getrandbits(30))


def linear(output_size: int, gain: float = math.sqrt(2)) -> layers.Dense:
    return layers.Dense(output_size, kernel_initializer=orthogonal(gain))


class DenseStack(layers.Layer):
    """x[...,F] -> [...,widths[-1]]. With no widths, x passes through."""

    def __init__(self, input_size: int, widths: Sequence[int], activation: str) -> None:
        super().__init__()
        self.dense = [linear(width) for width in widths]
        self.activation = ACTIVATIONS[activation]
        self.output_size = [input_size, *widths][-1]

    def call(self, x: tf.Tensor) -> tf.Tensor:
        for layer in self.dense:
            x = self.activation(layer(x))
        return x


class CategoryEncoder(layers.Layer):
    """indices[...,K] -> [...,E]: one-hot codes through a linear layer, without building them."""

    def __init__(self, sizes: Sequence[int], output_size: int) -> None:
        super().__init__()
        self.table = self.add_weight("table", [sum(sizes), output_size], initializer=orthogonal())
        self.first_rows = np.cumsum([0, *sizes[:-1]], dtype=np.int32)

    def call(self, indices: tf.Tensor) -> tf.Tensor:
        rows = indices + self.first_rows
        # The product makes the gradient dense, which RLlib's gradient clipping needs.
        return tf.reduce_sum(tf.gather(self.table * 1.0, rows), axis=-2)


class ImageEncoder(layers.Layer):
    """pixels[B,T,*shape] -> [B,T,IMAGE_FEATURES]"""

    def __init__(self, array: ArraySpec) -> None:
        super().__init__()
        self.array = array
        stages, self.flat_size = convolutions(array.image_shape)
        self.convolutions = [layers.Conv2D(channels, 3, strides) for channels, strides in stages]
        self.projection = linear(IMAGE_FEATURES)

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        x = tf.transpose(pixels, [0, 1, 3, 4, 2]) if self.array.channels_first else pixels
        x = tf.reshape(x, [-1, *self.array.image_shape])
        for convolution in self.convolutions:
            # Not "same", which pads unevenly: a policy must act alike in either framework.
            x = tf.nn.relu(convolution(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])))
        return tf.nn.relu(self.projection(per_step(x, [self.flat_size], like=pixels)))


class OwnEncoder(layers.Layer):
    """observation -> [B,T,output_size], by an encoder of custom.py that sees each step alone."""

    def __init__(self, own: OwnEncoderSpec, spec: NetworkSpec) -> None:
        super().__init__()
        self.own = own
        self.encoder = own.build(own.arrays.get("", own.arrays), spec)
        self.output_size = output_size_of(self.encoder)

    def call(self, observation: Observation) -> tf.Tensor:
        arrays = self.own.arrays
        steps = {key: tf.reshape(observation[a.name], [-1, *a.shape]) for key, a in arrays.items()}
        y = self.encoder(steps.get("", steps))
        check_output(self.encoder, y.shape)
        return per_step(y, [self.output_size], like=next(iter(observation.values())))


class BranchEncoder(layers.Layer):
    """observation -> [B,T,output_size], from the arrays of one branch."""

    def __init__(self, branch: BranchSpec, hidden: Sequence[int], spec: NetworkSpec) -> None:
        super().__init__()
        self.branch = branch
        if branch.categories:
            self.categories = CategoryEncoder(branch.categories, branch.embedding_size)
        self.images = [ImageEncoder(array) for array in branch.built_in("image")]
        self.own = [OwnEncoder(own, spec) for own in branch.own]
        features = branch.features + sum(encoder.output_size for encoder in self.own)
        self.stack = DenseStack(features, hidden, spec.activation)
        self.output_size = self.stack.output_size

    def call(self, observation: Observation) -> tf.Tensor:
        features = _flat(observation, self.branch.built_in("numbers", "bits"))
        if indices := _flat(observation, self.branch.built_in("categories")):
            features.append(self.categories(tf.concat(indices, axis=-1)))
        features += [encode(observation[encode.array.name]) for encode in self.images]
        features += [encode(observation) for encode in self.own]
        return self.stack(tf.concat(features, axis=-1))


def _flat(observation: Observation, arrays: list[ArraySpec]) -> list[tf.Tensor]:
    return [per_step(observation[a.name], [a.size], like=observation[a.name]) for a in arrays]
