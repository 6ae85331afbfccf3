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

from .examples import BATCH, STEPS, Example, altered, assert_close, padded, scrambled_network
from .masks import random_mask
from .network import CommonCoreInvariants, CommonInvariants

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_LEAD = 1e-3  # of a logit


class CoreInvariants(CommonCoreInvariants):
    @pytest.fixture(scope="class")
    def network(self, example: Example) -> Any:
        torch.manual_seed(0)
        return scrambled_network(example.project, example.spec)

    @pytest.fixture(scope="class")
    def on_device(self, network: Any) -> Any:
        return copy.deepcopy(network).to(DEVICE).train()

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

    def test_gradients_reach_the_core(self, on_device: Any, observations: Observation) -> None:
        _loss_and_gradients(on_device, observations, STEPS)
        trained = [w for w in on_device.core.parameters() if w.requires_grad]
        assert not trained or any(w.grad is not None and w.grad.any() for w in trained)


class NetworkInvariants(CoreInvariants, CommonInvariants):
    def test_the_logits_are_those_that_the_action_was_drawn_from(
        self, network: Any, observations: Observation
    ) -> None:
        """Or else PPO learns from other probabilities than those that the policy acts by."""
        spec, rng = network.spec, np.random.default_rng(5)

        @torch.no_grad()
        def draw(noise: np.ndarray) -> tuple[np.ndarray, Any]:
            given = observations | random_mask(spec) | {NOISE: noise.astype(np.float32)}
            output = network.run(as_tensors(given), torch.zeros(BATCH, network.state_size))
            return output.logits.numpy(), output.actions

        width, axes = sum(spec.choices), len(spec.choices)
        noise = rng.gumbel(size=(BATCH, STEPS, width + spec.continuous))
        noise[..., width:] = rng.normal(0, 30, (BATCH, STEPS, spec.continuous))  # past any clip
        logits, actions = draw(noise)
        if actions is None:  # then they are drawn from the logits, after the network
            assert not spec.stages, "the head's actions are lost"
            return
        actions = actions.numpy()
        discrete, mean, log_std = cut(logits, [width, spec.continuous, spec.continuous])
        assert_close(actions[..., axes:], mean + np.exp(log_std) * noise[..., width:])

        for axis, own in enumerate(cut(discrete, spec.choices)):
            own_noise = cut(noise, spec.choices)[axis]
            assert_close(actions[..., axis], (own + own_noise.astype(np.float32)).argmax(axis=-1))
            # Now noise that levels the legal logits, and leaves what was drawn just ahead.
            is_drawn = np.arange(own.shape[-1]) == actions[..., axis, None]
            top = own.max(axis=-1, keepdims=True)
            lead = _LEAD * np.maximum(np.abs(top), 1) * is_drawn
            own_noise[:] = np.where(np.exp(own - top) > 0, lead - own, -top)
        assert_close(draw(noise)[1].numpy(), actions)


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
