"""The README's commands and a generated project, in fresh environments with the real pip."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from scaffold.template import copy_template

from helpers import BACK_ENDS, ROOT, commit_all, generate, metrics, replace_in

WRITE, TRAIN, LOOK_UP = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
ACTIVATE = ". ../masked-rnn-templates/.venv/bin/activate\n"


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "a b" / "masked-rnn-templates"
    folder.mkdir(parents=True)
    copy_template(folder, "scaffold", "gallery", "pyproject.toml", "README.md", ".gitignore")
    commit_all(folder)
    return folder


def shell(folder, lines):
    """Runs lines as typed, with none of the tests' packages. Only Ray goes through the sandbox."""
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    variables["PATH"] = os.pathsep.join([f"{sys.base_prefix}/bin", os.defpath, "/usr/sbin"])
    script = f'my_agent() {{ $RUN "$VIRTUAL_ENV/bin/my_agent" "$@"; }}\n{lines}'
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=variables, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.online
def test_the_readmes_projects_take_an_update(clone):
    shell(clone, WRITE)
    elsewhere = clone.with_name("elsewhere")  # where the installed copy runs, and not the clone's
    elsewhere.mkdir()
    shell(elsewhere, f"{ACTIVATE}python -m scaffold new ../taxi-agent --env Taxi-v3")

    replace_in(clone / "templates/config.toml.jinja", "epochs = 4", "epochs = 5")
    commit_all(clone)
    for project in map(clone.with_name, ["stub-agent", "my-agent", "taxi-agent"]):
        commit_all(project)
        shell(project, f"{ACTIVATE}copier update --defaults")
        config = (project / "config.toml").read_text()
        assert "epochs = 5" in config and "<<<" not in config


@pytest.mark.long
@pytest.mark.online
def test_the_whole_readme(clone):
    # The newest torch is a CUDA build of several gigabytes, so this one is put in beforehand.
    torch = re.search(r"^torch==[\d.]+", (ROOT / "constraints.txt").read_text(), re.M)[0]
    output = shell(clone, f"{WRITE}pip install {torch}\n{TRAIN}{LOOK_UP}")
    assert "No faults" in output and re.search(r"illegal actions +0\n", output)
    assert "## The fix" in output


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
