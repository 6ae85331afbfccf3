"""Which choices of each stage lead to a legal action, on numpy arrays and on tensors alike."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from masked_rnn.spec import Stage

# Which choices an idle stage has: one whose mask leaves nothing after an allowed earlier choice.
Idle = Literal["first", "any", "none"]


class Lookup(NamedTuple):
    """A value for each choice of a stage, after each choice of some earlier ones."""

    given: Sequence[int]  # those stages, in order
    values: Any  # [N, *the sizes of those, sum(choices)]

    def after(self, rows: Any, chosen: Sequence[Any]) -> Any:
        """[N,sum(choices)], from `rows` = arange(N) and each earlier stage's choices [N,K]."""
        if not self.given:
            return self.values
        return self.values[rows, *(chosen[stage][:, 0] for stage in self.given)]


def options_of(
    mask: Any, stages: Sequence[Stage], sizes: Sequence[Any] = (), idle: Idle = "first"
) -> dict[int, Lookup]:
    """Each discrete stage's choices that lead to a legal action, from bools [N,mask_size].

    So choosing from the first stage on never meets a dead end. `sizes` replaces the stages' choices.
    """
    sizes = sizes or [stage.choices for stage in stages]
    return pass_back(masks_of(mask, stages, sizes, idle), sizes, operator.and_, lambda x: x.any(-1))


def without_repeats(legal: Any, chosen: Sequence[Any]) -> Any:
    """Bools [N,choices], less each earlier stage's choice [N,1]."""
    places = ((legal[:1] | ~legal[:1]) * 1).cumsum(-1) - 1
    for earlier in chosen:
        legal = legal & (places != earlier)
    return legal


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
        elif stage.is_distinct:
            has_choice[index] = [(allowed * 1).sum(-1) >= len(stages)]
            owners += own
        else:
            has_choice[index] = [axis.any(-1) for axis in cut(allowed, own)]
            owners += own if stage.mask_shape else [0]
    return [axis for axes in has_choice.values() for axis in axes], owners


def masks_of(
    mask: Any, stages: Sequence[Stage], sizes: Sequence[Any], idle: Idle = "first"
) -> dict[int, Lookup]:
    masked = {index: stage.given for index, stage in enumerate(stages) if stage.mask_shape}
    lengths = [math.prod([sum(sizes[i]) for i in (*given, own)]) for own, given in masked.items()]
    found = {}
    for (index, given), flags in zip(masked.items(), cut(mask, lengths), strict=True):
        if idle != "none" and any(stages[i].has_mask for i in given):
            flags = _open_where_idle(flags, index, stages, sizes, only_first=idle == "first")
        found[index] = Lookup(given, flags)
    return found


def _open_where_idle(
    flags: Any, index: int, stages: Sequence[Stage], sizes: Sequence[Any], only_first: bool
) -> Any:
    """Waiting takes no item. If its own mask allows it, the empty mask of the items must not stop it.

    With only its first choice open, a stage adds nothing to an action's probability or entropy.
    """
    given = dict(enumerate(stages[index].given, 1))  # by their axes
    grid = flags.reshape(flags.shape[0], *(sum(sizes[i]) for i in (*given.values(), index)))
    ones, opened, end = (grid[:1] | ~grid[:1]) * 1, grid, 0
    place = ones.cumsum(-1) - 1
    for size in sizes[index]:
        choices = (place >= end) & (place < end + (1 if only_first else size))
        for axis, stage in given.items():
            if only_first and not stages[stage].mask_shape:  # it shares this mask
                choices = choices & (ones.cumsum(axis) == 1)
        for parent in (stage for stage in given.values() if stages[stage].has_mask):
            leads_on = grid[..., end : end + size].any(-1)[..., None]
            for axis, other in given.items():
                if other not in (parent, *stages[parent].given):
                    leads_on = leads_on.any(axis)[*[slice(None)] * axis, None]
            opened = opened | (choices & ~leads_on)
        end = end + size
    return opened.reshape(flags.shape)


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
