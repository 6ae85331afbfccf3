"""The network's weights as numpy arrays, under the names that a stored policy uses.

Names and layouts are torch's, so that a policy moves between the frameworks.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf
from tf_keras import Sequential, layers

from .base import BaseNetwork
from .heads import ChoiceHead

# Per Keras layer: its variables' stored names, and the order of their axes there.
_STORED: dict[type, dict[str, tuple[str, tuple[int, ...]]]] = {
    layers.Dense: {"kernel": ("weight", (1, 0))},
    ChoiceHead: {"kernel": ("weight", (1, 0))},
    layers.Conv2D: {"kernel": ("weight", (3, 2, 0, 1))},
    layers.LayerNormalization: {"gamma": ("weight", (0,)), "beta": ("bias", (0,))},
}
_RNN_NAMES = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")


def get_weights(network: BaseNetwork) -> dict[str, np.ndarray]:
    weights = {name: v.numpy().transpose(axes) for name, v, axes in _variables(network)}
    for path, layer in named_layers(network):
        if _is_standard_rnn(layer):
            weights |= {path + n: w for n, w in zip(_RNN_NAMES, _read_rnn(layer), strict=True)}
    return weights


def set_weights(network: BaseNetwork, weights: Mapping[str, np.ndarray]) -> None:
    for name, variable, axes in _variables(network):
        variable.assign(weights[name].transpose(np.argsort(axes)))
    for path, layer in named_layers(network):
        if _is_standard_rnn(layer):
            _write_rnn(layer, *(weights[path + name] for name in _RNN_NAMES))


def named_layers(layer: layers.Layer, path: str = "") -> Iterator[tuple[str, layers.Layer]]:
    """Every layer with its path of attributes, which ends in a dot."""
    yield path, layer
    if _is_standard_rnn(layer):
        return
    parts = enumerate(layer.layers) if isinstance(layer, Sequential) else vars(layer).items()
    for name, value in parts:
        if str(name).startswith("_"):
            continue
        items = enumerate(value) if isinstance(value, list | tuple) else [(None, value)]
        for index, item in items:
            if isinstance(item, layers.Layer):
                yield from named_layers(
                    item, path + (f"{name}." if index is None else f"{name}.{index}.")
                )


def _variables(network: BaseNetwork) -> Iterator[tuple[str, tf.Variable, tuple[int, ...]]]:
    """All but those of an LSTM or GRU. One that no public attribute leads to is numbered."""
    found = set()
    for path, layer in named_layers(network):
        if _is_standard_rnn(layer):
            found |= set(map(id, layer.variables))
        for name, value in vars(layer).items():
            if isinstance(value, tf.Variable) and not name.startswith("_"):
                as_it_is = (name, tuple(range(value.shape.rank)))
                stored_name, axes = _STORED.get(type(layer), {}).get(name, as_it_is)
                found.add(id(value))
                yield path + stored_name, value, axes
    for index, value in enumerate(v for v in network.variables if id(v) not in found):
        yield f"other.{index}", value, tuple(range(value.shape.rank))


def _is_standard_rnn(layer: layers.Layer) -> bool:
    return isinstance(layer, layers.RNN) and isinstance(
        layer.cell, layers.LSTMCell | layers.GRUCell
    )


def _read_rnn(rnn: layers.RNN) -> list[np.ndarray]:
    kernel, recurrent, bias = rnn.get_weights()
    if isinstance(rnn.cell, layers.LSTMCell):
        return [kernel.T, recurrent.T, bias, np.zeros_like(bias)]
    return [_swap_gates(array) for array in (kernel.T, recurrent.T, *bias)]


def _write_rnn(rnn: layers.RNN, *arrays: np.ndarray) -> None:
    if isinstance(rnn.cell, layers.LSTMCell):
        kernel, recurrent, first, second = arrays
        rnn.set_weights([kernel.T, recurrent.T, first + second])
    else:
        kernel, recurrent, first, second = map(_swap_gates, arrays)
        rnn.set_weights([kernel.T, recurrent.T, np.stack([first, second])])


def _swap_gates(array: np.ndarray) -> np.ndarray:
    """A GRU's gates are update, reset, new in Keras, and reset, update, new in torch."""
    first, second, new = np.split(array, 3)
    return np.concatenate([second, first, new])
