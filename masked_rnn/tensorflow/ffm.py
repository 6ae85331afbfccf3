"""The `ffm` core. `common/ffm.py` has its arithmetic."""

import numpy as np
import tensorflow as tf
from tf_keras import layers

from masked_rnn.common.ffm import (
    CHUNK,
    FREQUENCIES,
    HORIZON,
    QUIET_GAIN,
    QUIET_GATE,
    TRACES,
    Waves,
    waves,
)
from masked_rnn.spec import NetworkSpec

from .base import Core
from .encoders import DenseStack, linear


class FFMCore(Core):
    """Fast and Forgetful Memory (Morad et al. 2023): traces of the input that fade and turn.

    How far a trace has turned tells how long ago it was written, so `read` can pick out any delay.
    Every other trace is written without a gradient. To a gradient that stops short of the delay,
    all writing is noise, and it would learn to write nothing.
    """

    def __init__(
        self,
        spec: NetworkSpec,
        input_size: int,
        traces: int = TRACES,
        frequencies: int = FREQUENCIES,
        horizon: float = HORIZON,
    ) -> None:
        super().__init__()
        self.waves = waves(traces, frequencies, horizon)
        self.output_size, self.state_size = spec.core_size, 2 * traces * frequencies
        self.widths = [traces, traces, spec.core_size, spec.core_size]
        self.inputs = linear(sum(self.widths), gain=1.0)
        self.read = linear(spec.core_size, gain=1.0)
        self.norm = layers.LayerNormalization(epsilon=1e-5, center=False, scale=False)
        self.after = DenseStack(spec.core_size, [spec.core_size], spec.activation)

    def start_quiet(self) -> None:
        """As in torch. It must come before the first call, which makes the weights."""
        biases = np.repeat([0, 0, 0, QUIET_GATE], self.widths)
        self.inputs.bias_initializer = tf.constant_initializer(biases)
        self.read = linear(self.output_size, gain=QUIET_GAIN)

    def call(self, x: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        written, write_gate, present, gate = tf.split(self.inputs(x), list(self.widths), axis=-1)
        u = written * tf.sigmoid(write_gate)
        u = tf.where(tf.range(u.shape[-1]) % 2 == 0, u, tf.stop_gradient(u))
        states = _traces_after(self.waves, u, state)
        past = self.norm(self.read(states))
        return self.after(present + tf.sigmoid(gate) * (past - present)), states[:, -1]


def _traces_after(waves: Waves, u: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
    """(u[B,T,traces], state[B,S]) -> the state after each step, [B,T,S]"""
    shape, size = waves.straight.shape[1:], state.shape[-1]
    first = tf.reshape(state, [-1, 1, *shape])
    if u.shape[1] == 1:  # one step needs no loop, and exports as plain arithmetic
        written = u[..., None, None] * waves.echoes[:, -1].reshape(shape)
        after = written + _turned(first, waves.straight[:1], waves.crossed[:1])
        return tf.reshape(after, [-1, 1, size])

    batch, steps = tf.shape(u)[0], tf.shape(u)[1]
    length = tf.minimum(steps, CHUNK)
    echoes, straight, crossed = map(tf.constant, waves)

    def go_on(earlier: tf.Tensor, chunk: tf.Tensor) -> tf.Tensor:
        places = tf.range(length)[:, None] + tf.range(length)
        windows = tf.gather(tf.pad(chunk, [[0, 0], [length - 1, 0], [0, 0]]), places, axis=1)
        written = tf.einsum("btsj,jsk->btjk", windows, echoes[:, -length:])
        before = _turned(earlier[:, -1:], straight[:length], crossed[:length])
        return tf.ensure_shape(tf.reshape(written, tf.shape(before)) + before, earlier.shape)

    u = tf.pad(u, [[0, 0], [0, -steps % length], [0, 0]])
    chunks = tf.einsum("bc...->cb...", tf.reshape(u, [batch, -1, length, shape[0]]))
    after = tf.scan(go_on, chunks, tf.broadcast_to(first, [batch, length, *shape]))
    return tf.reshape(tf.einsum("cb...->bc...", after), [batch, -1, size])[:, :steps]


def _turned(state: tf.Tensor, straight: tf.Tensor, crossed: tf.Tensor) -> tf.Tensor:
    return state * straight + tf.concat(tf.split(state, 2, axis=3)[::-1], axis=3) * crossed
