"""What users stored with a release still opens. Add a folder for a new format; never edit one."""

import shutil

import pytest
import yaml

from helpers import (
    ENVS,
    GAMES,
    ROOT,
    SMALL,
    TABLES,
    command,
    generate,
    metrics,
    python,
    replace_in,
    sets,
)

STORED = ROOT / "tests/stored"
STORED_RUNS = ROOT / "tests/in_project/stored_runs.py"


@pytest.mark.slow
def test_every_stored_run_acts_as_it_did_exports_and_resumes(tmp_path):
    # Only the first format's runs need the stub that they were trained on.
    generate(tmp_path, **yaml.safe_load((STORED / "v1/answers.yml").read_text()))
    for file in (ENVS, TABLES, GAMES):
        shutil.copy(file, tmp_path)
    runs = sorted(shutil.copytree(STORED, tmp_path / "runs").glob("*/*/"))
    assert {"v1", "v2", "v3"} <= {run.parent.name for run in runs}
    shutil.copy(STORED_RUNS, tmp_path)
    python(tmp_path, STORED_RUNS.name, "check", *runs)
    for run in runs:
        assert metrics(run)[:-1] == metrics(STORED / run.relative_to(tmp_path / "runs"))
        assert "anchor = 0.0" in (run / "config.toml").read_text()
        assert "anchor" not in (run / "resumes.jsonl").read_text()


OWN_SETTINGS = """
from pydantic import Field

class CustomSettings(BaseModel, extra="forbid", frozen=True):
    decay: float = Field(0.5, alias="lambda")
    note: str | None = None
    gone: int = 1
"""


@pytest.mark.slow
def test_a_run_outlives_changes_to_its_own_settings(tmp_path):
    file = generate(tmp_path) / "src/my_agent/custom.py"
    file.write_text(file.read_text() + OWN_SETTINGS)
    command(tmp_path, "train", "--out", "run", "--steps", 1, *sets(*SMALL, "custom.lambda=0.1"))
    replace_in(file, "gone: int", "new: int")
    replace_in(tmp_path / "run/config.toml", "[train]", "[train]\nretired = 1")

    command(tmp_path, "evaluate", "run", "--episodes", 1)
    notices = command(tmp_path, "train", "--out", "run", "--resume", "--set=custom.new=2").stderr
    for words in ("has custom.gone", "has train.retired", "custom.new changes from 1 to 2"):
        assert words in notices
    assert "lambda = 0.1" in (tmp_path / "run/config.toml").read_text()
