"""What the rest of the runtime needs from the framework, in terms of numpy."""

import functools
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from masked_rnn.common.scaling import as_vector
from masked_rnn.spec import MASK, ArraySpec

from .base import BaseNetwork
from .inputs import split
from .weights import get_weights as get_weights
from .weights import named_layers
from .weights import set_weights as set_weights

ONNX_CONVERTER = "tf2onnx"

Shapes = dict[str, tuple[tuple[int, ...], tuple[int, ...]]]


def numpy_forward(network: BaseNetwork) -> Callable[[Any, np.ndarray], tuple[Any, ...]]:
    """`Network.call`, from and to arrays."""
    traced = functools.cache(functools.partial(_traced, network))

    def forward(observation: Any, state: np.ndarray) -> tuple[Any, ...]:
        arrays = network.spec.arrays
        if isinstance(observation, Mapping):
            arrays = tuple(array for array in arrays if array.name in observation)
            observation = as_vector(observation, arrays)
        outputs = traced(arrays, 1 if observation.shape[1] == 1 else None)(observation, state)
        return tuple(None if output is None else output.numpy() for output in outputs)

    return forward


def layer_shapes(network: BaseNetwork, observation: Mapping[str, np.ndarray], batch: int) -> Shapes:
    """The shapes of each layer's first input and output."""
    shapes: Shapes = {}

    def recording(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(call)
        def record(before: Any, *others: Any, **options: Any) -> Any:
            output = call(before, *others, **options)
            after = output[0] if isinstance(output, tuple | list) else output
            # A Sequential also calls its layers with placeholders.
            if tf.executing_eagerly() and tf.is_tensor(before) and tf.is_tensor(after):
                shapes.setdefault(name, (tuple(before.shape), tuple(after.shape)))
            return output

        return record

    shown = {
        path[:-1]: layer
        for path, layer in named_layers(network)
        if path == "core." or not (path.startswith("core.") or len(list(named_layers(layer))) > 1)
    }
    for name, layer in shown.items():
        layer.call = recording(name, layer.call)
    network(as_vector(observation, network.spec.arrays), tf.zeros([batch, network.state_size]))
    for layer in shown.values():
        with suppress(AttributeError):  # one layer under two names
            del layer.call
    return shapes


def write_onnx(network: BaseNetwork, path: Path, allows_all: bool) -> None:
    """One step: each of `spec.acting_arrays` as [B,1,*shape], and the state -> logits and state."""
    import tf2onnx

    arrays = network.spec.acting_arrays

    def step(*inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        observation = {
            array.name: tf.cast(x, tf.int32) if array.kind == "categories" else x
            for array, x in zip(arrays, inputs[:-1], strict=True)
        }
        if allows_all and network.spec.choices:  # an empty mask is a full one
            axes = tf.split(observation[MASK], list(network.spec.choices), axis=-1)
            observation[MASK] = tf.concat([x + 1 - tf.reduce_max(x, -1, True) for x in axes], -1)
        return network(observation, inputs[-1])[::2]

    shapes = [*([None, 1, *array.shape] for array in arrays), [None, network.state_size]]
    signature = [tf.TensorSpec(shape, name=f"input_{i}") for i, shape in enumerate(shapes)]
    acting = tf.function(step, autograph=False)
    tf2onnx.convert.from_function(acting, signature, opset=18, output_path=str(path))


def count_gpus() -> int:
    return len(tf.config.list_physical_devices("GPU"))


def keeping_randomness() -> Any:
    """Each traced policy draws from a generator of its own, so there is nothing to restore."""
    return nullcontext()


def keeping_modes() -> Any:
    """TensorFlow's threads cannot be set twice."""
    return nullcontext()


def leave_gpus_alone() -> None:
    """TensorFlow would take all of their memory at its first operation."""
    with suppress(RuntimeError):  # it has run one
        tf.config.set_visible_devices([], "GPU")


def use_threads(count: int) -> None:
    with suppress(RuntimeError):  # they are fixed once TensorFlow has run anything
        tf.config.threading.set_intra_op_parallelism_threads(count)
        tf.config.threading.set_inter_op_parallelism_threads(count)


def _traced(network: BaseNetwork, arrays: tuple[ArraySpec, ...], steps: int | None) -> Any:
    signature = [
        tf.TensorSpec([None, steps, sum(array.size for array in arrays)], name="observation"),
        tf.TensorSpec([None, network.state_size], name="state"),
    ]
    return tf.function(lambda x, s: network(split(x, arrays), s), signature, autograph=False)
