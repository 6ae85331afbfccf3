"""The network's weights as numpy arrays, under the names that a stored policy uses."""

from collections.abc import Mapping

import numpy as np
import torch

from .base import BaseNetwork


def get_weights(network: BaseNetwork) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def set_weights(network: BaseNetwork, weights: Mapping[str, np.ndarray]) -> None:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
