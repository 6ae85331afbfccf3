"""A policy's probabilities, as `Agent` gives them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from masked_rnn.common.legality import cut
from masked_rnn.errors import UserError

from .actions import Actions

_MOST_COMBINATIONS, _PER_PASS = 2**16, 256


def chances_by_part(actions: Actions, logits: np.ndarray) -> Sequence[Any]:
    """For each row of logits. A later part's hold after the choices that the logits came from."""
    if not actions.choices:
        return [None] * len(logits)
    chances: Any = actions.probabilities(logits)
    if not actions.is_composite:
        return chances
    paths = [part.path for part in actions.mask_shapes]
    widths = [sum(part.choices) for part in actions.mask_shapes]
    return [actions.nest(dict(zip(paths, cut(row, widths), strict=True))) for row in chances]


def chances_like_the_mask(
    actions: Actions, logits_after: Callable[[np.ndarray | None], np.ndarray]
) -> Any:
    """Each part's, given what its mask's leading axes stand for, and summed over all else.

    `logits_after` gives one step's logits for each of some actions, or for the likeliest. Boxes
    stay at their values in that one.
    """
    stages, likeliest = actions.stages, logits_after(None)
    discrete = [index for index, stage in enumerate(stages) if stage.choices]
    if len(discrete) == 1:
        return actions.like_the_mask(actions.probabilities(likeliest)[0])

    earlier = actions.choices[: -len(stages[discrete[-1]].choices)]
    if (count := math.prod(earlier)) > _MOST_COMBINATIONS:
        raise UserError(
            f"These probabilities are a sum over {count:,} combinations, and the limit is "
            f"{_MOST_COMBINATIONS:,}. Agent.step(...).probabilities gives those along one action."
        )
    taken = actions.choose(likeliest).repeat(count, axis=0)
    taken[:, : len(earlier)] = choices = np.indices(earlier).reshape(-1, count).T
    passes = np.split(taken, range(_PER_PASS, count, _PER_PASS))
    chances = actions.probabilities(np.concatenate(list(map(logits_after, passes))))
    columns = choices + actions.offsets[: len(earlier)]
    weights = np.take_along_axis(chances, columns, axis=1).prod(axis=1, keepdims=True)

    chosen = cut(choices, [len(stage.choices) for stage in stages])
    shares = cut(chances * weights, [sum(stage.choices) for stage in stages])
    sums = []
    for stage, share in zip(stages, shares, strict=True):
        if stage.mask_shape:
            sums.append(np.zeros((1, *stage.mask_shape)))
            np.add.at(
                sums[-1], (np.zeros(count, int), *(chosen[i][:, 0] for i in stage.given)), share
            )
    flat = np.concatenate([x.ravel() for x in sums])
    for part, piece in actions.by_part(flat).items():
        rows = piece.reshape(math.prod(piece.shape[: len(part.given)]), -1)
        totals = rows.sum(axis=1, keepdims=True) / (1 if part.joint else part.axes)
        rows /= np.where(totals > 0, totals, 1.0)
    return actions.like_the_mask(flat)
