"""Which choices of each stage lead to a legal action, on numpy arrays and on tensors alike."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from masked_rnn.spec import Stage


class Lookup(NamedTuple):
    """A value for each choice of a stage, after each choice of some earlier ones."""

    given: Sequence[int]  # those stages, in order
    values: Any  # [N, *the sizes of those, sum(choices)]

    def after(self, rows: Any, chosen: Sequence[Any]) -> Any:
        """[N,sum(choices)], from `rows` = arange(N) and each earlier stage's choices [N,K]."""
        if not self.given:
            return self.values
        return self.values[rows, *(chosen[stage][:, 0] for stage in self.given)]


def options_of(mask: Any, stages: Sequence[Stage], sizes: Sequence[Any] = ()) -> dict[int, Lookup]:
    """Each discrete stage's choices that lead to a legal action, from bools [N,mask_size].

    So choosing from the first stage on never meets a dead end. `sizes` replaces the stages' choices.
    """
    sizes = sizes or [stage.choices for stage in stages]
    return pass_back(masks_of(mask, stages, sizes), sizes, operator.and_, lambda x: x.any(-1))


def axes_with_a_choice(
    mask: Any, stages: Sequence[Stage], sizes: Sequence[Any] = ()
) -> tuple[list[Any], list[Any]]:
    """For each discrete axis: whether any choice is legal [N], and how many entries of the mask it owns.

    An axis whose mask depends on earlier ones has a choice whenever those have.
    """
    sizes = sizes or [stage.choices for stage in stages]
    has_choice: dict[int, list[Any]] = {}
    owners: list[Any] = []
    for index, (given, allowed) in sorted(options_of(mask, stages, sizes).items()):
        stage, own = stages[index], sizes[index]
        if given:
            has_choice[index] = has_choice[given[-1]] * len(own)
            entries = math.prod([sum(sizes[i]) for i in (*stage.given, index)])
            owners += [entries if stage.mask_shape else 0, *[0] * (len(own) - 1)]
        else:
            has_choice[index] = [axis.any(-1) for axis in cut(allowed, own)]
            owners += own if stage.mask_shape else [0]
    return [axis for axes in has_choice.values() for axis in axes], owners


def masks_of(mask: Any, stages: Sequence[Stage], sizes: Sequence[Any]) -> dict[int, Lookup]:
    masked = {index: stage.given for index, stage in enumerate(stages) if stage.mask_shape}
    lengths = [math.prod([sum(sizes[i]) for i in (*given, own)]) for own, given in masked.items()]
    return dict(zip(masked, map(Lookup, masked.values(), cut(mask, lengths)), strict=True))


def pass_back(
    lookups: Mapping[int, Lookup],
    sizes: Sequence[Any],
    join: Callable[..., Any],
    sum_up: Callable[..., Any],
) -> dict[int, Lookup]:
    """From the last stage back, each sums up its own axis and joins that to the stage before.

    This is bucket elimination (Dechter 1999).
    """
    widths, results = [sum(choices) for choices in sizes], {}
    buckets = [[lookups[index]] if index in lookups else [] for index in range(len(sizes))]
    for index, bucket in reversed(list(enumerate(buckets))):
        if not bucket:
            continue
        given = sorted({stage for lookup in bucket for stage in lookup.given})
        aligned = (
            x.reshape(x.shape[0], *(widths[i] if i in own else 1 for i in given), widths[index])
            for own, x in bucket
        )
        results[index] = Lookup(given, joined := functools.reduce(join, aligned))
        if given:
            summed = functools.reduce(join, map(sum_up, cut(joined, sizes[index])))
            buckets[given[-1]].append(Lookup(given[:-1], summed))
    return results


def cut(x: Any, sizes: Sequence[Any]) -> list[Any]:
    """Along the last axis."""
    pieces, end = [], 0
    for size in sizes:
        pieces.append(x[..., end : end + size])
        end = end + size
    return pieces
