"""What users stored with a release still opens. Add a folder for a new format; never edit one."""

import json
import shutil

import numpy as np
import pytest
import yaml

from helpers import ENVS, ROOT, command, generate, metrics, python

# For runs on the stub, and on `envs.Sparse`, which gets outliers.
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
    decision = agent.step(parts, state, reward=step / 10, mask=mask)
    state = decision.state
print(decision.logits.tolist())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/stored/*/*/")), ids=lambda p: f"{p.parent.name}-{p.name}"
)
def test_a_stored_run_acts_as_it_did_and_resumes(tmp_path, stored):
    generate(tmp_path, **yaml.safe_load((stored.parent / "answers.yml").read_text()))
    shutil.copy(ENVS, tmp_path)
    run = shutil.copytree(stored, tmp_path / "run")

    def assert_same_logits():
        logits = json.loads(python(tmp_path, "-c", LOGITS, run).stdout)
        np.testing.assert_allclose(logits, json.loads((run / "logits.json").read_text()), atol=1e-5)

    assert_same_logits()
    if stored.name == "sparse":  # saved anew in today's format, it keeps its scaling
        command(tmp_path, "train", "--out", run, "--resume")
        assert_same_logits()
    steps = metrics(stored)[-1]["steps"] + 1
    command(tmp_path, "train", "--out", run, "--resume", "--steps", steps)
    assert metrics(run)[:-1] == metrics(stored)
