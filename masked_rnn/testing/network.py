"""What must hold for a network in either framework."""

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
    Run,
    altered,
    assert_close,
    padded,
    part,
    scrambled_network,
)
from .masks import forbidden, random_mask, with_rows_moved

_REMEMBERING = ("lstm", "gru", "attention", "ffm")


class CommonInvariants:
    """A subclass gives the fixture `example`, with the scope of its class."""

    @pytest.fixture(scope="class")
    def network(self, example: Example) -> Any:
        return scrambled_network(example.project, example.spec)

    @pytest.fixture(scope="class")
    def observations(self, example: Example) -> Observation:
        return example.observations

    @pytest.fixture(scope="class")
    def run(self, example: Example, network: Any) -> Run:
        return example.runner(network)

    @pytest.mark.parametrize("batch", [1, 3, BATCH])
    @pytest.mark.parametrize("steps", [1, 3, STEPS])
    def test_shapes(
        self, network: Any, run: Run, observations: Observation, batch: int, steps: int
    ) -> None:
        logits, values, state = run(part(observations, slice(batch), slice(steps)))
        assert logits.shape == (batch, steps, network.spec.logits_size)
        assert values.shape == (batch, steps)
        assert state.shape == (batch, network.state_size)

    @pytest.mark.parametrize("stride", [1, 5])
    def test_stepping_equals_the_sequence(
        self, run: Run, observations: Observation, stride: int
    ) -> None:
        logits, values, last_state = run(observations)
        state = None
        for first in range(0, STEPS, stride):
            steps = slice(first, first + stride)
            part_logits, part_values, state = run(part(observations, steps=steps), state)
            assert_close(part_logits, logits[:, steps])
            assert_close(part_values, values[:, steps])
        assert_close(state, last_state)

    def test_episodes_in_a_batch_do_not_mix(self, run: Run, observations: Observation) -> None:
        one = part(observations, slice(2, 3))
        for together, alone in zip(run(observations), run(one), strict=True):
            assert_close(together[2:3], alone)

    @pytest.mark.parametrize("padding", ["zeros", "other steps"])
    def test_padding_changes_nothing(
        self, example: Example, network: Any, run: Run, observations: Observation, padding: str
    ) -> None:
        others = altered(observations, network.spec.arrays, slice(4, None))
        logits, values, _ = run(padded(example, 4) if padding == "zeros" else others)
        real_logits, real_values, _ = run(part(observations, steps=slice(4)))
        assert_close(logits[:, :4], real_logits)
        assert_close(values[:, :4], real_values)

    def test_a_core_remembers_and_nothing_else_does(
        self, network: Any, run: Run, observations: Observation
    ) -> None:
        changed = altered(observations, network.spec.arrays, slice(3))
        gap = np.abs(run(changed)[1] - run(observations)[1])[:, 3].max()
        if network.spec.core == "none":
            assert gap < 1e-6, "without a core, a step's value depends on earlier steps"
        # A core of your own may go without memory, and then carries one unused number.
        elif network.spec.core in _REMEMBERING or network.state_size > 1:
            assert gap > 1e-4, "a step's value does not depend on earlier steps"

    def test_the_critics_arrays_reach_the_value_alone(
        self, network: Any, run: Run, observations: Observation
    ) -> None:
        if not network.spec.critic.arrays:
            pytest.skip("env.critic_keys is empty")
        logits, values, state = run(observations)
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

    def test_shuffling_rows_shuffles_their_logits_and_nothing_else(
        self, network: Any, run: Run, observations: Observation
    ) -> None:
        if not network.spec.sets:
            pytest.skip("env.set_keys is empty")
        spec, rng = network.spec, np.random.default_rng(4)
        # Noise settles ties, and moves along with the logits.
        noise = rng.gumbel(size=(BATCH, STEPS, sum(spec.choices) + spec.continuous)).astype("f")
        logits, values, state = run(observations | {NOISE: noise})
        for array in spec.sets:
            order = rng.permutation(array.shape[0])
            shuffled, moved = with_rows_moved(spec, observations, array.name, order)
            outputs = run(shuffled | {NOISE: noise[..., moved[: noise.shape[-1]]]})
            for output, expected in zip(outputs, (logits[..., moved], values, state), strict=True):
                assert_close(output, expected)

    def test_what_an_absent_row_holds_changes_nothing(
        self, network: Any, run: Run, observations: Observation
    ) -> None:
        if not network.spec.sets:
            pytest.skip("env.set_keys is empty")
        before, after = part(observations), part(observations)
        for name in (array.name for array in network.spec.sets):
            before[name + PRESENT][:, :, 0] = after[name + PRESENT][:, :, 0] = 0
            after[name][after[name + PRESENT] <= 0] = 1000.0
        np.testing.assert_equal(run(after), run(before))

    def test_nothing_is_nan_or_infinite(
        self, example: Example, run: Run, observations: Observation
    ) -> None:
        outputs = (*run(observations), *run(padded(example, 6)))
        assert all(np.isfinite(output).all() for output in outputs)

    def test_inputs_are_left_as_they_were(self, run: Run, observations: Observation) -> None:
        state = run(observations)[2]
        copies = part(observations), state.copy()
        run(*copies)
        np.testing.assert_equal(copies, (observations, state))
