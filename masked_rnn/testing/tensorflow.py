"""What must hold for a TensorFlow network. It takes the GPU if there is one."""

from typing import Any

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from masked_rnn.common.scaling import as_vector
from masked_rnn.steps.packing import Observation
from masked_rnn.tensorflow.weights import get_weights

from .examples import Example, Outputs, Run, assert_close, from_zeros, padded, scrambled_network
from .network import CommonCoreInvariants, CommonInvariants


class CoreInvariants(CommonCoreInvariants):
    @pytest.fixture(scope="class")
    def network(self, example: Example) -> Any:
        tf_keras.utils.set_random_seed(0)
        return scrambled_network(example.project, example.spec)

    @pytest.fixture(scope="class")
    def run(self, example: Example, network: Any) -> Run:
        """Eager, since to trace each core takes longer than its tests."""

        def forward(observations: Observation, state: np.ndarray) -> Outputs:
            vector = as_vector(observations, network.spec.arrays)
            return tuple(x.numpy() for x in network(tf.constant(vector), tf.constant(state)))

        return from_zeros(forward, network.state_size)

    def test_gradients_reach_the_core_and_padding_changes_none(
        self, example: Example, network: Any
    ) -> None:
        with_other_steps = _loss_and_gradients(network, example.observations, 6)
        with_zeros = _loss_and_gradients(network, padded(example, 6), 6)
        for one, other in zip(with_zeros, with_other_steps, strict=True):
            assert np.isfinite(one).all()
            assert_close(one, other)
        gradients = dict(zip(map(id, network.trainable_variables), with_zeros[1:], strict=True))
        of_core = [gradients[id(variable)] for variable in network.core.trainable_variables]
        assert not of_core or any(map(np.any, of_core)), "no gradient reaches the core"

    def test_every_variable_is_stored(self, network: Any) -> None:
        stored = np.concatenate([weight.ravel() for weight in get_weights(network).values()])
        assert all(np.isin(variable.numpy(), stored).all() for variable in network.variables)


class NetworkInvariants(CoreInvariants, CommonInvariants):
    @pytest.fixture(scope="class")
    def run(self, example: Example, network: Any) -> Run:
        """Traced, as in training."""
        return example.runner(network)


def trace_single_steps(network: Any) -> None:
    """For a short run: sampling calls it often enough to repay a trace, and learning does not."""
    eager = network.call
    shapes = [None, 1, network.spec.observation_size], [None, network.state_size]
    traced = tf.function(eager, list(map(tf.TensorSpec, shapes)), autograph=False)
    network.call = lambda x, state: (traced if x.shape[1] == 1 else eager)(x, state)


def _loss_and_gradients(
    network: Any, observations: Observation, real_steps: int
) -> list[np.ndarray]:
    vector = as_vector(observations, network.spec.arrays)
    with tf.GradientTape() as tape:
        logits, values, _ = network(vector, tf.zeros([len(vector), network.state_size]))
        log_probs = tf.nn.log_softmax(logits)
        entropy = -tf.reduce_sum(tf.exp(log_probs) * log_probs, axis=-1)
        # Multiplied by zero, so that a NaN in the padding shows.
        is_real = (np.arange(vector.shape[1]) < real_steps).astype(np.float32)
        loss = tf.reduce_mean((entropy + values**2) * is_real)
    gradients = tape.gradient(loss, network.trainable_variables, unconnected_gradients="zero")
    return [tf.convert_to_tensor(x).numpy() for x in (loss, *gradients)]
