"""TensorFlow's masks and layers, alone and against torch's. test_parity.py runs these."""

import torch  # noqa: F401, I001  (loaded after TensorFlow, its libraries can crash)
import numpy as np
import pytest
import tensorflow as tf

from masked_rnn.default import default_project
from masked_rnn.tensorflow.network.cores import CORES
from masked_rnn.tensorflow.network.masking import apply_mask
from masked_rnn.testing.examples import part, scrambled_network
from masked_rnn.testing.tensorflow import NetworkInvariants

from specs import random_example, rich_spec

TENSORFLOW, TORCH = map(default_project, ["tensorflow", "torch-new"])


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.bfloat16], ids=lambda d: d.name)
def test_none_of_a_million_draws_is_illegal(dtype):
    logits = tf.cast([[0.0, min(1e9, float(dtype.max)), -3.0]], dtype)
    masked = tf.cast(apply_mask(logits, [[1, 0, 1]]), tf.float32)
    assert np.isfinite(masked).all()
    assert set(np.unique(tf.random.categorical(masked, 1_000_000))) == {0, 2}


def test_a_mask_of_another_shape_is_refused():
    with pytest.raises(ValueError, match="must match"):
        apply_mask(tf.zeros([3, 1, 4]), tf.ones([3, 4]))


@pytest.mark.parametrize("choices", [(4, 3), ()], ids=["choices", "box"])
@pytest.mark.parametrize("core", CORES)
def test_weights_move_both_ways_and_give_the_same_outputs(core, choices):
    spec = rich_spec(core, choices)
    x = random_example(TORCH, spec).observations
    sides = []
    for project in (TENSORFLOW, TORCH):
        network = scrambled_network(project, spec)
        sides.append((project.framework, network, random_example(project, spec).runner(network)))

    def outputs(run):
        first = run(x)
        return np.concatenate(
            [a.ravel() for a in (*first, *run(part(x, steps=slice(1)), first[2]))]
        )

    own = [framework.get_weights(network) for framework, network, _ in sides]
    assert own[0].keys() == own[1].keys()
    expected = [outputs(run) for *_, run in sides]
    for (framework, network, run), weights, theirs in zip(
        sides, own[::-1], expected[::-1], strict=True
    ):
        framework.set_weights(network, weights)
        assert np.abs(outputs(run) - theirs).max() < 1e-4


class TestEveryCore(NetworkInvariants):
    @pytest.fixture(scope="class", params=CORES)
    def example(self, request):
        return random_example(TENSORFLOW, rich_spec(request.param))
