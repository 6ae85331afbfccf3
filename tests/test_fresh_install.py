"""A generated project installs from its own pyproject.toml, and needs no other framework."""

import os
import shlex
import subprocess
import sys

import pytest

from helpers import BACK_ENDS, ROOT, generate, metrics


@pytest.mark.long
@pytest.mark.online
@pytest.mark.parametrize(
    ("back_end", "absent"), [("tensorflow", "torch"), ("torch-new", "tensorflow")]
)
def test_it_installs_and_trains_in_a_fresh_environment(tmp_path, back_end, absent):
    project, scripts = generate(tmp_path / "project", **BACK_ENDS[back_end]), tmp_path / "venv/bin"
    variables = {
        k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "TF_", "RLLIB_"))
    }

    def run(*line):
        return subprocess.check_output(line, cwd=project, env=variables, text=True)

    run(sys.executable, "-m", "venv", scripts.parent)
    run(scripts / "pip", "install", "-q", "-c", ROOT / "constraints.txt", ".")
    assert f"\n{absent}==" not in run(scripts / "pip", "freeze")
    sandbox = shlex.split(os.getenv("RUN", ""))
    run(
        *sandbox,
        scripts / "my_agent",
        "train",
        "--steps",
        "4k",
        "--out",
        "run",
        "--set",
        "train.workers=1",
    )
    assert metrics(project / "run")[-1]["steps"] >= 4000
    assert "illegal actions  0" in run(scripts / "my_agent", "evaluate", "run")
