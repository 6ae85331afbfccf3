"""One block of GTrXL. In the shapes: Batch, Time, Keys, Heads, model size D, head size E."""

import tensorflow as tf
from tf_keras import initializers, layers

from .logits import illegal_logit


class RelativeAttention(layers.Layer):
    """Transformer-XL's attention, with a learned vector for each distance."""

    def __init__(self, size: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads, self.head_size = heads, size // heads
        per_head = [heads, self.head_size]
        self.query = layers.Dense(size, use_bias=False)
        self.key = self._normal("key", [*per_head, size], size**-0.5)
        self.value = self._normal("value", [*per_head, size], size**-0.5)
        # From the oldest step in the window to the present one.
        self.positions = self._normal("positions", [*per_head, window + 1], 1.0)
        bias = [heads, 1, self.head_size]
        self.content_bias = self.add_weight("content_bias", bias, initializer="zeros")
        self.position_bias = self.add_weight("position_bias", bias, initializer="zeros")
        # Heads start out leaning to recent steps, each less than the last. With an even look at
        # the whole window, a fact is so diluted that some seeds never find it.
        slopes = 0.5 / 4.0 ** tf.range(float(heads))
        self.positions[:, 0].assign(slopes[:, None] * tf.range(-window, 1.0))
        self.position_bias[:, 0, 0].assign([self.head_size**0.5] * heads)

    def call(self, x: tf.Tensor, seen: tf.Tensor, unfilled: tf.Tensor) -> tf.Tensor:
        """(x[B,T,D], seen[B,K,D], unfilled[B,K]) -> [B,T,D], where K is window + T.

        `unfilled` is 0, or very negative where the memory is older than the episode. The key and
        value matrices are applied to the query and to the weighted sum, which is the same product
        in another order. A new step thus never projects the whole window.
        """
        batch, steps = tf.shape(x)[0], tf.shape(x)[1]
        query = tf.reshape(self.query(x), [batch, steps, self.heads, self.head_size])
        scale = self.head_size**-0.5
        by_content = tf.einsum("bthe,hed->bhtd", query + self.content_bias[:, 0], self.key)
        by_position = tf.einsum("bthe,hew->bhtw", query + self.position_bias[:, 0], self.positions)
        scores = tf.einsum("bhtd,bkd->bhtk", by_content * scale, seen)
        scores += _slide(by_position * scale) + unfilled[:, None, None]
        mixed = tf.einsum("bhtk,bkd->bhtd", tf.nn.softmax(scores), seen)
        values = tf.einsum("bhtd,hed->bthe", mixed, self.value)
        return tf.reshape(values, [batch, steps, self.heads * self.head_size])

    def _normal(self, name: str, shape: list[int], deviation: float) -> tf.Variable:
        return self.add_weight(name, shape, initializer=initializers.RandomNormal(0.0, deviation))


def _slide(scores: tf.Tensor) -> tf.Tensor:
    """[B,H,T,window+1] -> [B,H,T,K]: row t moves t places right, and the rest is shut out.

    So a step sees neither the future nor what has left its window.
    """
    batch, heads, steps, width = tf.unstack(tf.shape(scores))
    keys = width - 1 + steps
    shut_out = tf.fill([batch, heads, steps, steps], illegal_logit(scores.dtype))
    flat = tf.reshape(tf.concat([scores, shut_out], axis=-1), [batch, heads, -1])
    return tf.reshape(flat[..., : steps * keys], [batch, heads, steps, keys])


class GRUGate(layers.Layer):
    """Joins a sublayer's output y to the stream x, in place of a residual sum."""

    def __init__(self, size: int) -> None:
        super().__init__()
        # The update gate starts nearly shut, so that a new block passes x through.
        bias = initializers.Constant([0.0] * size + [-2.0] * size)
        self.gates = layers.Dense(2 * size, bias_initializer=bias)
        self.candidate = layers.Dense(size, use_bias=False)

    def call(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        reset, update = tf.split(tf.sigmoid(self.gates(tf.concat([x, y], axis=-1))), 2, axis=-1)
        candidate = tf.tanh(self.candidate(tf.concat([reset * x, y], axis=-1)))
        return x + update * (candidate - x)


class GatedBlock(layers.Layer):
    """Attention, then a feed-forward network, each with a layer norm before and a gate after."""

    def __init__(self, size: int, heads: int, window: int) -> None:
        super().__init__()
        # No scale or shift: the memory holds this norm's output, and must not go stale with it.
        self.attention_norm = layers.LayerNormalization(epsilon=1e-5, center=False, scale=False)
        self.attention = RelativeAttention(size, heads, window)
        self.projection = layers.Dense(size)
        self.attention_gate = GRUGate(size)
        self.feed_norm = layers.LayerNormalization(epsilon=1e-5)
        self.feed_in = layers.Dense(size)
        self.feed_out = layers.Dense(size)
        self.feed_gate = GRUGate(size)

    def call(self, x: tf.Tensor, memory: tf.Tensor, unfilled: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Gives the new stream [B,T,D], and the memory followed by this call's inputs [B,K,D]."""
        normed = self.attention_norm(x)
        seen = tf.concat([memory, normed], axis=1)
        attended = self.projection(self.attention(normed, seen, unfilled))
        x = self.attention_gate(x, tf.nn.relu(attended))
        fed = self.feed_out(tf.nn.relu(self.feed_in(self.feed_norm(x))))
        return self.feed_gate(x, tf.nn.relu(fed)), seen
