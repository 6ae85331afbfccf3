"""With the same weights, the torch and TensorFlow networks compute the same."""

import os

import pytest

from helpers import environment, python

# Writes this project's own weights and outputs, and checks those that another project wrote.
SCRIPT = """
import sys
from pathlib import Path
import numpy as np
from my_agent.network.model import Network
from my_agent.network.runtime import numpy_forward
from my_agent.network.weights import get_weights, set_weights
from invariants import BATCH, part, random_observations, scrambled_network
from specs import CORE_NAMES, rich_spec

def outputs(network):
    forward, x = numpy_forward(network), random_observations(network.spec)
    first = forward(x, np.zeros((BATCH, network.state_size), np.float32))
    second = forward(part(x, steps=slice(1)), first[2])
    return np.concatenate([a.ravel() for a in (*first, *second)])

mine, theirs = map(Path, sys.argv[1:])
mine.mkdir(exist_ok=True)
for core in CORE_NAMES:
    for choices in [(4, 3), ()]:
        name, network = f"{core}{len(choices)}.npz", scrambled_network(rich_spec(core, choices))
        np.savez(mine / name, outputs=outputs(network), **get_weights(network))
        if theirs.exists():
            stored = dict(np.load(theirs / name))
            expected = stored.pop("outputs")
            assert set(stored) == set(get_weights(network))
            set_weights(network, stored)
            print(np.abs(outputs(network) - expected).max())
"""


@pytest.mark.slow
def test_weights_move_both_ways_and_give_the_same_outputs(project_for, tmp_path):
    gaps = []
    for mine, theirs in [
        ("torch-new", "tensorflow"),
        ("tensorflow", "torch-new"),
        ("torch-new", "tensorflow"),
    ]:
        project = project_for(mine)
        path = os.pathsep.join([str(project / "src"), str(project / "tests")])
        variables = environment(project, PYTHONPATH=path)
        gaps += python(
            project, "-c", SCRIPT, tmp_path / mine, tmp_path / theirs, env=variables
        ).stdout.split()
    print("largest gap:", max(map(float, gaps)))
    assert len(gaps) == 20 and all(float(gap) < 1e-4 for gap in gaps)
