"""The ffm core against its formula, written out in complex numbers, and where attention starts."""

import numpy as np
import pytest
from ray.rllib.utils.debug import update_global_seed_if_necessary

from masked_rnn.spec import ArraySpec, BranchSpec, NetworkSpec
from masked_rnn.testing.examples import scrambled_network

from helpers import sets
from policies import PROJECT

SIZE, TRACES, FREQUENCIES, HORIZON = 6, 3, 5, 1000
numpy_forward, get_weights = PROJECT.framework.numpy_forward, PROJECT.framework.get_weights


def numbers(count):
    return (BranchSpec((ArraySpec("obs", "numbers", (count,)),)),)


def by_formula(weights, inputs):
    def dense(name, x):
        return weights[f"{name}.weight"] @ x + weights[f"{name}.bias"]

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    decays = np.array([1 / HORIZON, 1 / 100, 1 / 10])
    turn = np.exp(-decays[:, None] + 1j * np.pi * np.arange(FREQUENCIES) / FREQUENCIES)
    traces, values = np.zeros_like(turn), []
    for x in inputs.astype(float):
        u, gate_in, present, gate = np.split(dense("core.inputs", x), [3, 6, 6 + SIZE])
        traces = turn * traces + (np.sqrt(2 * decays) * u * sigmoid(gate_in))[:, None]
        state = np.hstack([traces.real, traces.imag]).ravel()
        past = dense("core.read", state)
        past = (past - past.mean()) / np.sqrt(past.var() + 1e-5)
        y = past * sigmoid(gate) + present * (1 - sigmoid(gate))
        values.append(dense("value", np.tanh(dense("core.after.dense.0", y))).item())
    return values, state


@pytest.mark.parametrize("stride", [4096, 45, 1])
@pytest.mark.tensorflow
def test_4096_steps_follow_the_formula_however_they_are_cut(stride):
    options = {"traces": TRACES, "frequencies": FREQUENCIES, "horizon": HORIZON}
    spec = NetworkSpec(
        numbers(4), continuous=1, core="ffm", hidden=(), core_size=SIZE, core_options=options
    )
    network = scrambled_network(PROJECT, spec)
    inputs = np.random.default_rng(0).normal(size=(1, 4096, 4)).astype(np.float32)
    forward, state, values = numpy_forward(network), np.zeros((1, 30), np.float32), []
    for first in range(0, 4096, stride):
        _, part, state = forward(inputs[:, first : first + stride], state)
        values += part[0].tolist()
    right_values, right_state = by_formula(get_weights(network), inputs[0])
    np.testing.assert_allclose(values, right_values, atol=1e-3)
    np.testing.assert_allclose(state[0], right_state, atol=1e-3)


@pytest.mark.tensorflow
def test_new_attention_leans_to_recent_steps_and_still_sees_the_oldest():
    spec = NetworkSpec(numbers(16), continuous=1, core="attention", attention_layers=1)
    update_global_seed_if_necessary("torch" if PROJECT.framework_name == "torch" else "tf2", 0)
    network = PROJECT.network(spec)
    inputs = np.random.default_rng(0).normal(size=(256, 33, 16)).astype(np.float32)
    forward, blank = numpy_forward(network), np.zeros((256, network.state_size), np.float32)

    def effect(distance):
        changed = inputs.copy()
        changed[:, -1 - distance] *= -1
        return np.abs(forward(changed, blank)[1] - forward(inputs, blank)[1])[:, -1].mean()

    assert 2.5 < np.mean([effect(1), effect(2)]) / np.mean([effect(31), effect(32)]) < 30


@pytest.mark.tensorflow
def test_the_fixed_tables_are_not_stored():
    weights = get_weights(PROJECT.network(NetworkSpec(numbers(4), continuous=1, core="ffm")))
    layers = {name.rpartition(".")[0] for name in weights if name.startswith("core.")}
    assert layers == {"core.inputs", "core.read", "core.after.dense.0"}


@pytest.mark.tensorflow
def test_every_other_trace_keeps_how_it_is_written(build):
    algorithm = build("model.core=ffm")
    before = algorithm.snapshot(0).weights["core.inputs.bias"]
    algorithm.train()
    has_moved = algorithm.snapshot(0).weights["core.inputs.bias"] != before
    assert has_moved[:16].tolist() == [True, False] * 8 and has_moved[16:].all()


@pytest.mark.parametrize("option", ["traces=0", "frequencies=-1", "horizon=nan"])
def test_a_bad_option_is_refused(cli, train, option):
    settings = "model.core=ffm", f"model.core_options.{option}"
    assert "model.core_options" in cli("check", *sets(*settings), status=2).err
    assert "model.core_options" in train(*settings, status=2).err
