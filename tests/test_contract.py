"""tests/contract on the other back ends, each in a process of its own."""

import pytest

from helpers import ROOT, environment, python


@pytest.mark.slow
@pytest.mark.parametrize("back_end", ["tensorflow", "torch-old"])
@pytest.mark.parametrize("part", ["its adapters", pytest.param("the rest", marks=pytest.mark.long)])
def test_the_contract(back_end, part):
    marked = f"{back_end.replace('-', '_')} and not long"
    chosen = marked if part == "its adapters" else f"not ({marked})"
    options = "tests/contract", "-q", "--tb=short", "-p", "no:cacheprovider", "-m", chosen
    variables = environment(ROOT, BACK_END=back_end)
    done = python(ROOT, "-m", "pytest", *options, env=variables, timeout=3600)
    print(done.stdout.splitlines()[-1])
