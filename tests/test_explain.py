"""`explain` finds each recipe from its error as people paste it."""

import io
import json
import random
import re
import sys
import textwrap

import pytest

from scaffold.__main__ import main
from scaffold.cookbook import COOKBOOK, all_recipes, recipes_for

RECIPES = all_recipes()
PREFIXES = [
    "(RolloutWorker pid=4711) ",
    "\x1b[36m(SingleAgentEnvRunner pid=12, ip=10.0.0.7)\x1b[0m ",
    "(pid=99) ",
    "(PPO pid=3) (RolloutWorker pid=4) ",
    "> ",
]


def names(text):
    return [recipe.name for recipe in recipes_for(text)]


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
    for message in (recipe.title, recipe.today, *recipe.reported):
        for text in pasted_forms(message, rng):
            assert recipe.name in names(text), text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("input.size(-1) must be equal to input_size", {"lstm_overwritten", "mask_size"}),
        (
            "my agent takes illegal actions",
            {"swapped_keys", "mask_before_core", "empty_mask", "mask_lost_in_evaluation"},
        ),
        ("IndexError: list index out of range", {"mask_broadcast"}),
        (
            "in _process_policy_eval_results\nIndexError: list index out of range",
            {"mask_broadcast"},
        ),
        ("Default action distribution for action space ... not supported!", {"multi_discrete"}),
        ("keras 3", {"keras_3"}),
        ("compute_single_action", {"compute_single_action"}),
        ("the loss is NaN", {"minus_infinity"}),
        ('File "a.py", line 1, in f\n  x[3]\nIndexError: list index out of range', set()),
        ("AttributeError: 'NoneType' object has no attribute 'items'", set()),
        ("ZeroDivisionError: division by zero", set()),
        ('File "/home/me/invalid_actions/empty_mask.py", line 1\nKeyError: 3', set()),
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


def test_it_prints_each_recipe_whole(capsys):
    assert main(["explain", "input.size(-1)", "must be equal to input_size"]) == 0
    output = capsys.readouterr().out
    assert output.startswith("2 recipes fit") and output.count("## The fix") == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_standard_input(monkeypatch, capsys, encoding):
    data = "ArrowInvalid: URI has empty scheme: 'modèle'".encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert main(["explain", "-"]) == 0
    assert "relative_checkpoint" in capsys.readouterr().out


def test_no_fit_and_no_text(capsys):
    assert main(["explain", "KeyError: 'banana'"]) == 1
    output = capsys.readouterr()
    assert not output.out and "No recipe fits" in output.err
    assert main(["explain", " "]) == 2


def test_every_folder_is_a_whole_recipe():
    folders = {file.parent for file in COOKBOOK.glob("*/*.py")}
    assert folders == {recipe.folder for recipe in RECIPES}
    assert all(recipe.difference() for recipe in RECIPES)
