"""The network's weights as numpy arrays, under the names that a stored policy uses."""

from collections.abc import Mapping

import numpy as np
import torch

from .model import Network


def get_weights(network: Network) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def set_weights(network: Network, weights: Mapping[str, np.ndarray]) -> None:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
