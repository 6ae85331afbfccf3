"""Build an ONNX graph node by node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Shape = Sequence[int | str]  # a name stands for a side that may vary


class Graph:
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

    def floats(self, name: str, dtype: str, shape: Shape) -> str:
        return self.cast(self.input(name, dtype, shape), "float64")

    def input(self, name: str, dtype: str, shape: Shape) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, _onnx_type(dtype), ["B", *shape]))
        return name

    def output(self, name: str, value: str, dtype: str, shape: Shape) -> None:
        self.node("Identity", value, output=name)
        self.outputs.append(helper.make_tensor_value_info(name, _onnx_type(dtype), ["B", *shape]))

    def _constant(self, value: Any) -> str:
        name = f"constant.{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _onnx_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
