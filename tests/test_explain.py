"""`explain` finds each recipe from its error as people paste it."""

import io
import json
import random
import re
import sys
import textwrap

import pytest

from scaffold.__main__ import main
from scaffold.cookbook import COOKBOOK, all_recipes
from scaffold.recipe_search import recipes_about, recipes_for

RECIPES = all_recipes()
ILLEGAL_ON_NEW_STACK = ["empty_mask", "mask_lost_in_evaluation", "model_not_used"]
PREFIXES = [
    "(RolloutWorker pid=4711) ",
    "\x1b[36m(SingleAgentEnvRunner pid=12, ip=10.0.0.7)\x1b[0m ",
    "(pid=99) ",
    "(PPO pid=3) (RolloutWorker pid=4) ",
    "> ",
]


def names(text):
    return [recipe.name for recipe in recipes_for(text) or recipes_about(text)]


def pasted_forms(message, rng):
    renumbered = re.sub(r"\b\d+\b", lambda _: str(rng.randrange(10**5)), message)
    yield from (message, renumbered, message.upper(), json.dumps(renumbered))
    for prefix in PREFIXES:
        lines = ["Traceback (most recent call last):", '  File "train.py", line 3, in <module>']
        lines += textwrap.wrap(renumbered, rng.randrange(40, 70), break_on_hyphens=False)
        yield "\r\n".join(prefix + line for line in lines) + " [repeated 3x across cluster]"


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.name)
def test_every_wording_is_found_however_it_is_pasted(recipe):
    rng = random.Random(0)
    for message in (recipe.title, recipe.today, *recipe.reported, *recipe.older):
        for text in pasted_forms(message, rng):
            assert recipe in recipes_for(text), text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("input.size(-1) must be equal to input_size", {"lstm_overwritten", "mask_size"}),
        (
            "my agent takes illegal actions",
            {*ILLEGAL_ON_NEW_STACK, "swapped_keys", "mask_before_core"},
        ),
        ("IndexError: list index out of range", {"mask_broadcast", "no_state", "time_axis"}),
        (
            "in _process_policy_eval_results\nIndexError: list index out of range",
            {"mask_broadcast"},
        ),
        ("Default action distribution for action space ... not supported!", {"multi_discrete"}),
        ("keras 3", {"keras_3"}),
        ("the loss is NaN", {"minus_infinity", "nan_in_training"}),
        ('File "a.py", line 1, in f\n  x[3]\nIndexError: list index out of range', set()),
        ("AttributeError: 'NoneType' object has no attribute 'items'", {"outside_space"}),
        ("ZeroDivisionError: division by zero", set()),
        ('File "/home/me/invalid_actions/empty_mask.py", line 1\nKeyError: 3', set()),
        ("SAC with discrete actions is slow", set()),
        ("How to export the policy model to ONNX", set()),
        ("Custom environment observation normalization with MeanStdFilter", set()),
        ("PPO entropy goes to zero and the policy collapses", set()),
        ("Training is slow with many env runners", set()),
        ("multi-agent self-play league with shared critic", set()),
        ("ValueError", set()),
        ("the", set()),
        ("12345 ???", set()),
    ],
)
def test_all_that_fit_and_no_others(text, expected):
    assert set(names(text)) == expected


def test_the_closest_comes_first():
    assert names(next(r.title for r in RECIPES if r.name == "lstm_overwritten"))[0] == (
        "lstm_overwritten"
    )
    assert names("illegal actions when the mask is all zeros")[0] == "empty_mask"


def traceback(message, *frames):
    lines = ('  File "/ray/rllib/{}.py", line 1, in {}'.format(*f.split(":")) for f in frames)
    return "\n".join(["Traceback (most recent call last):", *lines, message])


SIZES = "RuntimeError: The size of tensor a (4) must match the size of tensor b (196)"
LOGITS = "ValueError: Expected parameter logits (Tensor of shape ({}, 13)) of distribution"
ILLEGAL = "ValueError: illegal action 3"


@pytest.mark.parametrize(
    ("message", "frames", "expected"),
    [
        (SIZES, [], ["mask_size", "time_axis"]),
        (f"{SIZES} at non-singleton dimension 0", [], ["time_axis", "mask_size"]),
        (SIZES, ["appo_torch_policy:loss"], ["time_axis"]),
        (SIZES, ["torch_rl_module:forward_train"], ["time_axis"]),
        (LOGITS.format(1), [], ["nan_logits", "nan_in_training"]),
        (LOGITS.format(280), [], ["nan_in_training", "nan_logits"]),
        (LOGITS.format(1), ["torch_policy_v2:learn_on_batch"], ["nan_in_training"]),
        (ILLEGAL, ["single_agent_env_runner:sample"], ILLEGAL_ON_NEW_STACK),
    ],
)
def test_frames_rule_recipes_out_and_clues_rank_the_rest(message, frames, expected):
    found = names(traceback(message, *frames))
    assert (sorted(found) if message == ILLEGAL else found) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("compute_single_action", "compute_single_action"),
        ("my LSTM crashes in a turn-based game", "turn_based"),
        ("[RLlib] Hierarchical Environment not Compatible with Stateful RLModules", "turn_based"),
        ("use_lstm seems not working when using a custom_model", "flags_ignored"),
        ("[RLlib] Fix action masking example", "stock_example"),
        ("RNN sequencing is incorrect", "time_axis"),
        ("gradients explode, and the weights are all NaN", "nan_in_training"),
        ("action masking is not working", "model_not_used"),
        ("DQN chooses invalid action although masked", "masked_dqn"),
        ("How to use parametric actions in Rainbow", "masked_dqn"),
    ],
)
def test_a_symptom_in_plain_words(words, expected):
    assert names(words)[0] == expected


def test_it_prints_the_best_whole_and_says_when_it_is_unsure(capsys):
    assert main(["explain", "input.size(-1)", "must be equal to input_size"]) == 0
    output = capsys.readouterr().out
    assert output.startswith("Unsure: 2 recipes fit") and output.count("## The fix") == 1
    assert "lstm_overwritten" in output and "mask_size" in output
    main(["explain", "agents that take turns"])
    assert capsys.readouterr().out.startswith("Unsure: no recipe has that message")
    main(["explain", "URI has empty scheme"])
    assert "Unsure" not in capsys.readouterr().out


@pytest.mark.parametrize(
    "frame",
    [
        "File ~/ray/rllib/ppo_torch_policy.py:85, in PPOTorchPolicy.loss(self, model)",
        "/ray/rllib/ppo_torch_policy.py in loss(self, model)",
        "\x1b[0;32m/ray/rllib/ppo_torch_policy.py\x1b[0m in \x1b[0;36mloss\x1b[0m(self)",
        'File "C:\\ray\\rllib\\ppo_torch_policy.py", line 85, in loss',
    ],
)
def test_frames_as_notebooks_and_windows_show_them(frame):
    assert names(f"{frame}\n{SIZES}") == ["time_axis"]


def test_the_last_error_counts_most(capsys):
    warnings = "RuntimeWarning: invalid value encountered in divide\n| nan | nan |\n"
    full_disk = traceback("OSError: No space left on device", "algorithm:save")
    assert names(warnings + full_disk) == []
    earlier = traceback("ArrowInvalid: URI has empty scheme", "algorithm:save") + "\n"
    assert names(earlier + traceback("KeyError: 'state_in'", "encoder:_forward"))[0] == "no_state"
    main(["explain", earlier + full_disk])
    assert capsys.readouterr().out.startswith("Unsure")


def test_a_warning_or_the_mask_tells_why_an_action_was_illegal():
    warning = "WARNING You have setup a RLModuleSpec (via calling `config.rl_module(...)`)\n"
    assert names(warning + traceback(ILLEGAL, "rollout_worker:sample"))[0] == "model_not_used"
    assert names("Invalid action sent to env! valid_actions=[0. 0. 0.]")[0] == "empty_mask"


def test_tensorflows_warning_of_every_traced_loss_marks_no_log():
    warning = "WARNING {}_utils.py:800 -- KL divergence is non-finite, this will likely destabilize"
    assert recipes_for(f"Started Ray.\n{warning.format('tf')}") == []
    assert names(f"Started Ray.\n{warning.format('torch')}") == ["nan_in_training"]
    assert names(warning.format("tf")) == ["nan_in_training"]


def test_a_vague_sign_is_unsure_and_needs_rllib_among_the_frames(capsys):
    message = "ValueError: cannot reshape array of size 7 into shape (2,3)"
    main(["explain", message])
    assert capsys.readouterr().out.startswith("Unsure: time_axis fits")
    assert names(f'File "plot.py", line 3, in draw\n{message}') == []


def test_a_log_of_one_huge_word():
    assert names("deadbeef" * 32_000) == []


def test_a_fault_that_is_gone_is_said_to_be(capsys):
    main(["explain", "'super' object has no attribute '_compute_values'"])
    assert capsys.readouterr().out.startswith("Older versions of RLlib raised this")


def test_only_the_end_of_a_huge_log_is_read(monkeypatch, capsys):
    log = b"URI has empty scheme\n" + b"iteration 7\n" * 100_000 + b"assert seq_lens is not None"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(log)))
    assert main(["explain", "-"]) == 0
    output = capsys.readouterr()
    assert "no_state" in output.out and "relative_checkpoint" not in output.out
    assert "Only the last 256 kB" in output.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_standard_input(monkeypatch, capsys, encoding):
    data = "ArrowInvalid: URI has empty scheme: 'modèle'".encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert main(["explain", "-"]) == 0
    assert "relative_checkpoint" in capsys.readouterr().out


def test_no_fit_and_no_text(monkeypatch, capsys):
    assert main(["explain", "KeyError: 'banana'"]) == 1
    output = capsys.readouterr()
    assert not output.out and "No recipe fits" in output.err
    assert main(["explain", " "]) == 2
    monkeypatch.setattr(sys, "stdin", None)  # as Python has it when it is closed
    assert main(["explain", "-"]) == 2


def test_every_folder_is_a_whole_recipe():
    folders = {file.parent for file in COOKBOOK.glob("*/*.py")}
    assert folders == {recipe.folder for recipe in RECIPES}
    assert all(recipe.difference() for recipe in RECIPES)
