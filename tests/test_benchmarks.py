"""The benchmarks still run. What they measure is not judged here."""

import pytest

from benchmarks.__main__ import SUITES

from helpers import ROOT, python


@pytest.mark.long
@pytest.mark.parametrize("suite", ["main", "games", "acting", "serving", "rows", "start", "taxi"])
def test_a_suite_prints_a_figure_in_each_row(suite):
    table = python(ROOT, "-m", "benchmarks", suite, "--repeats=1").stdout
    figures = dict(line.strip("| ").split(" | ")[:2] for line in table.strip().splitlines()[2:])
    assert list(figures) == list(SUITES[suite])
    assert all(float(figure.replace(",", "")) > 0 for figure in figures.values())
