"""Encoders, which turn one branch of the observation into features."""

import math
import random
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tf_keras import initializers, layers

from .spec import IMAGE_FEATURES, BranchSpec, ImageShape, convolutions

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
        rows = tf.cast(indices, tf.int32) + self.first_rows
        # The product makes the gradient dense, which RLlib's gradient clipping needs.
        return tf.reduce_sum(tf.gather(self.table * 1.0, rows), axis=-2)


class ImageEncoder(layers.Layer):
    """pixels[B,T,H*W*C] -> [B,T,IMAGE_FEATURES]"""

    def __init__(self, shape: ImageShape) -> None:
        super().__init__()
        self.shape = shape
        stages, self.flat_size = convolutions(shape)
        self.convolutions = [layers.Conv2D(channels, 3, strides) for channels, strides in stages]
        self.projection = linear(IMAGE_FEATURES)

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        x = tf.reshape(pixels, [-1, *self.shape])
        for convolution in self.convolutions:
            # Not "same", which pads unevenly: a policy must act alike in either framework.
            x = tf.nn.relu(convolution(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])))
        x = tf.reshape(x, [tf.shape(pixels)[0], tf.shape(pixels)[1], self.flat_size])
        return tf.nn.relu(self.projection(x))


class BranchEncoder(layers.Layer):
    """branch[B,T,F] -> [B,T,output_size]"""

    def __init__(self, spec: BranchSpec, hidden: Sequence[int], activation: str) -> None:
        super().__init__()
        self.spec = spec
        self.categories = (
            CategoryEncoder(spec.categories, spec.embedding_size) if spec.categories else None
        )
        self.images = [ImageEncoder(shape) for shape in spec.images]
        self.stack = DenseStack(spec.features, hidden, activation)
        self.output_size = self.stack.output_size

    def call(self, branch: tf.Tensor) -> tf.Tensor:
        numbers, indices, *images = tf.split(branch, self.spec.widths, axis=-1)
        features = [numbers] if self.spec.numbers else []
        if self.categories is not None:
            features.append(self.categories(indices))
        features += [encode(x) for encode, x in zip(self.images, images, strict=True)]
        return self.stack(tf.concat(features, axis=-1))
