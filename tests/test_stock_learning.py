"""In a stock config each model learns the stub, whose env raises on an illegal action."""

import pytest

from helpers import BACK_ENDS, with_stock_ray

pytestmark = pytest.mark.long


@pytest.fixture
def run(project, tmp_path, monkeypatch):
    def run(back_end, algorithm, *arguments):
        monkeypatch.setenv("STOCK", f"{back_end} {algorithm} {project}/src/my_agent/env.py")
        unused = "TORCH" if back_end == "tensorflow" else "TF"
        return with_stock_ray(tmp_path, *arguments, unused=unused, timeout=1800).stdout

    return run


@pytest.mark.parametrize(
    ("back_end", "algorithm", "goal", "budget"),
    [*((name, "PPO", 0.9, 100_000) for name in BACK_ENDS), ("torch-new", "DQN", 0.8, 60_000)],
)
def test_it_learns(run, back_end, algorithm, goal, budget):
    score, steps = map(float, run(back_end, algorithm, "tests/stock.py", goal, budget).split()[-2:])
    print(f"RESULT {back_end} {algorithm}: {score:.3g} after {steps:.0f} steps")
    assert score >= goal and steps <= budget


@pytest.mark.parametrize(
    ("back_end", "algorithm"),
    [
        *((name, "PPO") for name in BACK_ENDS),
        *(("torch-new", a) for a in ("APPO", "IMPALA", "DQN")),
    ],
)
def test_doctor_finds_no_fault(run, back_end, algorithm):
    output = run(back_end, algorithm, "-m", "scaffold", "doctor", "tests/stock.py:on_the_stub")
    assert "FAULT" not in output and "not checked" not in output
