"""The one place where the action mask meets the logits."""

import tensorflow as tf

from masked_rnn.tensorflow import illegal_logit


def apply_mask(logits: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """(logits[B,T,A], mask[B,T,A]) -> logits[B,T,A] that give illegal actions no chance."""
    logits, legal = tf.convert_to_tensor(logits), tf.cast(mask, tf.float32) > 0
    if not logits.shape.is_compatible_with(legal.shape):
        # Broadcasting would pair each step with the masks of other steps.
        raise ValueError(f"logits {logits.shape} and mask {legal.shape} must match")
    # Replace, rather than add: a large enough logit survives any penalty.
    # The clip keeps a legal logit from ever sinking as low.
    illegal = illegal_logit(logits.dtype)  # finite: with -inf, padding would give NaN
    return tf.where(legal, tf.clip_by_value(logits, illegal / 2, -illegal / 2), illegal)
