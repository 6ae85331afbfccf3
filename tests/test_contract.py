"""Runs tests/contract inside a generated project: one process, and one Ray, per back end."""

import os

import pytest

from helpers import ROOT, environment, python

# TensorFlow is slow, and shares the code of these with torch on the old stack.
_FILES = "lost_work", "evaluation", "rllib_settings", "commands", "monitoring", "warm_starts"
SHARED = f"({' or '.join(f'test_{name}.py' for name in _FILES)}) and not (grad_clip or nan_loss)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("back_end", "chosen"),
    [
        pytest.param("torch-new", "", id="torch-new"),
        pytest.param("games", "test_seats.py or test_games.py", id="games"),
        pytest.param("torch-old", "", id="torch-old"),
        pytest.param("tensorflow", f"not ({SHARED})", id="tensorflow"),
        pytest.param("tensorflow", SHARED, id="the rest on tensorflow", marks=pytest.mark.long),
    ],
)
def test_the_contract(project_for, back_end, chosen):
    project = project_for(back_end)
    path = os.pathsep.join(map(str, [project / "src", project / "tests", ROOT / "tests"]))
    variables = environment(project, PYTHONPATH=path, BACK_END=back_end)
    options = ROOT / "tests/contract", "-q", "--tb=short", "-k", chosen
    done = python(project, "-m", "pytest", *options, env=variables, timeout=3600)
    print(done.stdout.splitlines()[-1])
