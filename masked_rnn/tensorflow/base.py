"""What every network and every core has in common, so that model.py need not say it."""

from collections.abc import Mapping
from contextlib import suppress

import tensorflow as tf
from tf_keras import layers

from masked_rnn.common.shape_checks import check_state, check_value
from masked_rnn.spec import NetworkSpec

from .inputs import Observation, split


class Core(layers.Layer):
    """`(x[B,T,F], state[B,state_size]) -> (y[B,T,output_size], state[B,state_size])`"""

    output_size: int
    state_size: int


class BaseNetwork(layers.Layer):
    """A subclass builds its layers, with a `core` among them, and defines `compute`."""

    core: Core

    def __init__(self, spec: NetworkSpec) -> None:
        _share_gpus()
        super().__init__()
        self.spec = spec

    def compute(self, observation: Observation, state: tf.Tensor) -> tuple[tf.Tensor, ...]:
        raise NotImplementedError

    @property
    def state_size(self) -> int:
        """The state is one vector per episode, and starts as zeros."""
        return self.core.state_size

    def make_variables(self) -> None:
        """Keras makes them in the first call."""
        step = tf.zeros([1, 1, self.spec.observation_size])
        _, value, state = self(step, tf.zeros([1, self.state_size]))
        check_value(value.shape)
        check_state(self.core, state.shape)

    def call(self, observation: Observation | tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """(observation, state[B,S]) -> (logits[B,T,A], value[B,T], state[B,S])

        The observation is named arrays, or one vector [B,T,F] of them all. No step sees a later
        one, so padding at the end of a sequence changes no real step.
        """
        if not isinstance(observation, Mapping):
            observation = split(observation, self.spec.arrays)
        return self.compute(observation, state)


def _share_gpus() -> None:
    """Or else TensorFlow's first operation takes all of their memory."""
    with suppress(RuntimeError, ValueError):  # the program has used them, or has divided them
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)


if not tf.executing_eagerly():  # importing RLlib before TensorFlow turns that off
    tf.compat.v1.enable_v2_behavior()
