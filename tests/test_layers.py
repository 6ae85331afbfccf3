"""The runtime's imports run one way, load only what is needed, and leave RLlib as it was."""

import ast
import graphlib
import importlib.util
import json
import re

import pytest

import masked_rnn

from helpers import ROOT, environment, python

RUNTIME = ROOT / "masked_rnn"
FILES = sorted(RUNTIME.rglob("*.py"))
ABOVE_ALL = {"__init__", "testing"}
RLLIBS_VARIABLES = ("RLLIB_", "RAY_", "TF_USE_LEGACY_KERAS")

IMPORT_NETWORK_THEN_AGENT = """
import importlib, sys
for name in ["my_agent.network.model", *sys.argv[1:]]:
    importlib.import_module(name)
print(*sys.modules)
from my_agent import Agent
Agent.project.framework
print(*sys.modules)
"""
IMPORT_RAY_THEN_ALL = """
import importlib, json, os, sys
import ray.rllib
print(json.dumps(dict(os.environ)))
for name in sys.argv[1:]:
    importlib.import_module(name)
print(json.dumps(dict(os.environ)))
"""


def module_of(file):
    return ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def layer_of(file):
    return file.relative_to(RUNTIME).parts[0].removesuffix(".py")


LAYERS = set(map(layer_of, FILES))


def layers_imported_by(file):
    """Inside functions and for type checkers too."""
    package, names = module_of(file.with_name("__init__.py")), []
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    found = {name.split(".")[1] for name in names if name.startswith("masked_rnn.")}
    public = {getattr(masked_rnn, name).__module__.split(".")[1] for name in found - LAYERS}
    return (found & LAYERS | public) - {layer_of(file)}


def test_imports_run_one_way_by_the_table_of_the_design():
    table = (ROOT / "docs/design.md").read_text().split("| in `masked_rnn/` |")[1].split("\n\n")[0]
    rows = [re.findall(r"`(\w+)(?:/|\.py)`", line.split("|")[1]) for line in table.splitlines()[2:]]
    depths = {layer: depth for depth, row in enumerate([ABOVE_ALL, *rows]) for layer in row}
    assert set(depths) == LAYERS

    order = graphlib.TopologicalSorter()
    for file in (file for file in FILES if layer_of(file) not in ABOVE_ALL):
        imported = layers_imported_by(file)
        above = {layer for layer in imported if depths[layer] < depths[layer_of(file)]}
        assert not above, f"{file} imports {above}"
        order.add(layer_of(file), *imported)
    order.prepare()  # raises if those of one row import each other


@pytest.mark.slow
@pytest.mark.parametrize(
    ("back_end", "framework", "other"),
    [("torch-new", "torch", "tensorflow"), ("tensorflow", "tensorflow", "torch")],
)
def test_a_network_needs_only_its_framework_and_an_agent_no_ray(
    project_for, back_end, framework, other
):
    parts = [module_of(file) for file in FILES if layer_of(file) in (framework, "common")]
    output = python(project_for(back_end), "-c", IMPORT_NETWORK_THEN_AGENT, *parts).stdout
    with_network, with_agent = (set(line.split()) for line in output.splitlines()[-2:])
    assert framework in with_network
    assert not with_network & {"ray", "gymnasium", "pydantic"}
    assert not with_agent & {"ray", other, "masked_rnn.commands"}


@pytest.mark.slow
def test_no_import_changes_a_variable_that_rllib_reads():
    clean = {k: v for k, v in environment(ROOT).items() if not k.startswith(RLLIBS_VARIABLES)}
    output = python(ROOT, "-c", IMPORT_RAY_THEN_ALL, *map(module_of, FILES), env=clean).stdout
    before, after = (
        {k: v for k, v in json.loads(line).items() if k.startswith(RLLIBS_VARIABLES)}
        for line in output.splitlines()[-2:]
    )
    assert after == before
