"""What must hold for a torch network. Gradients are taken on the GPU, if there is one."""

import copy
from typing import Any

import numpy as np
import pytest
import torch
from torch import Tensor

from masked_rnn.common.legality import cut
from masked_rnn.spec import NOISE
from masked_rnn.steps.packing import Observation
from masked_rnn.torch.distributions import Choices
from masked_rnn.torch.framework import as_tensors

from .examples import BATCH, STEPS, Example, altered, assert_close, padded
from .masks import random_mask
from .network import CommonInvariants

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_LEAD = 1e-3  # of a logit


class NetworkInvariants(CommonInvariants):
    @pytest.fixture(scope="class")
    def on_device(self, network: Any) -> Any:
        return copy.deepcopy(network).to(DEVICE).train()

    def test_the_logits_are_those_that_the_action_was_drawn_from(
        self, network: Any, observations: Observation
    ) -> None:
        """Or else PPO learns from other probabilities than those that the policy acts by."""
        spec, rng = network.spec, np.random.default_rng(5)
        if not spec.stages:
            pytest.skip("the action is drawn from the logits, after the network")

        @torch.no_grad()
        def draw(noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            given = observations | random_mask(spec) | {NOISE: noise.astype(np.float32)}
            output = network.run(as_tensors(given), torch.zeros(BATCH, network.state_size))
            return output.logits.numpy(), output.actions.numpy()

        width, axes = sum(spec.choices), len(spec.choices)
        noise = rng.gumbel(size=(BATCH, STEPS, width + spec.continuous))
        logits, actions = draw(noise)
        discrete, mean, log_std = cut(logits, [width, spec.continuous, spec.continuous])
        assert_close(actions[..., axes:], mean + np.exp(log_std) * noise[..., width:])

        # Noise that levels the legal logits, and leaves each choice that was drawn just ahead.
        for axis, (own, level) in enumerate(
            zip(cut(discrete, spec.choices), cut(noise, spec.choices), strict=True)
        ):
            is_drawn = np.arange(own.shape[-1]) == actions[..., axis, None]
            is_legal = np.exp(own - own.max(axis=-1, keepdims=True)) > 0
            level[:] = np.where(is_legal, _LEAD * is_drawn - own, -own.max(axis=-1, keepdims=True))
        assert_close(draw(noise)[1], actions)

    @pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
    def test_loss_and_gradients_are_finite_despite_all_zero_masks(
        self, example: Example, on_device: Any, dtype: torch.dtype, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        # On most CPUs its LSTM lacks the lower precisions.
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
        # With env.normalize_observations off, a value may lie beyond float16.
        tamed = {
            n: x.clip(-99, 99) if x.dtype.kind == "f" else x for n, x in padded(example, 6).items()
        }
        with torch.autocast(DEVICE.type, dtype, enabled=dtype != torch.float32):
            results = _loss_and_gradients(on_device, tamed, 6)
        assert all(x.isfinite().all() for x in results)

    def test_padding_changes_no_loss_or_gradient(self, example: Example, on_device: Any) -> None:
        with_other_steps = altered(example.observations, example.spec.arrays, slice(6, None))
        torch.testing.assert_close(
            _loss_and_gradients(on_device, padded(example, 6), 6),
            _loss_and_gradients(on_device, with_other_steps, 6),
        )

    def test_skipping_the_padding_changes_no_loss_or_gradient(
        self, on_device: Any, observations: Observation
    ) -> None:
        lengths = torch.tensor([9, 1, 4, 9, 6], device=DEVICE)
        torch.testing.assert_close(
            _loss_and_gradients(on_device, observations, lengths[:, None], lengths),
            _loss_and_gradients(on_device, observations, lengths[:, None]),
        )


def _loss_and_gradients(
    network: Any, observations: Observation, real_steps: int | Tensor, lengths: Tensor | None = None
) -> list[Tensor]:
    network.zero_grad()
    state = torch.zeros(BATCH, network.state_size, device=DEVICE)
    logits, values, _ = network(as_tensors(observations, DEVICE), state, lengths)
    choices = network.spec.choices
    logits, of_boxes = logits.tensor_split([sum(choices)], dim=-1)
    per_step = of_boxes.float().square().sum(-1)
    if choices:
        policy, other = (Choices(x, choices) for x in (logits, logits.detach() / 2))
        per_step += (
            policy.logp(policy.mode()) + policy.entropy() + other.kl_per_axis(policy).sum(-1)
        )
    # Multiplied by zero, as in RLlib, so that a NaN in the padding shows.
    is_real = torch.arange(STEPS, device=DEVICE) < real_steps
    loss = ((per_step + values.float() ** 2) * is_real).mean()
    loss.backward()
    return [loss.detach(), *(w.grad.clone() for w in network.parameters() if w.grad is not None)]
