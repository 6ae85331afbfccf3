"""Each generated test fails when its invariant is broken on purpose."""

import pytest

from helpers import BACK_ENDS, generate, python, replace_in

CONFIGURED = "tests/test_configured_network.py"
WHERE = "torch.where(mask > 0, logits.clamp(illegal / 2, -illegal / 2), illegal)"
CORE = "x, state = self.core.over(real, x, state)"

# The test that must fail: its file, the file to break, and the text to replace there.
MUTATIONS = {
    "test_shapes": (CONFIGURED, "network/model.py", ".squeeze(-1)", ".squeeze()"),
    "test_stepping_equals": (
        CONFIGURED,
        "network/cores.py",
        "cat([hidden, cell]",
        "cat([cell, hidden]",
    ),
    "test_episodes_in_a_batch": (
        CONFIGURED,
        "network/model.py",
        CORE,
        f"x = x - x.mean(0); {CORE}",
    ),
    "test_padding_changes_nothing": (
        CONFIGURED,
        "network/model.py",
        CORE,
        f"x = x - x.mean(1, True); {CORE}",
    ),
    "test_only_a_core": (CONFIGURED, "network/model.py", CORE, "pass"),
    "test_no_illegal_action": (
        CONFIGURED,
        "network/masking.py",
        WHERE,
        "logits - 1e9 * (1 - mask)",
    ),
    "test_nothing_is_nan": (
        CONFIGURED,
        "network/masking.py",
        "2), illegal)",
        "2), -torch.inf)",
    ),
    "test_inputs_are_left": (CONFIGURED, "network/model.py", CORE, f"state.mul_(0.9); {CORE}"),
    "test_padding_changes_no_loss": (
        "tests/network",
        "network/attention.py",
        "value=illegal_logit(scores.dtype)",
        "value=0.0",
    ),
    "test_loss_and_gradients_are_finite": (
        "tests/network",
        "network/masking.py",
        WHERE,
        "logits + mask.log()",
    ),
    "test_imports_run_one_way": (
        "tests/test_imports.py",
        "network/heads.py",
        "import torch",
        "import gymnasium, torch",
    ),
    "test_the_learner_replays": (
        "tests/test_training.py",
        "rllib/runner.py",
        "append(self._state[starts])",
        "append(0 * self._state[starts])",
    ),
    "test_agent_gives": (
        "tests/test_training.py",
        "agent.py",
        "State(memory[0], choice)",
        "State(state.memory, choice)",
    ),
    "test_a_short_run": ("tests/test_training.py", "rllib/learners.py", "optimizer.step()", "pass"),
}
OLD_STACK_MUTATIONS = {
    "torch-old": (
        "rllib/adapter.py",
        "observation, state[0].float()",
        "observation, state[0].float() * self.training",
    ),
    "tensorflow": (
        "rllib/adapter.py",
        "(observation, before)",
        "(observation, before * tf.cast(tf.shape(observation)[1] == 1, tf.float32))",
    ),
}


def assert_fails(project, test, tests, file, old, new):
    replace_in(project / "src/my_agent" / file, old, new)
    output = python(project, "-m", "pytest", tests, "-xq", "-k", test, status=1).stdout
    assert "FAILED" in output and "AssertionError" in output, output


@pytest.mark.long
@pytest.mark.parametrize("test", MUTATIONS)
def test_a_broken_invariant_is_caught(tmp_path, test):
    assert_fails(generate(tmp_path), test, *MUTATIONS[test])


@pytest.mark.long
@pytest.mark.parametrize("back_end", OLD_STACK_MUTATIONS)
def test_a_lost_state_is_caught_on_the_old_stack(tmp_path, back_end):
    project = generate(tmp_path, **BACK_ENDS[back_end])
    assert_fails(
        project,
        "test_the_learner_replays",
        "tests/test_training.py",
        *OLD_STACK_MUTATIONS[back_end],
    )
