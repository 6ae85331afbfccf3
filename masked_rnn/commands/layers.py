"""The network's layers for `check`, with the shapes that they really get."""

import numpy as np

from masked_rnn.errors import UserError, describe, some_of
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spec import SEAT
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.steps.packing import Observation
from masked_rnn.steps.statistics import Statistics

# Two passes of other sizes tell which axis of a layer is the batch, which time, and which both.
_PASSES = (2, 3), (5, 7)
_AXES = {"B": (2, 5), "T": (3, 7), "B*T": (6, 35)}


def describe_network(
    settings: Settings, layout: Layout, statistics: Statistics, example: Observation
) -> str:
    """Of one role."""
    project, framework = settings.project, settings.project.framework
    spec = layout.network_spec(settings)
    step = Normalizer(layout, settings.env, statistics).observation(example)
    if layout.knows_seat:
        step[SEAT] = np.zeros((1, 1), np.int32)
    try:
        network = project.network(spec)
        first, second = (
            framework.layer_shapes(
                network, {n: x[np.zeros(size, int)] for n, x in step.items()}, size[0]
            )
            for size in _PASSES
        )
        if losses := project.custom.LOSSES:
            project.require_new_stack("LOSSES in custom.py")
            from masked_rnn.rllib.new.losses import try_losses

            try_losses(network, losses, {n: x[np.zeros((1, 7), int)] for n, x in step.items()})
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"The network fails on the env's observations. {describe(error)}"
        ) from error

    weights = sum(array.size for array in framework.get_weights(network).values())
    lines = [f"\nnetwork       {spec.core}, {weights:,} weights, state [B, {network.state_size}]"]
    if layout.players:
        lines[0] += f", for {some_of(layout.players)}"
    readers = {f"branch {index}": branch for index, branch in enumerate(spec.branches)}
    for reader, branch in {**readers, "the critic": spec.critic}.items():
        own = {array: own.build for own in branch.own for array in own.arrays.values()}
        for array in branch.arrays:
            way = "as a set" if array.kind == "set" else f"as {array.kind}"
            if array in own:
                way = f"with {getattr(own[array], '__name__', 'its own encoder')}"
            named = layout.named_sets if array.kind == "set" else layout.named_leaves
            name = "the seat" if array.name == SEAT else named[array.name].name
            lines.append(f"  {reader} reads {name} {list(array.shape)} {way}")

    rows = {name: " -> ".join(map(_shape, first[name], second[name])) for name in first}
    if spec.choices:
        rows["mask"] = " -> ".join([f"[B, T, {sum(spec.choices)}]"] * 2)
    width = max(map(len, rows))
    return "\n".join([*lines, *(f"  {name:<{width}}  {row}" for name, row in rows.items())])


def _shape(first: tuple[int, ...], second: tuple[int, ...]) -> str:
    return f"[{', '.join(map(_side, first, second))}]"


def _side(first: int, second: int) -> str:
    for name, (one, other) in _AXES.items():
        if first * other == second * one:
            return name if first == one else f"{name}*{first / one:g}"
    return str(first) if first == second else "?"
