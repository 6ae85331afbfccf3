"""What the rest of the package needs from the framework, in terms of numpy."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .inputs import split
from .model import Network

Shapes = dict[str, tuple[tuple[int, ...], tuple[int, ...]]]


def numpy_forward(network: Network) -> Callable[[Any, np.ndarray], tuple[Any, ...]]:
    """`Network.forward` on the CPU, from and to arrays."""
    network.eval()

    def forward(observation: Any, state: np.ndarray) -> tuple[Any, ...]:
        with torch.inference_mode():
            logits, value, after = network(as_tensors(observation), torch.from_numpy(state))
        return logits.numpy(), None if value is None else value.numpy(), after.numpy()

    return forward


def as_tensors(observation: Any, device: Any = None) -> Any:
    if isinstance(observation, np.ndarray):
        return torch.as_tensor(observation, device=device)
    return {name: torch.as_tensor(array, device=device) for name, array in observation.items()}


def layer_shapes(network: Network, observation: Mapping[str, np.ndarray], batch: int) -> Shapes:
    """The shapes of each layer's first input and output."""
    shapes: Shapes = {}

    def record(layer: torch.nn.Module, inputs: Any, output: Any) -> None:
        before, after = (x[0] if isinstance(x, tuple) and x else x for x in (inputs, output))
        if torch.is_tensor(before) and torch.is_tensor(after):
            shapes.setdefault(names[layer], (tuple(before.shape), tuple(after.shape)))

    names = {
        layer: name
        for name, layer in network.named_modules()
        if name == "core"
        or not name.startswith("core.")
        and (list(layer.parameters(recurse=False)) or not list(layer.children()))
    }
    hooks = [layer.register_forward_hook(record) for layer in names]
    numpy_forward(network)(observation, np.zeros((batch, network.state_size), np.float32))
    for hook in hooks:
        hook.remove()
    return shapes


class _Acting(torch.nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, vector: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, ...]:
        logits, _, state = self.network(split(vector, self.network.spec.acting_arrays), state)
        return logits, state


def write_onnx(network: Network, path: Path) -> None:
    """One step, `(vector[B,1,F], state[B,S]) -> (logits, state)`, of `spec.acting_arrays`."""
    any_batch = {0: torch.export.Dim("batch")}
    width = sum(array.size for array in network.spec.acting_arrays)
    torch.onnx.export(
        _Acting(network).eval(),
        (torch.zeros(2, 1, width), torch.zeros(2, network.state_size)),
        path,
        dynamic_shapes=(any_batch, any_batch),
        opset_version=18,
        external_data=False,
        verbose=False,
    )


def count_gpus() -> int:
    return torch.cuda.device_count()


def keeping_randomness() -> Any:
    """A context after which the framework's generator is as it was."""
    return torch.random.fork_rng(devices=[])


def leave_gpus_alone() -> None:
    """Unlike TensorFlow, torch takes none unasked."""


def use_threads(count: int) -> None:
    torch.set_num_threads(count)
    # A seed turns on torch's deterministic mode, which would also fill each new tensor with NaN.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
