"""What must hold for a network in either framework."""

from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pytest

from masked_rnn.common.legality import cut
from masked_rnn.spec import MASK, NOISE, PRESENT
from masked_rnn.steps.packing import Observation

from .examples import (
    BATCH,
    STEPS,
    Example,
    Outputs,
    Run,
    altered,
    assert_close,
    padded,
    part,
)
from .masks import forbidden, random_mask, with_rows_moved

_REMEMBERING = ("lstm", "gru", "attention", "ffm", "hybrid")


class CommonCoreInvariants:
    """What depends on the core. It takes the fixtures `example` and `network`, of its own scope."""

    @pytest.fixture(scope="class")
    def observations(self, example: Example) -> Observation:
        return example.observations

    @pytest.fixture(scope="class")
    def run(self, example: Example, network: Any) -> Run:
        return example.runner(network)

    @pytest.fixture(scope="class")
    def outputs(self, run: Run, observations: Observation) -> Outputs:
        return run(part(observations))

    def test_stepping_equals_the_sequence(
        self, run: Run, observations: Observation, outputs: Outputs
    ) -> None:
        (logits, values, last_state), state = outputs, None
        for steps in starmap(slice, pairwise([0, 1, 3, 4, 5, 11, STEPS])):
            part_logits, part_values, state = run(part(observations, steps=steps), state)
            assert_close(part_logits, logits[:, steps])
            assert_close(part_values, values[:, steps])
        assert_close(state, last_state)

    def test_episodes_in_a_batch_do_not_mix(
        self, run: Run, observations: Observation, outputs: Outputs
    ) -> None:
        for together, alone in zip(outputs, run(part(observations, slice(2, 3))), strict=True):
            assert_close(together[2:3], alone)

    def test_padding_changes_nothing_and_nothing_is_nan_or_infinite(
        self, example: Example, run: Run, observations: Observation, outputs: Outputs
    ) -> None:
        real_logits, real_values, _ = run(part(observations, steps=slice(4)))
        other_steps = altered(observations, example.spec.arrays, slice(4, None))
        with_zeros = run(padded(example, 4))
        for logits, values, _ in (with_zeros, run(other_steps)):
            assert_close(logits[:, :4], real_logits)
            assert_close(values[:, :4], real_values)
        assert all(np.isfinite(output).all() for output in (*outputs, *with_zeros))

    def test_a_core_remembers_and_nothing_else_does(
        self, network: Any, run: Run, observations: Observation, outputs: Outputs
    ) -> None:
        others = altered(observations, network.spec.arrays, slice(3))
        seen = {array.name for array in network.spec.acting_arrays} - {MASK}
        if all(np.array_equal(others[name], observations[name]) for name in seen):
            pytest.skip("the observation can take only one value")
        changed = run(others)
        for index, name in enumerate(["logits", "value"]):
            gap = np.abs(changed[index] - outputs[index])[:, 3].max()
            if network.spec.core == "none":
                assert gap < 1e-6, f"without a core, earlier steps reach the {name}"
            # A core of your own may go without memory, and then carries one unused number.
            elif network.spec.core in _REMEMBERING or network.state_size > 1:
                assert gap > 1e-4, f"earlier steps do not reach the {name}"

    def test_inputs_are_left_as_they_were(
        self, run: Run, observations: Observation, outputs: Outputs
    ) -> None:
        copies = part(observations), outputs[2].copy()
        run(*copies)
        np.testing.assert_equal(copies, (observations, outputs[2]))


class CommonInvariants(CommonCoreInvariants):
    """Also what does not depend on the core."""

    @pytest.mark.parametrize(("batch", "steps"), [(1, 1), (3, 1), (1, 3), (3, 3)])
    def test_shapes(
        self, network: Any, run: Run, observations: Observation, batch: int, steps: int
    ) -> None:
        logits, values, state = run(part(observations, slice(batch), slice(steps)))
        assert logits.shape == (batch, steps, network.spec.logits_size)
        assert values.shape == (batch, steps)
        assert state.shape == (batch, network.state_size)

    def test_the_critics_arrays_reach_the_value_alone(
        self, network: Any, run: Run, observations: Observation, outputs: Outputs
    ) -> None:
        if not network.spec.critic.arrays:
            pytest.skip("env.critic_keys is empty")
        logits, values, state = outputs
        others = altered(observations, network.spec.critic.arrays)
        other_logits, other_values, other_state = run(others)
        assert np.array_equal(other_logits, logits) and np.array_equal(other_state, state)
        assert not np.array_equal(other_values, values)

    def test_no_illegal_action_is_possible(
        self, example: Example, network: Any, run: Run, observations: Observation
    ) -> None:
        if not network.spec.choices:
            pytest.skip("a Box action space has no mask")
        observations = observations | random_mask(network.spec)
        choices = network.spec.choices
        framework = example.project.framework
        weights = framework.get_weights(network)
        # Each in turn, so that some logits get far beyond any penalty that could be added instead.
        names = [n for n, w in weights.items() if w.dtype.kind == "f" and not n.startswith("core.")]
        try:
            for name in names:
                huge = np.asarray(weights[name] * np.float32(1e30))
                framework.set_weights(network, {**weights, name: huge})
                logits = run(observations)[0].astype(np.float64)
                masks = cut(forbidden(network.spec, observations[MASK], logits), choices)
                # After a NaN, the likeliest choice means nothing.
                is_number = ~np.isnan(logits).any(axis=-1, keepdims=True) | (
                    not network.spec.stages
                )
                for axis, illegal in zip(cut(logits, choices), masks, strict=True):
                    odds = np.exp(axis - axis.max(axis=-1, keepdims=True))
                    # A hidden layer that large may give NaN, which is no chance either.
                    assert not (odds[illegal & is_number] > 0).any(), f"when {name} is huge"
        finally:
            framework.set_weights(network, weights)

    def test_neither_the_order_of_rows_nor_what_absent_ones_hold_matters(
        self, network: Any, run: Run, observations: Observation
    ) -> None:
        if not network.spec.sets:
            pytest.skip("env.set_keys is empty")
        spec, rng = network.spec, np.random.default_rng(4)
        # Noise settles ties, and moves along with the logits.
        noise = rng.gumbel(size=(BATCH, STEPS, sum(spec.choices) + spec.continuous)).astype("f")
        logits, values, state = run(observations | {NOISE: noise})
        for array in spec.sets:
            order = rng.permutation(observations[array.name].shape[2])
            shuffled, moved = with_rows_moved(spec, observations, array.name, order)
            outputs = run(shuffled | {NOISE: noise[..., moved[: noise.shape[-1]]]})
            for output, expected in zip(outputs, (logits[..., moved], values, state), strict=True):
                assert_close(output, expected)

        before, after = part(observations), part(observations)
        for name in (array.name for array in spec.sets):
            before[name + PRESENT][:, :, 0] = after[name + PRESENT][:, :, 0] = 0
            after[name][after[name + PRESENT] <= 0] = 1000.0
        np.testing.assert_equal(run(after), run(before))
