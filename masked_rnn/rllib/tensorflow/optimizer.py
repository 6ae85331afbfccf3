"""The optimiser's state as numpy arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from masked_rnn.tensorflow import BaseNetwork


def get_optimizer_state(network: BaseNetwork, optimizer: Any) -> dict[str, np.ndarray]:
    return {name: np.asarray(v.numpy()) for name, v in _variables(network, optimizer).items()}


def set_optimizer_state(
    network: BaseNetwork, optimizer: Any, arrays: Mapping[str, np.ndarray]
) -> None:
    """The learning rate stays as configured. Another framework's state is passed over."""
    for name, variable in _variables(network, optimizer).items():
        if name in arrays:
            variable.assign(arrays[name])


def set_learning_rate(optimizer: Any, rate: float) -> None:
    optimizer.learning_rate.assign(rate)


def _variables(network: BaseNetwork, optimizer: Any) -> dict[str, Any]:
    optimizer.build(network.trainable_variables)  # does nothing after the first update
    return {f"keras:{index}": variable for index, variable in enumerate(optimizer.variables)}
