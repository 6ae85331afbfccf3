"""Packing, normalising and choosing an action as ONNX nodes, around an exported network."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..network.scaling import TAIL_WIDTH
from ..network.spec import MASK
from ..settings import EnvSettings
from .actions import Actions
from .layout import PREV_ACTION, PREV_REWARD, Layout
from .normalizing import Normalizer
from .statistics import Statistics


def wrap_network(
    network: onnx.ModelProto, layout: Layout, settings: EnvSettings, statistics: Statistics
) -> onnx.ModelProto:
    """`network` is `(vector[B,1,F], state[B,S]) -> (logits[B,1,A], state)`."""
    model = onnx.compose.add_prefix(network, "network.")
    inner = model.graph
    constant = {tensor.name for tensor in inner.initializer}
    observation, state = (value.name for value in inner.input if value.name not in constant)
    logits, next_state = (value.name for value in inner.output)
    state_size = inner.input[1].type.tensor_type.shape.dim[1].dim_value

    graph, layout = _Graph(), layout.for_acting()
    vector = _vector(graph, layout, Normalizer(layout, settings, statistics))
    graph.node("Unsqueeze", graph.cast(vector, "float32"), [1], output=observation)
    graph.node("Identity", graph.input("state", "float32", (state_size,)), output=state)
    graph.nodes += inner.node

    actions = layout.actions
    logits = graph.node("Squeeze", logits, [1])
    graph.output("action", _greedy(graph, actions, logits), actions.dtype, actions.shape)
    graph.output("logits", logits, "float32", (sum(actions.choices) + 2 * len(actions.low),))
    graph.output("next_state", next_state, "float32", (state_size,))

    constants = [*graph.constants, *inner.initializer]
    inner.CopyFrom(helper.make_graph(graph.nodes, "policy", graph.inputs, graph.outputs, constants))
    onnx.checker.check_model(model)
    return model


def describe_interface(model: onnx.ModelProto) -> str:
    lines = []
    for role, values in (("input", model.graph.input), ("output", model.graph.output)):
        for value in values:
            tensor = value.type.tensor_type
            shape = ", ".join(side.dim_param or str(side.dim_value) for side in tensor.shape.dim)
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            lines.append(f"{role:<7}{value.name}: {dtype}[{shape}]")
    return "\n".join(lines)


def _vector(graph: "_Graph", layout: Layout, normalizer: Normalizer) -> str:
    """As `Packer.pack` without its checks, `Normalizer.observation` and `as_vector`."""

    def given(name: str, dtype: str, shape: tuple[int, ...]) -> str:
        value = graph.cast(graph.input(name, dtype, shape), "float64")
        scaling = normalizer.scalings.get(name)
        return value if scaling is None else _standardise(graph, value, *scaling)

    def flat(value: str) -> str:
        return graph.node("Flatten", value, axis=1)

    parts = []
    for name, leaf in layout.named_leaves.items():
        value = given(name, leaf.dtype, leaf.shape)
        if leaf.channels_first:
            value = graph.node("Transpose", value, perm=[0, 2, 3, 1])
        if any(leaf.starts):
            value = graph.node("Sub", value, np.reshape(leaf.starts, leaf.shape).astype(float))
        parts.append(flat(value))
    actions = layout.actions
    if layout.prev_reward:
        parts.append(flat(given(PREV_REWARD, "float32", ())))
    if layout.prev_action:
        action = flat(given(PREV_ACTION, actions.dtype, actions.shape))
        if actions.choices:
            action = graph.node("Sub", action, np.subtract(actions.starts, 1.0))
        else:
            centre, radius = map(np.array, actions.centre_and_radius)
            action = graph.node(
                "Div", graph.node("Sub", action, centre), np.where(radius, radius, 1)
            )
            action = graph.node("Min", graph.node("Max", action, [-1.0]), [1.0])
        is_first = flat(given("first", "bool", ()))
        parts.append(graph.node("Mul", action, graph.node("Sub", [1.0], is_first)))
    if actions.choices:
        parts.append(flat(given(MASK, "float32", (sum(actions.choices),))))
    return graph.node("Concat", *parts, axis=1)


def _standardise(graph: "_Graph", x: str, shift: Any, scale: Any, limit: Any, tail: Any) -> str:
    z = graph.node("Mul", graph.node("Sub", x, shift), scale)
    inside = graph.node("Min", graph.node("Max", z, -limit), limit)
    excess = graph.node("Div", graph.node("Abs", graph.node("Sub", z, inside)), TAIL_WIDTH)
    growth = graph.node("Mul", graph.node("Log", graph.node("Add", excess, 1.0)), tail)
    return graph.node("Add", inside, graph.node("Mul", graph.node("Sign", z), growth))


def _greedy(graph: "_Graph", actions: Actions, logits: str) -> str:
    """As `Actions.choose` and `Actions.to_env`."""
    if actions.choices:
        axes = [
            graph.node("ArgMax", graph.node("Slice", logits, [first], [first + size], [1]), axis=1)
            for first, size in zip(actions.offsets, actions.choices, strict=True)
        ]
        action = graph.node("Add", graph.node("Concat", *axes, axis=1), actions.starts)
    else:
        centre, radius = actions.centre_and_radius
        mean = graph.cast(graph.node("Slice", logits, [0], [len(centre)], [1]), "float64")
        action = graph.node("Add", graph.node("Mul", mean, radius), centre)
        low, high = actions.limits
        action = graph.node("Min", graph.node("Max", action, low), high)
        if np.dtype(actions.dtype).kind != "f":
            action = graph.node("Round", action)
    return graph.node("Reshape", graph.cast(action, actions.dtype), [-1, *actions.shape])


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

    def input(self, name: str, dtype: str, shape: tuple[int, ...]) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, _onnx_type(dtype), ["B", *shape]))
        return name

    def output(self, name: str, value: str, dtype: str, shape: tuple[int, ...]) -> None:
        self.node("Identity", value, output=name)
        self.outputs.append(helper.make_tensor_value_info(name, _onnx_type(dtype), ["B", *shape]))

    def _constant(self, value: Any) -> str:
        name = f"constant.{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _onnx_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
