"""Each generated test fails when its invariant is broken on purpose, and only then."""

import re
import shutil
from typing import NamedTuple

import pytest

from helpers import BACK_ENDS, ROOT, command, generate, python, replace_in


class Mutation(NamedTuple):
    test: str  # a part of the name of the one that must fail
    file: str  # in the project's src/, where a copy of the runtime is put if it is to be broken
    old: str
    new: str
    project: str = "torch-new"


PROJECTS = BACK_ENDS | {
    "pick": {"action_space": "pick"},
    "composite": {"action_space": "composite"},
    "games": {"players": "multi"},
}
MODEL, CORES, MASKING = (f"my_agent/network/{name}.py" for name in ("model", "cores", "masking"))
WHERE = "torch.where(mask > 0, logits.clamp(illegal / 2, -illegal / 2), illegal)"
CORE, TF_CORE = "features, state = self.core.over(real, x, state)", "x, state = self.core(x, state)"
HEAD = "self.policy(x, observation)"
REMEMBERS, DRAWN, LEGAL = "a_core_remembers", "the_logits_are_those", "no_illegal_action_is"
REPLAYS, AGENT, LEARNS = "the_learner_replays", "agent_gives", "a_short_run"


def before_the_core(test, code):
    return Mutation(test, MODEL, CORE, f"{code}; {CORE}")


def after_the_head(test, code, project="torch-new"):
    return Mutation(test, MODEL, HEAD, f"{HEAD}; {code}", project)


def lstm_is_no_core(project):
    last = '"hybrid": HybridCore,\n}'
    return Mutation(REMEMBERS, CORES, last, f'{last}\nCORES["lstm"] = CORES["none"]', project)


def in_the_runtime(test, file, old, new, project="torch-new"):
    return Mutation(test, f"masked_rnn/{file}", old, new, project)


ALWAYS = {
    "lstm is no core": lstm_is_no_core("torch-new"),
    "a pick's logits are halved": after_the_head(DRAWN, "logits = logits / 2", "pick"),
    "a composite's logits are halved": after_the_head(DRAWN, "logits = logits / 2", "composite"),
}
LONG = {
    # Memory
    "the core is left out": Mutation(REMEMBERS, MODEL, CORE, "features = x"),
    "the head bypasses the core": Mutation(
        REMEMBERS,
        MODEL,
        HEAD,
        "self.policy(self.trunk(observation['obs/observations']), observation)",
    ),
    "the state is zeroed": before_the_core("stepping_equals", "state = 0 * state"),
    "the state's halves swap": Mutation(
        "stepping_equals", CORES, "cat([hidden, cell]", "cat([cell, hidden]"
    ),
    "the core gets no gradient": Mutation(
        "gradients_reach", MODEL, CORE, f"{CORE}; features = features.detach()"
    ),
    "the state is changed in place": before_the_core("inputs_are_left", "state.mul_(0.9)"),
    # Shapes and padding
    "the value is transposed": Mutation("test_shapes", MODEL, ".squeeze(-1)", ".squeeze(-1).T"),
    "episodes mix": before_the_core("episodes_in_a_batch", "x = x - x.mean(0)"),
    "steps see later ones": before_the_core("padding_changes_nothing", "x = x - x.mean(1, True)"),
    "attention sees later steps": in_the_runtime(
        "padding_changes_no_loss", "torch/attention.py", "=illegal_logit(scores.dtype)", "=0.0"
    ),
    "packed steps mix": before_the_core("skipping_the_padding", "x = x - x.mean(1, True)"),
    # Masks and heads
    "the mask is a penalty": Mutation(LEGAL, MASKING, WHERE, "logits - 1e9 * (1 - mask)"),
    "the mask is -inf": Mutation("nothing_is_nan", MASKING, "2), illegal)", "2), -torch.inf)"),
    "the mask is a logarithm": Mutation("despite_all_zero", MASKING, WHERE, "logits + mask.log()"),
    "logits are squashed": after_the_head(LEGAL, "logits = 10 * logits.tanh()"),
    "a pick's logits are doubled": after_the_head(DRAWN, "logits = logits * 2", "pick"),
    "a pick's actions are zeroed": after_the_head(DRAWN, "actions = actions * 0", "pick"),
    "a pick's actions are lost": after_the_head(DRAWN, "actions = None", "pick"),
    "a composite's Box is clipped": after_the_head(DRAWN, "actions = actions.relu()", "composite"),
    "a pick is not masked": in_the_runtime(
        LEGAL, "torch/autoregressive.py", "own = self.apply_mask(own", "(own", "pick"
    ),
    # Sets
    "a row is left out": in_the_runtime(
        "order_of_rows", "torch/sets.py", "(rows / 16).sum", "(rows / 16)[:, 1:].sum", "pick"
    ),
    "absent rows count": in_the_runtime(
        "order_of_rows", "torch/sets.py", "[..., None] > 0", "[..., None] >= 0", "pick"
    ),
    # Training
    "sequences start with no state": in_the_runtime(
        REPLAYS, "rllib/new/runner.py", ".add(self._state.", ".add(0 * self._state."
    ),
    "the state outlives its episode": in_the_runtime(
        AGENT, "rllib/new/runner.py", "self._forget(envs.done, device)", ""
    ),
    "training does not scale": in_the_runtime(
        AGENT, "rllib/env_batch.py", "ledger.normalizer.observation(", "("
    ),
    "the agent forgets": in_the_runtime(
        AGENT, "agent.py", "(State, memory,", "(State, 0 * memory,"
    ),
    "advantages are negated": in_the_runtime(
        LEARNS, "rllib/new/batched.py", "gains - gains.mean()", "gains.mean() - gains"
    ),
    "no step is taken": in_the_runtime(LEARNS, "rllib/new/learners.py", "optimizer.step()", "pass"),
    "the learner scores another action": in_the_runtime(
        REPLAYS, "rllib/new/module.py", "if Columns.ACTIONS in batch", "if False", "composite"
    ),
    "the old stack learns with no state": in_the_runtime(
        REPLAYS,
        "rllib/torch/model_v2.py",
        "[0].float()",
        "[0].float() * self.training",
        "torch-old",
    ),
    # Games
    "a seat goes on with a later state": in_the_runtime(
        REPLAYS,
        "games/trajectories.py",
        "[trajectory.before.copy()]",
        "[trajectory.memory.copy()]",
        "games",
    ),
    "seats share a memory": in_the_runtime(
        REPLAYS,
        "rllib/new/game_runner.py",
        "[seat.mind.memory for",
        "[seats[0].mind.memory for",
        "games",
    ),
    "a game takes no step": in_the_runtime(
        LEARNS, "rllib/new/learners.py", "optimizer.step()", "pass", "games"
    ),
    # TensorFlow
    "its lstm is no core": lstm_is_no_core("tensorflow"),
    "its state is zeroed": Mutation(
        "stepping_equals", MODEL, TF_CORE, f"state *= 0; {TF_CORE}", "tensorflow"
    ),
    "its core gets no gradient": Mutation(
        "gradients_reach", MODEL, TF_CORE, f"{TF_CORE}; x = tf.stop_gradient(x)", "tensorflow"
    ),
    "its logits are squashed": after_the_head(LEGAL, "logits = tf.tanh(logits)", "tensorflow"),
    "it learns with no state": in_the_runtime(
        REPLAYS,
        "rllib/tensorflow/model_v2.py",
        "(observation, before)",
        "(observation, before * tf.cast(tf.shape(observation)[1] == 1, tf.float32))",
        "tensorflow",
    ),
}
MEMORYLESS = """
from .network.cores import CORES, NoCore

CORES["plain"] = NoCore
"""


def assert_fails(project, test, file, old, new):
    if file.startswith("masked_rnn/"):
        shutil.copytree(ROOT / "masked_rnn", project / "src/masked_rnn")
    replace_in(project / "src" / file, old, new)
    output = python(project, "-m", "pytest", "-xq", "--tb=short", "-k", test, status=1).stdout
    assert "FAILED" in output and re.search("^E +(AssertionError|assert )", output, re.M), output


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*ALWAYS, *(pytest.param(n, marks=pytest.mark.long) for n in LONG)]
)
def test_a_broken_invariant_is_caught(tmp_path, name):
    *mutation, project = (ALWAYS | LONG)[name]
    assert_fails(generate(tmp_path, **PROJECTS[project]), *mutation)


@pytest.mark.long
@pytest.mark.parametrize("back_end", ["torch-new", "tensorflow"])
def test_a_critic_key_that_reaches_the_logits_is_caught(tmp_path, back_end):
    project = generate(tmp_path, branches=True, **BACK_ENDS[back_end])
    replace_in(project / "config.toml", 'branch_keys = ["tasks"]', "branch_keys = []")
    replace_in(project / "config.toml", "critic_keys = []", 'critic_keys = ["tasks"]')
    python(project, "-m", "pytest")
    leak = 'self.policy(x + observation["obs/tasks"][..., :1], observation)'
    assert_fails(project, "critics", MODEL, HEAD, leak)


@pytest.mark.long
def test_correct_edits_pass_from_any_folder_and_check_shows_their_shapes(tmp_path):
    """A deeper head with a temperature, an encoder for the env's key, a core, and an env file."""
    project = generate(tmp_path)
    model = project / "src" / MODEL
    neck = "self.neck = nn.Sequential(nn.Linear(size, 5, False), nn.Tanh())"
    head = "self.policy = parts.policy_head(spec, {}, apply_mask)"
    replace_in(model, head.format("size"), f"{neck}; {head.format(5)}")
    replace_in(model, HEAD, "self.policy(self.neck(x), observation); logits = logits / 2")
    parts = "self.pairs = nn.Linear(2, 2); self.register_buffer('unit', torch.full((6,), 0.01))"
    replace_in(model, "self.branches = nn.ModuleList(encoders)", parts)
    replace_in(model, "from torch import", "import torch\nfrom torch import")
    normed = 'torch.layer_norm(observation["obs/observations"], [6], eps=0.1) * self.unit.sqrt()'
    own = f"self.pairs(({normed}).unflatten(2, (3, 2))).flatten(2)"
    replace_in(model, "join([encode(observation) for encode in self.branches])", own)
    with (project / "src/my_agent/custom.py").open("a") as custom:
        custom.write(MEMORYLESS)
    (project / "src/my_agent/env.py").rename(project / "own.py")
    replace_in(project / "config.toml", "my_agent.env:make_env", "own.py:make_env")

    python(project / "tests", "-m", "pytest")
    report = command(project, "check").stdout
    for row in (
        r"pairs +\[B, T, 3, 2\] -> \[B, T, 3, 2\]",
        r"neck.0 +\[B, T, 64\] -> \[B, T, 5\]",
    ):
        assert re.search(row, report), report


@pytest.mark.slow
def test_a_fault_in_custom_py_is_named_with_its_line(tmp_path):
    file = generate(tmp_path) / "src/my_agent/custom.py"
    clean = file.read_text()
    line = clean.count("\n") + 2
    encoder = "ENCODERS['observations'] = lambda array, spec: torch.nn.Linear(-1, 1)"
    for text, name, words in [
        ("\nx = (", "check", f"line {line}"),
        ("\ndel ENCODERS", "check", "no attribute 'ENCODERS'"),
        ("\nimport no_such_module", "check", f"custom.py:{line}"),
        (f"import torch\n{encoder}", "check", f"custom.py:{line}"),
        (f"import torch\n{encoder}", "train", f"custom.py:{line}"),
    ]:
        file.write_text(clean + text)
        error = command(tmp_path, name, status=2).stderr
        assert words in error and "Traceback" not in error


@pytest.mark.slow
def test_check_names_a_slip_in_model_py(tmp_path):
    file = generate(tmp_path) / "src" / MODEL
    clean = file.read_text()
    for old, new, words in [
        (".squeeze(-1)", "", "value has the shape [2, 3, 1]"),
        ("self.core.over(real, x, state)", "self.core(x, state)", "cores.py:"),
    ]:
        file.write_text(clean.replace(old, new))
        error = command(tmp_path, "check", status=2).stderr
        assert words in error and "Traceback" not in error


STORE = """
import pathlib, pickle
from masked_rnn.storage.policy import StoredPolicy
from masked_rnn.survey import survey_env
from my_agent.config import load_settings

survey = survey_env(settings := load_settings())
network = settings.project.network(survey.layout.network_spec(settings))
weights = settings.project.framework.get_weights(network)
StoredPolicy(settings, survey.layout, weights, survey.statistics).save(pathlib.Path(NAME))
pathlib.Path(NAME, "settings").write_bytes(pickle.dumps(settings))
"""
LOAD = """
import pathlib, pickle, pytest, masked_rnn, my_agent

assert "gru" not in pickle.loads(pathlib.Path("before/settings").read_bytes()).project.cores
masked_rnn.Agent.load("before"), my_agent.Agent.load("before"), my_agent.Agent.load("after")
with pytest.raises(masked_rnn.UserError, match="Load it with my_agent.Agent"):
    masked_rnn.Agent.load("after")
"""


@pytest.mark.slow
def test_what_is_stored_outlives_an_unused_core_and_knows_an_edited_network(tmp_path):
    cores = generate(tmp_path) / "src" / CORES
    python(tmp_path, "-c", f"NAME = 'before'{STORE}")
    cores.write_text(cores.read_text().replace("GRUCore", "Other").replace('"gru"', '"other"'))
    python(tmp_path, "-c", f"NAME = 'after'{STORE}{LOAD}")
