"""`copier update` on projects that their users have edited."""

import re
import tomllib

import copier
import pytest
import yaml

from scaffold.__main__ import main as scaffold
from scaffold.template import copy_template

from helpers import SMALL, command, commit_all, git, python, replace_in, sets

pytestmark = pytest.mark.slow

CORES = "masked_rnn/torch/network/cores.py"
EDITS = {
    "config.toml": ("entropy = 0.01", "entropy = 0.5"),
    "pyproject.toml": ('    "pydantic>=2.9",\n', '    "pydantic>=2.9",\n    "mine",\n'),
    "src/my_agent/env.py": ("integers(4, 11)", "integers(5, 12)"),
    "src/my_agent/network/cores.py": ('"""No memory.', '"""By my own choice, no memory.'),
}


@pytest.fixture
def template(tmp_path):
    folder = tmp_path / "masked-rnn-templates.git"
    folder.mkdir()
    copy_template(folder)
    commit_all(folder)
    return folder


def edited_project(source, folder, **answers):
    copier.run_copy(
        str(source), folder, {"project_name": "my-agent", **answers}, defaults=True, quiet=True
    )
    commit_all(folder)
    for name, (old, new) in EDITS.items():
        replace_in(folder / name, old, new)
    commit_all(folder)
    return folder


def update(project, **answers):
    copier.run_update(project, answers, defaults=True, overwrite=True, quiet=True)
    for name, (_, new) in EDITS.items():
        assert new in (project / name).read_text(), f"the edit to {name} is lost"


def conflicts(project):
    return git(project, "diff", "--name-only", "--diff-filter=U").split()


@pytest.mark.parametrize("source", ["a folder", "tags behind a URL"])
def test_a_template_fix_arrives(template, tmp_path, source):
    is_tagged = source != "a folder"
    if is_tagged:
        git(template, "tag", "v1.0.0")
    url = template.as_uri() if is_tagged else template
    project = edited_project(url, tmp_path / "project", obs_key='{{ "odd" }} 🙂')

    replace_in(template / CORES, "init.zeros_(", "init.ones_(")
    replace_in(template / "templates/config.toml.jinja", "epochs = 4", "epochs = 5")
    commit_all(template)
    if is_tagged:
        git(template, "tag", "v1.0.1")
    update(project)

    assert not conflicts(project)
    assert "init.ones_(" in (project / "src/my_agent/network/cores.py").read_text()
    is_pinned = (
        f'@{git(template, "rev-parse", "HEAD")}"' in (project / "pyproject.toml").read_text()
    )
    assert is_pinned == is_tagged
    config = tomllib.loads((project / "config.toml").read_text())
    assert (config["train"]["epochs"], config["env"]["obs_key"]) == (5, '{{ "odd" }} 🙂')


def test_a_project_for_one_player_names_the_update_that_adds_games(template, tmp_path):
    project = tmp_path / "project"
    answers = {"project_name": "my-agent", "api_stack": "old", "algorithm": "appo"}
    copier.run_copy(str(template), project, answers, defaults=True, quiet=True)
    commit_all(project)
    kuhn = "check", "--env", "open_spiel:kuhn_poker"
    advice = command(project, *kuhn, status=2).stderr
    data = dict(re.findall(r"--data (\w+)=(\w+)", advice))
    copier.run_update(project, data, defaults=True, overwrite=True, quiet=True)
    assert not conflicts(project) and "No faults" in command(project, *kuhn).stdout


def test_every_other_answer_can_change(template, tmp_path):
    project = edited_project(template, tmp_path / "project")
    answers = {
        "recurrent": "attention",
        "algorithm": "appo",
        "branches": True,
        "branch_keys": ["map", "no"],
        "mask_key": "legal moves",
        "obs_key": "state",
        "action_space": "multi_discrete",
    }
    update(project, **answers)
    assert answers.items() <= yaml.safe_load((project / ".copier-answers.yml").read_text()).items()
    assert not conflicts(project)
    assert "No faults" in command(project, "check").stdout


@pytest.mark.long
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"api_stack": "old"}, {"api_stack": "new"}),
        ({"framework": "tensorflow"}, {"framework": "torch"}),
    ],
    ids=["old stack to new", "tensorflow to torch"],
)
def test_a_run_survives_a_move_to_the_new_stack(template, tmp_path, before, after):
    project = edited_project(template, tmp_path / "project", **before)
    command(project, "train", "--out", "runs/a", "--steps", 200, *sets(*SMALL))
    evaluate = ("evaluate", "runs/a", "--json", "--sample")
    result = command(project, *evaluate).stdout

    update(project, **after)
    assert not conflicts(project)
    assert "torch-new" in (project / "src/my_agent/config.py").read_text()
    assert command(project, *evaluate).stdout == result
    command(project, "train", "--out", "runs/a", "--resume", "--steps", 400)
    python(project, "-m", "pytest")


def test_a_conflict_is_plain_to_see(template, tmp_path):
    project = edited_project(template, tmp_path / "project")
    replace_in(template / "templates/config.toml.jinja", "entropy = 0.01", "entropy = 0.02")
    stub = template / "templates/src/{{ package }}/env.py.jinja"
    stub.write_text(stub.read_text().replace("integers(4, 11)", "integers(3, 11)"))
    commit_all(template)
    update(project)

    assert "a conflict marker" in command(project, "check", status=2).stderr
    tests = python(project, "-m", "pytest", status=1)
    for name in ("config.toml:", "env.py:"):
        assert name in tests.stdout + tests.stderr


def test_edits_says_what_it_needs(template, tmp_path, capsys):
    project = edited_project(template, tmp_path / "project")

    def refusal(folder):
        assert scaffold(["edits", str(folder)]) == 2
        return capsys.readouterr().err

    assert "Name a project's folder" in refusal(tmp_path)
    assert "shows no `copier update`" in refusal(project)
    update(project, recurrent="gru")
    assert scaffold(["edits", str(project)]) == 0
    printed = capsys.readouterr()
    assert not printed.out and "You had edited 0 of" in printed.err
    template.rename(tmp_path / "elsewhere")
    assert "Cannot render" in refusal(project)
