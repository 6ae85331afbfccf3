"""Packing, normalising and choosing an action as ONNX nodes, around an exported network."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from masked_rnn.common.scaling import TAIL_WIDTH
from masked_rnn.spaces.action_parts import Part
from masked_rnn.spaces.layout import PREV_ACTION, PREV_AMOUNTS, PREV_REWARD, Layout
from masked_rnn.spaces.leaves import Leaf
from masked_rnn.spaces.table import Table
from masked_rnn.spec import EDGES, LINKS, MASK, PRESENT, SEAT, NetworkSpec
from masked_rnn.steps.normalizing import Normalizer

from .nodes import Graph, Shape


def wrap_network(
    network: onnx.ModelProto,
    spec: NetworkSpec,
    layout: Layout,
    normalizer: Normalizer,
    seat: int,
    forbids: bool,
) -> onnx.ModelProto:
    """`network` is as `write_onnx` gives it, and `layout` is for acting.

    A mask that `forbids` has 1 for an illegal action.
    """
    model = onnx.compose.add_prefix(network, "network.")
    inner = model.graph
    constant = {tensor.name for tensor in inner.initializer}
    *inputs, state = (value for value in inner.input if value.name not in constant)
    logits, next_state, *chosen = (value.name for value in inner.output)
    state_size = state.type.tensor_type.shape.dim[1].dim_value

    graph, actions = Graph(), layout.actions
    arrays = _arrays(graph, layout, normalizer)
    if forbids and actions.choices:
        arrays[MASK] = graph.node("Sub", [1.0], arrays[MASK])
    if layout.knows_seat:  # the file is for one player
        batch = graph.node("Shape", next(iter(arrays.values())), end=1)
        arrays[SEAT] = graph.flat(graph.node("Expand", [float(seat)], batch))
    for array, value in zip(spec.acting_arrays, inputs, strict=True):
        graph.node("Unsqueeze", graph.cast(arrays[array.name], "float32"), [1], output=value.name)
    graph.node("Identity", graph.input("state", "float32", (state_size,)), output=state.name)
    graph.nodes += inner.node

    logits = graph.node("Squeeze", logits, [1])
    action = graph.node("Squeeze", chosen[0], [1]) if chosen else _greedy(graph, layout, logits)
    for part in actions.parts:
        own = graph.columns(action, actions.columns[part])
        graph.output(_name("action", part), _to_env(graph, part, own), part.dtype, part.shape)
    is_picking = any(any(part.picks) for part in actions.parts)
    graph.output("logits", logits, "float32", ("logits" if is_picking else spec.logits_size,))
    graph.output("next_state", next_state, "float32", (state_size,))

    constants = [*graph.constants, *inner.initializer]
    inner.CopyFrom(helper.make_graph(graph.nodes, "policy", graph.inputs, graph.outputs, constants))
    _strip_notes(model)
    onnx.checker.check_model(model)
    return model


def _strip_notes(message: Any) -> None:
    """The exporter notes where each node came from, with the paths of the source files."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for inner in value if isinstance(value, Sequence) else [value]:
                _strip_notes(inner)


def describe_interface(model: onnx.ModelProto) -> str:
    lines = []
    for role, values in (("input", model.graph.input), ("output", model.graph.output)):
        for value in values:
            tensor = value.type.tensor_type
            shape = ", ".join(side.dim_param or str(side.dim_value) for side in tensor.shape.dim)
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            lines.append(f"{role:<7}{value.name}: {dtype}[{shape}]")
    return "\n".join(lines)


def _arrays(graph: Graph, layout: Layout, normalizer: Normalizer) -> dict[str, str]:
    """As `Packer.pack` without its checks, and `Normalizer.observation`."""
    sides = {leaf: own for item in layout.named_sets.items() for leaf, own in _sides(*item).items()}
    arrays = {}
    for name, leaf in layout.named_leaves.items():
        free = sides.get(leaf, ())
        arrays[name] = graph.floats(name, leaf.dtype, (*free, *leaf.shape[len(free) :]))
        if any(leaf.starts):
            starts = np.reshape(leaf.starts, leaf.unit).astype(float)
            arrays[name] = graph.node("Sub", arrays[name], starts)
    given = {leaf: arrays[name] for name, leaf in layout.named_leaves.items()}
    for name, table in layout.named_sets.items():
        arrays |= _set(graph, name, table, given)
    if layout.prev_reward:
        arrays[PREV_REWARD] = graph.flat(graph.floats(PREV_REWARD, "float32", ()))
    if layout.prev_action:
        arrays |= _previous(graph, layout, arrays)
    for name, scaling in normalizer.scalings.items():
        raw, arrays[name] = arrays[name], _standardise(graph, arrays[name], *scaling)
        if name in layout.prev_rows:
            arrays[name] = graph.node("Mul", arrays[name], graph.flat(graph.any(raw)))
    if layout.actions.choices:
        masks = (graph.floats(name, "float32", shape) for name, shape in _masks(layout))
        first = layout.actions.parts[0]
        pieces = list(map(graph.flat, masks)) * (first.axes if first.distinct else 1)
        arrays[MASK] = graph.node("Concat", *pieces, axis=1)
    return arrays


def _sides(name: str, table: Table) -> dict[Leaf, tuple[str, ...]]:
    """The names of the leading ones, which may vary."""
    rows = (f"rows of {name}",)
    of_edges = (f"edges of {name}",) if table.links else rows * 2
    return dict.fromkeys(table.leaves, of_edges) | dict.fromkeys(table.row_leaves, rows)


def _set(graph: Graph, name: str, table: Table, given: Mapping[Leaf, str]) -> dict[str, str]:
    """As `SetPacker`. A link of -1 pads."""

    def features(leaf: Leaf, leading_axes: int = 2) -> str:
        values = graph.node("Reshape", given[leaf], [*[0] * leading_axes, -1])
        if not leaf.sizes:
            return values
        places = np.repeat(np.arange(len(leaf.sizes)), leaf.sizes)
        choices = np.concatenate([np.arange(size, dtype=float) for size in leaf.sizes])
        repeated = graph.node("Gather", values, places, axis=-1)
        return graph.cast(graph.node("Equal", repeated, choices), "float64")

    rows = graph.node("Concat", *map(features, table.columns), axis=2)
    present = graph.any(features(table.flags) if table.flags else rows)
    arrays = {name: rows, name + PRESENT: present}
    if table.links:
        arrays[name + LINKS] = links = graph.node("Add", given[table.links], 1.0)
        arrays[name + EDGES + PRESENT] = linked = graph.any(links)
        arrays[name + EDGES] = (
            features(table.edges) if table.edges else graph.node("Unsqueeze", linked, [2])
        )
    elif table.edges:
        arrays[name + EDGES] = edges = features(table.edges, 3)
        between = graph.node("Mul", *(graph.node("Unsqueeze", present, [axis]) for axis in (1, 2)))
        arrays[name + EDGES + PRESENT] = graph.node("Mul", between, graph.any(edges))
    return arrays


def _masks(layout: Layout) -> Iterator[tuple[str, Shape]]:
    actions = layout.actions
    varying = {p.path: f"choices of {_name('action', p)}" for p in actions.parts if any(p.picks)}
    if not actions.is_composite:
        size = actions.choices[0] if actions.parts[0].distinct else actions.mask_size
        yield MASK, ["flags" if varying else size]
        return
    for part, shape in actions.mask_shapes.items():
        paths = [*part.given, *[part.path] * (len(shape) - len(part.given))]
        yield _name(MASK, part), list(map(varying.get, paths, shape))


def _previous(graph: Graph, layout: Layout, arrays: dict[str, str]) -> dict[str, str]:
    """As `Packer._previous`."""
    indices, amounts = [], []
    for part in layout.actions.columns:
        value = graph.flat(graph.floats(_name(PREV_ACTION, part), part.dtype, part.shape))
        if part.choices:
            index = graph.node("Sub", value, np.subtract(part.starts, 1.0))
            for axis, picked in enumerate(part.picks or [""] * part.axes):
                indices.append(graph.columns(index, slice(axis, axis + 1)))
                if picked:
                    rows = graph.cast(
                        graph.node("Shape", arrays[picked], start=1, end=2), "float64"
                    )
                    index_of, offset = indices[-1], [float(part.offset)]
                    after = graph.node("Sub", index_of, rows)
                    is_before = graph.cast(graph.node("LessOrEqual", index_of, offset), "float64")
                    is_after = graph.cast(graph.node("Greater", after, offset), "float64")
                    ordinary = (
                        graph.node("Mul", is_before, index_of),
                        graph.node("Mul", is_after, after),
                    )
                    indices[-1] = graph.node("Add", graph.node("Add", *ordinary), [1.0])
        else:
            centre, radius = map(np.array, part.centre_and_radius)
            value = graph.node("Div", graph.node("Sub", value, centre), np.where(radius, radius, 1))
            amounts.append(graph.node("Min", graph.node("Max", value, [-1.0]), [1.0]))
    found = {}
    for name, (axis, picked) in layout.prev_rows.items():
        row = graph.floats(name, "float32", layout.named_sets[picked].shape[1:])
        is_row = graph.cast(graph.node("Equal", indices[axis], [1.0]), "float64")
        found[name] = graph.node("Mul", row, is_row)
    if indices:
        found[PREV_ACTION] = graph.node("Concat", *indices, axis=1)
    if amounts:
        found[PREV_AMOUNTS if indices else PREV_ACTION] = graph.node("Concat", *amounts, axis=1)
    goes_on = graph.node("Sub", [1.0], graph.flat(graph.floats("first", "bool", ())))
    return {name: graph.node("Mul", value, goes_on) for name, value in found.items()}


def _standardise(graph: Graph, x: str, shift: Any, scale: Any, limit: Any, tail: Any) -> str:
    z = graph.node("Mul", graph.node("Sub", x, shift), scale)
    inside = graph.node("Min", graph.node("Max", z, -limit), limit)
    excess = graph.node("Div", graph.node("Abs", graph.node("Sub", z, inside)), TAIL_WIDTH)
    growth = graph.node("Mul", graph.node("Log", graph.node("Add", excess, 1.0)), tail)
    return graph.node("Add", inside, graph.node("Mul", graph.node("Sign", z), growth))


def _greedy(graph: Graph, layout: Layout, logits: str) -> str:
    """As `Actions.choose`."""
    actions = layout.actions
    if not actions.choices:
        return graph.columns(logits, slice(0, actions.continuous))
    axes = [
        graph.node("ArgMax", graph.columns(logits, slice(first, first + size)), axis=1)
        for first, size in zip(actions.offsets, actions.choices, strict=True)
    ]
    return graph.node("Concat", *axes, axis=1)


def _to_env(graph: Graph, part: Part, action: str) -> str:
    """As `Part.to_env`."""
    if part.choices:
        action = graph.node("Add", graph.cast(action, "int64"), part.starts)
    else:
        centre, radius = part.centre_and_radius
        action = graph.node("Add", graph.node("Mul", graph.cast(action, "float64"), radius), centre)
        low, high = part.limits
        action = graph.node("Min", graph.node("Max", action, low), high)
        if np.dtype(part.dtype).kind != "f":
            action = graph.node("Round", action)
    return graph.node("Reshape", graph.cast(action, part.dtype), [-1, *part.shape])


def _name(root: str, part: Part) -> str:
    return "/".join(map(str, (root, *part.path)))
