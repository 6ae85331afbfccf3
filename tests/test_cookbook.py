"""Each broken script fails as its page says, each fixed twin works, and the stated limits hold."""

import json
from pathlib import Path

import pytest

from scaffold.cookbook import all_recipes
from scaffold.recipe_search import recipes_for, words_of

from helpers import long_but, with_stock_ray

pytestmark = pytest.mark.slow

RECIPES = {recipe.name: recipe for recipe in all_recipes()}
OF_TF = [name for name, recipe in RECIPES.items() if "TensorFlow" in recipe.where]


def run(recipe, script, home, status):
    unused = "TORCH" if recipe.name in OF_TF else "TF"
    module = f"gallery.cookbook.{recipe.name}.{script}"
    return with_stock_ray(home, "-m", module, unused=unused, status=status, timeout=600)


def assert_fails_as_its_page_says(recipe, output):
    for line in recipe.today.splitlines():
        assert words_of(line) in words_of(output), output[-3000:]
    # The whole log, with its warnings and lines of source, adds no recipe, and leads to this one.
    names = [fitting.name for fitting in recipes_for(output)]
    assert set(names) <= {fitting.name for fitting in recipes_for(recipe.today)}, recipe.name
    assert recipe.name in (names if recipe.silent else names[:1])


def test_every_broken_script_of_torch(tmp_path):
    modules = {f"gallery.cookbook.{name}.broken": name for name in RECIPES if name not in OF_TF}
    done = with_stock_ray(tmp_path, Path(__file__).with_name("forked.py"), tmp_path, *modules)
    assert json.loads(done.stdout.splitlines()[-1]) == dict.fromkeys(modules, 1)
    for module, name in modules.items():
        assert_fails_as_its_page_says(RECIPES[name], (tmp_path / module).read_text())


@pytest.mark.parametrize("name", long_but(RECIPES, *OF_TF))
def test_a_broken_script_alone(name, tmp_path):
    """Those of TensorFlow choose their Keras, and so cannot share its import."""
    assert_fails_as_its_page_says(RECIPES[name], run(RECIPES[name], "broken", tmp_path, 1).stderr)


@pytest.mark.long  # most of them learn a task
@pytest.mark.parametrize("name", RECIPES)
def test_fixed(name, tmp_path):
    done = run(RECIPES[name], "fixed", tmp_path, status=0)
    assert done.stdout.strip() and not recipes_for(done.stderr)


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in RECIPES if RECIPES[name].with_our_model])
def test_with_our_model(name, tmp_path):
    last = run(RECIPES[name], "with_our_model", tmp_path, status=0).stdout.split()[-1]
    print(f"RESULT {name}: {last}")
    assert float(last) >= 0.8  # of 1; with no memory, a third or a half


@pytest.mark.long
def test_what_the_pages_say_of_rllibs_own_models(tmp_path):
    """The recipes' limits and their faults that are gone, and docs/comparison.md."""
    output = with_stock_ray(tmp_path, Path(__file__).with_name("rllibs_own.py")).stdout
    found = json.loads(output.splitlines()[-1])

    assert abs(found["lstm"]) < 1e-6 and abs(found["lstm, previous action, plain int"]) < 1e-6
    assert "input_size should be of type int, got: int64" in found["lstm, previous action"]
    assert "too many indices for tensor of dimension 1" in found["attention, 1 previous"]
    assert 0.005 < found["attention, 2 previous"] < 0.05

    assert found["example, Discrete"] == found["example, MultiDiscrete"] == "learned"
    assert found["example, other keys"] == "KeyError: 'observations'"
    assert "No default encoder config for obs space=Tuple" in found["example, Tuple"]
    assert "'Tensor' object has no attribute 'pop'" in found["example, one batch twice"]

    assert found["MultiDiscrete, likeliest action"] == found["old stack, Dict action"] == "runs"
    assert found["old stack, turns"] == "runs"
    assert "_disable_action_flattening" in found["old stack, previous Dict action"]


def test_sb3_contrib_has_a_mask_or_memory_but_not_both():
    import inspect

    from sb3_contrib import MaskablePPO, RecurrentPPO

    assert "action_masks" in inspect.signature(MaskablePPO.predict).parameters
    assert not any("Lstm" in name for name in MaskablePPO.policy_aliases)
    assert all("Lstm" in name for name in RecurrentPPO.policy_aliases)
    assert "action_mask" not in inspect.getsource(RecurrentPPO)
