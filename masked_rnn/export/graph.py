"""Packing, normalising and choosing an action as ONNX nodes, around an exported network."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from masked_rnn.common.scaling import TAIL_WIDTH
from masked_rnn.spaces.action_parts import Part
from masked_rnn.spaces.layout import PREV_ACTION, PREV_AMOUNTS, PREV_REWARD, Layout
from masked_rnn.spec import MASK, PRESENT, SEAT, NetworkSpec
from masked_rnn.steps.normalizing import Normalizer

_Shape = Sequence[int | str]  # a name stands for a side that may vary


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

    graph, actions = _Graph(), layout.actions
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


def _arrays(graph: "_Graph", layout: Layout, normalizer: Normalizer) -> dict[str, str]:
    """As `Packer.pack` without its checks, and `Normalizer.observation`."""
    rows = {leaf: f"rows of {name}" for name, t in layout.named_sets.items() for leaf in t.leaves}
    arrays = {}
    for name, leaf in layout.named_leaves.items():
        shape: Any = (rows[leaf], *leaf.shape[1:]) if leaf in rows else leaf.shape
        arrays[name] = graph.floats(name, leaf.dtype, shape)
        if any(leaf.starts):
            starts = np.reshape(leaf.starts, leaf.shape).astype(float)
            arrays[name] = graph.node("Sub", arrays[name], starts)
    given = dict(arrays)
    for name, table in layout.named_sets.items():
        columns = {
            a: graph.node("Reshape", given[layout.names[a]], [0, 0, -1]) for a in table.leaves
        }
        arrays[name] = graph.node("Concat", *(columns[leaf] for leaf in table.columns), axis=2)
        arrays[name + PRESENT] = graph.any(columns[table.flags] if table.flags else arrays[name])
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
        arrays[MASK] = graph.node("Concat", *map(graph.flat, masks), axis=1)
    return arrays


def _masks(layout: Layout) -> Iterator[tuple[str, _Shape]]:
    actions = layout.actions
    varying = {p.path: f"choices of {_name('action', p)}" for p in actions.parts if any(p.picks)}
    if not actions.is_composite:
        yield MASK, ["flags" if varying else actions.mask_size]
        return
    for part, shape in actions.mask_shapes.items():
        paths = [*part.given, *[part.path] * (len(shape) - len(part.given))]
        yield _name(MASK, part), list(map(varying.get, paths, shape))


def _previous(graph: "_Graph", layout: Layout, arrays: dict[str, str]) -> dict[str, str]:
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
                    further = graph.node("Max", graph.node("Sub", indices[-1], rows), [0.0])
                    indices[-1] = graph.node("Add", further, [1.0])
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


def _standardise(graph: "_Graph", x: str, shift: Any, scale: Any, limit: Any, tail: Any) -> str:
    z = graph.node("Mul", graph.node("Sub", x, shift), scale)
    inside = graph.node("Min", graph.node("Max", z, -limit), limit)
    excess = graph.node("Div", graph.node("Abs", graph.node("Sub", z, inside)), TAIL_WIDTH)
    growth = graph.node("Mul", graph.node("Log", graph.node("Add", excess, 1.0)), tail)
    return graph.node("Add", inside, graph.node("Mul", graph.node("Sign", z), growth))


def _greedy(graph: "_Graph", layout: Layout, logits: str) -> str:
    """As `Actions.choose`."""
    actions = layout.actions
    if not actions.choices:
        return graph.columns(logits, slice(0, actions.continuous))
    axes = [
        graph.node("ArgMax", graph.columns(logits, slice(first, first + size)), axis=1)
        for first, size in zip(actions.offsets, actions.choices, strict=True)
    ]
    return graph.node("Concat", *axes, axis=1)


def _to_env(graph: "_Graph", part: Part, action: str) -> str:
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


class _Graph:
    """Collects nodes. A value is known by its name, and anything else becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []

    def node(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"{operator}.{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def cast(self, value: str, dtype: str) -> str:
        return self.node("Cast", value, to=_onnx_type(dtype))

    def flat(self, value: str) -> str:
        return self.node("Flatten", value, axis=1)

    def columns(self, value: str, span: slice) -> str:
        return self.node("Slice", value, [span.start], [span.stop], [1])

    def any(self, value: str) -> str:
        """1 where the last axis holds anything but zeros, and else 0."""
        flags = self.cast(self.cast(value, "bool"), "float32")
        return self.cast(self.node("ReduceMax", flags, [-1], keepdims=0), "float64")

    def floats(self, name: str, dtype: str, shape: _Shape) -> str:
        return self.cast(self.input(name, dtype, shape), "float64")

    def input(self, name: str, dtype: str, shape: _Shape) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, _onnx_type(dtype), ["B", *shape]))
        return name

    def output(self, name: str, value: str, dtype: str, shape: _Shape) -> None:
        self.node("Identity", value, output=name)
        self.outputs.append(helper.make_tensor_value_info(name, _onnx_type(dtype), ["B", *shape]))

    def _constant(self, value: Any) -> str:
        name = f"constant.{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _onnx_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
