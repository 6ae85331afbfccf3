"""The cores that remember. Each is `(x[B,T,F], state[B,S]) -> (y[B,T,output_size], state[B,S])`.

The state has the fixed width `state_size` and starts as zeros. To add a core, keep to that and
list it in `CORES`, here or from custom.py. Its keyword arguments come from `model.core_options`.
"""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_keras import layers

from masked_rnn import NetworkSpec
from masked_rnn.tensorflow import Core, FFMCore, GatedBlock, illegal_logit, orthogonal


class LSTMCore(Core):
    def __init__(self, spec: NetworkSpec, input_size: int) -> None:
        super().__init__()
        self.lstm = _over_time(layers.LSTMCell, spec.core_size, unit_forget_bias=False)
        self.output_size, self.state_size = spec.core_size, 2 * spec.core_size

    def call(self, x: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        y, hidden, cell = _run(self.lstm, x, tf.split(state, 2, axis=-1))
        return y, tf.concat([hidden, cell], axis=-1)


class GRUCore(Core):
    def __init__(self, spec: NetworkSpec, input_size: int) -> None:
        super().__init__()
        self.gru = _over_time(layers.GRUCell, spec.core_size, reset_after=True)
        self.output_size = self.state_size = spec.core_size

    def call(self, x: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        y, state = _run(self.gru, x, [state])
        return y, state


class HybridCore(Core):
    """Side by side: an LSTM to hold a fact, `ffm` to tell when each came, and the input as it is."""

    def __init__(
        self,
        spec: NetworkSpec,
        input_size: int,
        traces: int = 8,
        frequencies: int = 64,
        horizon: float = 200.0,
    ) -> None:
        super().__init__()
        self.gated = LSTMCore(spec, input_size)
        # Some cells begin slow to forget, or no gradient would reach a fact from long ago.
        biases = np.outer([0, 1, 0, 0], np.linspace(0, 4, spec.core_size))
        self.gated.lstm.cell.bias_initializer = tf.constant_initializer(biases.ravel())
        self.fading = FFMCore(spec, input_size, traces, frequencies, horizon)
        self.fading.start_quiet()
        self.widths = [self.gated.state_size, self.fading.state_size]
        self.output_size, self.state_size = 2 * spec.core_size + input_size, sum(self.widths)

    def call(self, x: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        gated, fading = tf.split(state, list(self.widths), axis=-1)
        (held, gated), (timed, fading) = self.gated(x, gated), self.fading(x, fading)
        return tf.concat([held, timed, x], axis=-1), tf.concat([gated, fading], axis=-1)


class AttentionCore(Core):
    """GTrXL (Parisotto et al. 2020, "Stabilizing Transformers for Reinforcement Learning").

    The state holds each block's inputs at the last `window` steps, then a flag per step that is 1
    once the episode has filled it.
    """

    def __init__(self, spec: NetworkSpec, input_size: int) -> None:
        super().__init__()
        size, self.window = spec.core_size, spec.attention_window
        self.embedding = layers.Dense(size)
        self.blocks = [
            GatedBlock(size, spec.attention_heads, self.window)
            for _ in range(spec.attention_layers)
        ]
        self.widths = [self.window * size] * spec.attention_layers + [self.window]
        self.output_size, self.state_size = size, sum(self.widths)

    def call(self, x: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        *memories, filled = tf.split(state, list(self.widths), axis=-1)
        filled = tf.concat([filled, tf.ones_like(x[..., 0])], axis=1)
        unfilled = (1 - filled) * illegal_logit(filled.dtype)

        x = self.embedding(x)
        kept = []
        for block, memory in zip(self.blocks, memories, strict=True):
            memory = tf.reshape(memory, [-1, self.window, self.output_size])
            x, seen = block(x, memory, unfilled)
            kept.append(tf.reshape(seen[:, -self.window :], [-1, self.widths[0]]))
        after = tf.concat([*kept, filled[:, -self.window :]], axis=-1)
        return x, tf.ensure_shape(after, state.shape)


class NoCore(Core):
    """No memory. It carries one unused number, so that nothing else needs a stateless path."""

    def __init__(self, spec: NetworkSpec, input_size: int) -> None:
        super().__init__()
        self.output_size, self.state_size = input_size, 1

    def call(self, x: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return x, state


CORES = {
    "lstm": LSTMCore,
    "gru": GRUCore,
    "attention": AttentionCore,
    "none": NoCore,
    "ffm": FFMCore,
    "hybrid": HybridCore,
}


def _over_time(cell_type: type, size: int, **options: Any) -> layers.RNN:
    cell = cell_type(
        size, kernel_initializer=orthogonal(), recurrent_initializer=orthogonal(), **options
    )
    return layers.RNN(cell, return_sequences=True, return_state=True)


def _run(rnn: layers.RNN, x: tf.Tensor, states: list[tf.Tensor]) -> list[tf.Tensor]:
    if x.shape[1] == 1 and rnn.built:  # one step needs no loop, and exports as plain arithmetic
        y, states = rnn.cell(x[:, 0], states)
        return [y[:, None], *states]
    return rnn(x, initial_state=states)
