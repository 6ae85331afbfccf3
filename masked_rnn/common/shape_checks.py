"""What an encoder, a core or a network of the user's own must keep to."""

from collections.abc import Sequence
from typing import Any

from masked_rnn.errors import UserError


def output_size_of(encoder: Any) -> int:
    if not hasattr(encoder, "output_size"):
        raise UserError(
            f"{type(encoder).__name__} has no output_size. Set self.output_size in its __init__ "
            "to the number of features that it gives for one step."
        )
    return int(encoder.output_size)


def check_output(encoder: Any, shape: Sequence[int | None]) -> None:
    if len(shape) != 2 or shape[1] not in (None, encoder.output_size):
        raise UserError(
            f"{type(encoder).__name__} gives {['N', *shape[1:]]} for N steps, but its output_size "
            f"is {encoder.output_size}. It must give [N, output_size].".replace("'", "")
        )


def check_state(core: Any, shape: Sequence[int]) -> None:
    if tuple(shape[1:]) != (core.state_size,):
        raise UserError(
            f"{type(core).__name__} gives a state of shape {list(shape)}. It must be "
            f"[B, state_size], and its state_size is {core.state_size}."
        )


def check_value(shape: Sequence[int | None] | None) -> None:
    """With one more axis, the loss would pair each value with the targets of all steps."""
    if shape is not None and len(shape) != 2:
        raise UserError(f"The network's value has the shape {list(shape)}. It must be [B, T].")
