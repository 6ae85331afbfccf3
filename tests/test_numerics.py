"""torch's masks, distributions and layers in each precision, on the GPU if there is one.

It needs neither Ray nor TensorFlow. Where Copier is missing too, give pytest `--noconftest`.
"""

import itertools

import pytest
import torch

from masked_rnn.default import default_project
from masked_rnn.spec import PRESENT
from masked_rnn.testing.torch import DEVICE, NetworkInvariants
from masked_rnn.torch import SetEncoder
from masked_rnn.torch.distributions import Choices
from masked_rnn.torch.network.cores import CORES
from masked_rnn.torch.network.masking import apply_mask

from specs import random_example, rich_spec, with_a_set, with_stages

SPECS = {
    "choices": lambda core: with_a_set(rich_spec(core)),
    "stages": lambda core: with_stages(rich_spec(core)),
}
precisions = pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str
)


def tensor(values, dtype=torch.float32):
    return torch.tensor(values, device=DEVICE).to(dtype)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@precisions
def test_none_of_a_million_draws_is_illegal(dtype):
    logits = tensor([0.0, min(1e9, torch.finfo(dtype).max), -3.0], dtype).expand(1_000_000, 3)
    masked = apply_mask(logits, tensor([1, 0, 1]).expand_as(logits))
    assert set(Choices(masked, [3]).sample().unique().tolist()) == {0, 2}


@pytest.mark.parametrize("extreme", [None, 0.0, 1 - 2**-24])
def test_draws_among_many_choices_are_legal_and_follow_the_probabilities(monkeypatch, extreme):
    if extreme is not None:
        monkeypatch.setattr(torch, "rand_like", lambda x: torch.full_like(x, extreme))
    chances = tensor([0] * 1000)
    chances[[1, 300, 598, 601, 998]] = tensor([0.1, 0.2, 0.7, 0.6, 0.4])
    logits = apply_mask(chances.log(), chances).expand(10_000, -1)
    draws = Choices(logits, [600, 400]).sample() + tensor([0, 600], torch.int64)
    assert chances[draws].all()
    if extreme is None:
        shares = draws.flatten().bincount(minlength=1000) / len(draws)
        torch.testing.assert_close(shares, chances, atol=0.02, rtol=0)


def test_a_large_set_gives_the_same_in_pieces(monkeypatch):
    spec = with_a_set(rich_spec("none"))
    encode = SetEncoder(spec.sets[0], spec)
    observation = {"obs/rows": torch.randn(3, 5, 4, 3), f"obs/rows{PRESENT}": torch.randn(3, 5, 4)}
    whole = encode(observation)
    monkeypatch.setattr("masked_rnn.torch.sets._ROWS_IN_A_PIECE", 9)
    torch.testing.assert_close(encode(observation), whole)


def test_draws_follow_the_probabilities():
    chances = tensor([0.1, 0.2, 0.7, 0.6, 0.4])
    draws = Choices(chances.log().expand(100_000, 5), [3, 2]).sample()
    shares = torch.cat([draws[:, 0].bincount(), draws[:, 1].bincount()]) / len(draws)
    torch.testing.assert_close(shares, chances, atol=0.01, rtol=0)


def test_a_mask_of_another_shape_is_refused():
    with pytest.raises(ValueError, match="must match"):
        apply_mask(torch.zeros(3, 1, 4), torch.ones(3, 4))


def test_kl_is_right_when_a_probability_underflows():
    before, after = Choices(tensor([0.0, -50.0]), [2]), Choices(tensor([0.0, -110.0]), [2])
    assert before.kl_per_axis(after).item() == pytest.approx(0, abs=1e-15)


@precisions
def test_one_legal_action_among_thousands(dtype):
    mask = torch.arange(4672, device=DEVICE) == 77
    policy = Choices(apply_mask(torch.randn(4672, device=DEVICE).to(dtype), mask), [4672])
    assert policy.sample() == 77
    assert policy.logp(tensor(77)) == policy.entropy() == policy.kl_per_axis(policy) == 0


class TestEveryCore(NetworkInvariants):
    @pytest.fixture(scope="class", params=list(itertools.product(CORES, SPECS)), ids="-".join)
    def example(self, request):
        core, action = request.param
        return random_example(default_project("torch-new"), SPECS[action](core))
