"""The optimiser's state as numpy arrays, named after the weights that it belongs to."""

from collections.abc import Mapping

import numpy as np
import torch


def get_optimizer_state(
    network: torch.nn.Module, optimizer: torch.optim.Optimizer
) -> dict[str, np.ndarray]:
    return {
        f"{name}:{slot}": torch.as_tensor(value).cpu().numpy().copy()
        for name, parameter in network.named_parameters()
        for slot, value in optimizer.state.get(parameter, {}).items()
    }


def set_optimizer_state(
    network: torch.nn.Module, optimizer: torch.optim.Optimizer, arrays: Mapping[str, np.ndarray]
) -> None:
    """The learning rate stays as configured. Another framework's state is passed over."""
    parameters = dict(network.named_parameters())
    for key, value in arrays.items():
        name, _, slot = key.partition(":")
        if name in parameters:
            optimizer.state[parameters[name]][slot] = torch.tensor(value)
    optimizer.load_state_dict(optimizer.state_dict())  # moves each tensor to its device


def set_learning_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate
