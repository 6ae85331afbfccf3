"""A core gives the same for sequences of any lengths together as for each alone."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from masked_rnn.torch import ALL_STEPS, RealSteps
from masked_rnn.torch.network.cores import CORES

SPEC = SimpleNamespace(core_size=8, activation="tanh")


@pytest.mark.parametrize("name", ["lstm", "gru", "ffm", "hybrid", "none"])
@pytest.mark.parametrize("seed", range(4))
def test_outputs_and_gradients_are_those_of_each_sequence_alone(name, seed):
    torch.manual_seed(seed)
    lengths = np.random.default_rng(seed).choice([1, 2, 7, 40, 130], 16).tolist()
    lengths = sorted(lengths) if seed % 2 else lengths
    core = CORES[name](SPEC, 3).double()
    x = torch.randn(1, sum(lengths), 3, dtype=torch.float64, requires_grad=True)
    states = torch.randn(len(lengths), core.state_size, dtype=torch.float64)

    together = core.over(RealSteps(torch.tensor(lengths)), x, states)[0]
    each = zip(x.split(lengths, dim=1), states.split(1), strict=True)
    alone = torch.cat([core.over(ALL_STEPS, *pair)[0] for pair in each], dim=1)
    torch.testing.assert_close(together, alone, atol=1e-5, rtol=0)
    gradients = (torch.autograd.grad(y.square().sum(), x)[0] for y in (together, alone))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("lengths", "shapes"),
    [([5] * 20 + [128], [(20, 5), (1, 128)]), ([5, 9, 20, 32], [(4, 32)])],
)
def test_short_sequences_are_padded_apart_where_that_saves_much(lengths, shapes):
    seen = []

    def recurrence(x, state):
        seen.append(x.shape[:2])
        return x, state

    real = RealSteps(torch.tensor(lengths))
    real.scan(recurrence, torch.ones(1, sum(lengths), 1), torch.ones(len(lengths), 1))
    assert seen == shapes


def test_ffm_learns_the_same_from_a_sequence_as_from_its_single_steps():
    """Sequences that begin an episode skip their state, and no sequence builds each step's."""
    torch.manual_seed(0)
    core, x = CORES["ffm"](SPEC, 3).double(), torch.randn(3, 150, 3, dtype=torch.float64)
    first = state = torch.randn(3, core.state_size, dtype=torch.float64) * torch.eye(3, 1)
    steps = []
    for step in x.split(1, dim=1):
        y, state = core(step, state)
        steps.append(y)
    results = [
        (y, last, torch.autograd.grad(y.square().sum(), list(core.parameters())))
        for y, last in (core(x, first), (torch.cat(steps, dim=1), state))
    ]
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)
