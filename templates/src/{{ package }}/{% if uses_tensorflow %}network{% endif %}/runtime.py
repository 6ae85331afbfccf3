"""What the rest of the package needs from the framework, in terms of numpy."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .model import Network
from .weights import named_layers

Forward = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]


def numpy_forward(network: Network) -> Forward:
    """`Network.call`, from and to float32 arrays."""
    one_step, any_steps = (_traced(network, steps) for steps in (1, None))

    def forward(observation: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, ...]:
        function = one_step if observation.shape[1] == 1 else any_steps
        return tuple(output.numpy() for output in function(observation, state))

    return forward


def layer_shapes(network: Network) -> list[tuple[str, tuple[int, ...], tuple[int, ...]]]:
    """Each layer's name, input shape and output shape, for one step."""
    rows = []

    def recording(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def record(x: tf.Tensor, *others: Any) -> Any:
            output = call(x, *others)
            first = output[0] if isinstance(output, tuple) else output
            rows.append((name, tuple(x.shape), tuple(first.shape)))
            return output

        return record

    shown = {
        path[:-1]: layer
        for path, layer in named_layers(network)
        if path == "core." or not (path.startswith("core.") or layer.submodules)
    }
    for name, layer in shown.items():
        layer.call = recording(name, layer.call)
    network(tf.zeros([1, 1, network.spec.observation_size]), tf.zeros([1, network.state_size]))
    for layer in shown.values():
        del layer.call
    return rows


def write_onnx(network: Network, path: Path) -> None:
    """One step, `(observation[B,1,F], state[B,S]) -> (logits, value, state)`, for any B."""
    import tf2onnx

    step = _traced(network, steps=1)
    tf2onnx.convert.from_function(step, step.input_signature, opset=18, output_path=str(path))


def count_gpus() -> int:
    return len(tf.config.list_physical_devices("GPU"))


def use_threads(count: int) -> None:
    with suppress(RuntimeError):  # they are fixed once TensorFlow has run anything
        tf.config.threading.set_intra_op_parallelism_threads(count)
        tf.config.threading.set_inter_op_parallelism_threads(count)


def _traced(network: Network, steps: int | None) -> Any:
    signature = [
        tf.TensorSpec([None, steps, network.spec.observation_size], name="observation"),
        tf.TensorSpec([None, network.state_size], name="state"),
    ]
    return tf.function(lambda x, state: network(x, state), signature, autograph=False)
