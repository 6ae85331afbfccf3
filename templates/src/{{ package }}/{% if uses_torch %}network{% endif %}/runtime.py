"""What the rest of the package needs from the framework, in terms of numpy."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .model import Network

Forward = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]


def numpy_forward(network: Network) -> Forward:
    """`Network.forward` on the CPU, from and to float32 arrays."""

    def forward(observation: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, ...]:
        with torch.inference_mode():
            logits, value, after = network(torch.from_numpy(observation), torch.from_numpy(state))
        return logits.numpy(), value.numpy(), after.numpy()

    return forward


def layer_shapes(network: Network) -> list[tuple[str, tuple[int, ...], tuple[int, ...]]]:
    """Each layer's name, input shape and output shape, for one step."""
    rows = []

    def record(layer: torch.nn.Module, inputs: Any, output: Any) -> None:
        output = output[0] if isinstance(output, tuple) else output
        rows.append((names[layer], tuple(inputs[0].shape), tuple(output.shape)))

    names = {
        layer: name
        for name, layer in network.named_modules()
        if name == "core" or not (name.startswith("core.") or any(layer.children()))
    }
    hooks = [layer.register_forward_hook(record) for layer in names]
    network(*_blank_step(network, batch=1))
    for hook in hooks:
        hook.remove()
    return rows


def write_onnx(network: Network, path: Path) -> None:
    """One step, `(observation[B,1,F], state[B,S]) -> (logits, value, state)`, for any B."""
    any_batch = {0: torch.export.Dim("batch")}
    torch.onnx.export(
        network.eval(),
        _blank_step(network, batch=2),
        path,
        dynamic_shapes=(any_batch, any_batch),
        opset_version=18,
        external_data=False,
        verbose=False,
    )


def count_gpus() -> int:
    return torch.cuda.device_count()


def use_threads(count: int) -> None:
    torch.set_num_threads(count)
    # A seed turns on torch's deterministic mode, which would also fill each new tensor with NaN.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def _blank_step(network: Network, batch: int) -> tuple[torch.Tensor, torch.Tensor]:
    observation = torch.zeros(batch, 1, network.spec.observation_size)
    return observation, torch.zeros(batch, network.state_size)
