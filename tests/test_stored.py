"""What users stored with a release still opens. Add a folder for a new format; never edit one."""

import json
import shutil

import numpy as np
import pytest
import yaml

from helpers import ROOT, command, generate, metrics, python

LOGITS = """
import sys
import numpy as np
from my_agent import Agent

agent = Agent.load(sys.argv[1])
state = agent.initial_state()
for step in range(6):
    parts = {"observations": np.eye(8)[step], "tasks": np.eye(8)[7 - step]}
    decision = agent.step(parts, state, reward=step / 10, mask=np.ones(7))
    state = decision.state
print(decision.logits.tolist())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/stored/*/*/")), ids=lambda p: f"{p.parent.name}-{p.name}"
)
def test_a_stored_run_acts_as_it_did_and_resumes(tmp_path, stored):
    generate(tmp_path, **yaml.safe_load((stored.parent / "answers.yml").read_text()))
    run = shutil.copytree(stored, tmp_path / "run")
    logits = json.loads(python(tmp_path, "-c", LOGITS, run).stdout)
    np.testing.assert_allclose(logits, json.loads((run / "logits.json").read_text()), atol=1e-5)
    command(
        tmp_path, "train", "--out", run, "--resume", "--steps", metrics(stored)[-1]["steps"] + 1
    )
    assert metrics(run)[:-1] == metrics(stored)
