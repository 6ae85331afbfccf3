"""Runs tests/contract inside a generated project: one process, and one Ray, per back end."""

import os

import pytest

from helpers import BACK_ENDS, ROOT, environment, python


@pytest.mark.slow
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_the_contract(project_for, back_end):
    project = project_for(back_end)
    path = os.pathsep.join(map(str, [project / "src", project / "tests", ROOT / "tests"]))
    variables = environment(project, PYTHONPATH=path, BACK_END=back_end)
    done = python(
        project, "-m", "pytest", ROOT / "tests/contract", "-q", "--tb=short", env=variables
    )
    print(done.stdout.splitlines()[-1])
