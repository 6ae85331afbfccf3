"""What users stored with a release still opens. Add a folder for a new format; never edit one."""

import json
import shutil

import numpy as np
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

# For runs on the stub, on `tables.Puzzle`, and on `envs.Sparse`, which gets outliers.
LOGITS = """
import sys, tomllib
import numpy as np
from my_agent import Agent
from envs import Sparse

env = tomllib.load(open(f"{sys.argv[1]}/config.toml", "rb"))["env"]
agent = Agent.load(sys.argv[1])
state = agent.initial_state()
for step in range(6):
    parts, mask = {"observations": np.eye(8)[step], "tasks": np.eye(8)[7 - step]}, np.ones(7)
    if env["id"] == "envs:Sparse":
        parts, mask = Sparse(**env["kwargs"]).reset(seed=step)[0], np.ones(3)
        parts["observations"]["cue"] *= 10.0**step
        parts["observations"]["planes"] *= 5 * step
    if env["id"] == "tables:Puzzle":
        from tables import Puzzle
        parts, info = Puzzle(**env["kwargs"]).reset(seed=step)
        mask = info["action_mask"]
    decision = agent.step(parts, state, reward=step / 10, mask=mask)
    state = decision.state
print(decision.logits.tolist())
"""
# For a run on `games.Relay`, whose roles have different spaces.
SEATS_LOGITS = """
import sys
import numpy as np
from my_agent import Agent

logits = []
for player in "abc":
    agent = Agent.load(sys.argv[1], player=player)
    state, mask = agent.initial_state(), None if player == "c" else np.ones(3)
    for step in range(3):
        decision = agent.step(np.full(1 + (player == "c"), step, np.float32), state, mask=mask)
        state = decision.state
    logits += decision.logits.tolist()
print(logits)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/stored/*/*/")), ids=lambda p: f"{p.parent.name}-{p.name}"
)
def test_a_stored_run_acts_as_it_did_and_resumes(tmp_path, stored):
    generate(tmp_path, **yaml.safe_load((stored.parent / "answers.yml").read_text()))
    for file in (ENVS, TABLES, GAMES):
        shutil.copy(file, tmp_path)
    script = SEATS_LOGITS if stored.name == "relay" else LOGITS
    run = shutil.copytree(stored, tmp_path / "run")

    def assert_same_logits():
        logits = json.loads(python(tmp_path, "-c", script, run).stdout)
        np.testing.assert_allclose(logits, json.loads((run / "logits.json").read_text()), atol=1e-5)

    assert_same_logits()
    if stored.name == "sparse":  # saved anew in today's format, it keeps its scaling
        command(tmp_path, "train", "--out", run, "--resume")
        assert_same_logits()
    steps = metrics(stored)[-1]["steps"] + 1
    command(tmp_path, "train", "--out", run, "--resume", "--steps", steps)
    assert metrics(run)[:-1] == metrics(stored)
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
