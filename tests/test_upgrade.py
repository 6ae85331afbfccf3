"""Projects of the releases that held their own trainer, taken from git's history and updated."""

import json
import re
import shutil
import subprocess
import tomllib

import copier
import pytest
from test_stored import STORED_RUNS

from scaffold.__main__ import main as scaffold
from scaffold.template import PARTS, copy_template

from helpers import (
    BACK_ENDS,
    ENVS,
    ROOT,
    SMALL,
    TABLES,
    command,
    commit_all,
    git,
    long_but,
    python,
    replace_in,
    sets,
)

FIRST, SECOND = "54820ca", "fcf7098"
KINDS = BACK_ENDS | {"games": {"players": "multi"}}
PROJECTS = [f"{FIRST} {kind}" for kind in BACK_ENDS] + [f"{SECOND} {kind}" for kind in KINDS]
PICKLES = ROOT / "tests/in_project/pickles.py"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        subprocess.run(
            ["git", "-C", ROOT, "cat-file", "-e", FIRST], capture_output=True
        ).returncode,
        reason="this copy has no history",
    ),
]

OWN_CORE = """

class Forgetful(NoCore):
    pass


CORES["forgetful"] = Forgetful
"""
# Git takes changes on neighbouring lines for a conflict, and the help beside these has changed.
BESIDE_NEW_HELP = {FIRST: ["envs_per_worker", "gpus"], "games": ["kwargs", "kl", "renew_steps"]}
# The template changes these very lines.
NOW_AUTO = ["max_seq_len", "envs_per_worker", "gamma", "anchor", "lr"]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """The history, with today's files on top."""
    folder = tmp_path_factory.mktemp("template")
    git(folder, "clone", "-q", "--no-checkout", "--no-tags", ROOT, ".")
    git(folder, "checkout", "-q", "-B", "test", SECOND)
    git(folder, "rm", "-rq", "--ignore-unmatch", *PARTS)
    copy_template(folder)
    commit_all(folder)
    return folder


def released(template, project, name):
    release, kind = name.split()
    answers = {"project_name": "my-agent", **KINDS[kind]}
    copier.run_copy(str(template), project, answers, vcs_ref=release, defaults=True, quiet=True)
    return project / "src/my_agent"


def append(file, text):
    file.write_text(file.read_text() + text)


def use_the_manuals_parts(source, kind):
    """As that release's docs/customizing.md has them."""
    page = git(ROOT, "show", f"{SECOND}:docs/customizing.md")
    imports, settings, wrapper, encoder, core, *losses, for_tensorflow = re.findall(
        r"```python\n(.*?)```", page, re.S
    )
    parts = {"tensorflow": [for_tensorflow], "torch-old": [imports, encoder, core]}.get(
        kind, [imports, encoder, core, *losses]
    )
    append(source / "custom.py", "\n".join(["from pydantic import Field", settings, *parts]))


def move_imports(file):
    """By the changelog's table."""
    table = re.findall(
        r"^\| `([\w.]+)` \| `.*` \| `([\w.]+)` \|$", (ROOT / "CHANGELOG.md").read_text(), re.M
    )
    text = file.read_text()
    for old, new in table:
        text = text.replace(f"from .{old} import", f"from {new} import")
    file.write_text(text)


def update(project):
    commit_all(project)
    copier.run_update(project, defaults=True, overwrite=True)
    return git(project, "diff", "--name-only", "--diff-filter=U").split()


@pytest.mark.parametrize("name", long_but(PROJECTS, *(p for p in PROJECTS if "old" not in p)))
def test_edits_merge_and_those_in_deleted_files_are_listed(
    template, tmp_path, name, capsys, monkeypatch
):
    source, config = released(template, tmp_path, name), tmp_path / "config.toml"
    # Before the first commit, so that git's history alone cannot show them.
    append(source / "network/cores.py", OWN_CORE)
    append(source / "network/encoders.py", "# in a file that moves\n")
    replace_in(source / "env.py", "import numpy as np", "import numpy as np  # mine")
    if has_custom := name.startswith(SECOND):
        replace_in(source / "custom.py", "    return env\n", "    return env  # mine\n")
        use_the_manuals_parts(source, name.split()[1])
    spared = [
        "core",
        *NOW_AUTO,
        *(key for word in name.split() for key in BESIDE_NEW_HELP.get(word, [])),
    ]
    setting = rf"^(?!({'|'.join(spared)}) )\w+ = .*"
    text, count = re.subn(setting, r"\g<0>  # mine", config.read_text(), flags=re.M)
    config.write_text(f"{text}grad_clip = 1.0\n")

    assert not update(tmp_path)
    assert config.read_text().count("# mine") == count > 30
    assert tomllib.loads(config.read_text())["rllib"] == {"grad_clip": 1.0}
    assert (source / "network/cores.py").read_text().endswith(OWN_CORE)
    assert "# mine" in (source / "env.py").read_text()
    assert not has_custom or "# mine" in (source / "custom.py").read_text()

    message, changelog = capsys.readouterr().err, (ROOT / "CHANGELOG.md").read_text()
    assert "python -m scaffold edits" in message and "python -m scaffold edits" in changelog
    assert all(f".{key}`" in changelog for key in spared)
    rows = re.findall(r"^\| (`[\w.]+` \| `.*` \| `[\w.]+`) \|$", changelog, re.M)
    assert len(rows) == 5
    for row in rows:
        assert " ".join(re.sub("[`|]", "", row).split()) in " ".join(message.split())

    if has_custom:  # it works before the update is committed, and after
        commit_all(tmp_path)
        assert len(git(tmp_path, "ls-files").splitlines()) <= 22
    monkeypatch.chdir(tmp_path)
    assert scaffold(["edits"]) == 0
    changes = [line for line in capsys.readouterr().out.splitlines() if line[:1] in "+-"]
    file = "src/my_agent/network/encoders.py"
    assert changes == [f"--- a/{file}", f"+++ b/{file}", "+# in a file that moves"]


@pytest.mark.long
@pytest.mark.parametrize("kind", BACK_ENDS)
def test_a_run_of_the_first_release_goes_on(template, tmp_path, kind):
    source = released(template, tmp_path, f"{FIRST} {kind}")
    append(source / "network/cores.py", OWN_CORE)
    for file in (ENVS, STORED_RUNS):
        shutil.copy(file, tmp_path)
    settings = sets(*SMALL, "model.prev_action=true", "model.prev_reward=true")
    command(tmp_path, "train", "--env", "envs:Sparse", "--out", "runs/a", "--steps", 300, *settings)
    python(tmp_path, STORED_RUNS.name, "logits", "runs/a")

    assert not update(tmp_path)
    python(tmp_path, STORED_RUNS.name, "check", "runs/a")
    assert "forgetful," in command(tmp_path, "check", "--set=model.core=forgetful").stdout


CHECKPOINTS = {
    "ppo": [],
    "custom": ["custom.width=8", "model.core=rnn", "model.core_options.depth=2"],
    "worker": ["train.workers=1"],
}
OF_ONE_PLAYER = {"appo": ["train.algorithm=appo"], "impala": ["train.algorithm=impala"]}
MORE_CHECKPOINTS = {
    "torch-new": OF_ONE_PLAYER
    | {
        "stock": ["train.runner=stock"],
        "tables": [
            "env.id=tables:Puzzle",
            "env.kwargs.plan=105",
            'env.set_keys=["jobs", "vans"]',
            'env.present_keys={vans = "on_duty"}',
            'env.pick_from={job = "jobs", inner = {van = "vans"}}',
        ],
    },
    "torch-old": OF_ONE_PLAYER,
    "tensorflow": OF_ONE_PLAYER,
    "games": {"opponent": ["players.opponents=runs/a"], "pool": ["players.opponents=pool"]},
}


@pytest.mark.parametrize("kind", long_but(KINDS, "torch-new"))
def test_a_run_a_pickled_state_and_rllibs_checkpoints_still_open(template, tmp_path, kind):
    source = released(template, tmp_path, f"{SECOND} {kind}")
    use_the_manuals_parts(source, kind)
    for file in (PICKLES, TABLES):
        shutil.copy(file, tmp_path)
    cases = {name: SMALL + own for name, own in (CHECKPOINTS | MORE_CHECKPOINTS[kind]).items()}
    python(tmp_path, PICKLES.name, "write", json.dumps(cases))

    assert not update(tmp_path)
    assert ".network.spec" in command(tmp_path, "check", status=2).stderr
    move_imports(source / "custom.py")
    if kind != "games":  # as Python leaves them, unless it is told to write no bytecode
        for folder in ("rllib", "settings", "storage", "wrapping"):
            (source / folder / "__pycache__").mkdir(parents=True, exist_ok=True)
    python(tmp_path, PICKLES.name, "read", json.dumps(cases))
