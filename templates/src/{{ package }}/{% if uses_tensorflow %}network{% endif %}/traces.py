"""The memory of the `ffm` core. waves.py has the arithmetic."""

import tensorflow as tf

from .waves import CHUNK, Waves


def traces_after(waves: Waves, u: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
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
