"""The documented commands and a generated project, in fresh environments with the real pip."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from test_installed import make_repository, runtime_of

from helpers import ROOT, commit_all, git, metrics, replace_in

pytestmark = pytest.mark.online


def blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)


WRITE, TRAIN, LOOK_UP = blocks("README.md")
UPDATE = blocks("docs/updating.md")[0]
*_, MAKE_WHEELS, INSTALL_WHEELS = blocks("docs/generating.md")
NEW_VENV = "python -m venv .venv && . .venv/bin/activate\n"
ACTIVATE = ". ../masked-rnn-templates/.venv/bin/activate\n"
# The newest torch is a CUDA build of several gigabytes, so the tested one is put in beforehand.
TORCH = re.search(r"^torch==[\d.]+", (ROOT / "constraints.txt").read_text(), re.M)[0]


@pytest.fixture
def clone(tmp_path):
    return make_repository(tmp_path / "a b" / "masked-rnn-templates")


@pytest.fixture
def github(clone, tmp_path, monkeypatch):
    """A bare repository behind gh:org/masked-rnn-templates."""
    git(clone, "clone", "-q", "--bare", ".", bare := tmp_path / "masked-rnn-templates.git")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{tmp_path.as_uri()}/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/org/")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")  # if that fails, git stays off the network
    monkeypatch.setenv("COPIER_CACHE_DIR", str(tmp_path / "copier"))
    return bare


def shell(folder, lines):
    """Runs lines as typed, with none of the tests' packages. Only Ray goes through the sandbox."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "TF_"))}
    variables["PATH"] = os.pathsep.join([f"{sys.base_prefix}/bin", os.defpath, "/usr/sbin"])
    sandboxed = (f'{x}() {{ $RUN "$VIRTUAL_ENV/bin/{x}" "$@"; }}' for x in ("my_agent", "pytest"))
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    script = "\n".join([*sandboxed, lines])
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=variables, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def release_a_fix(clone, github):
    replace_in(clone / "templates/config.toml.jinja", "epochs = 4", "epochs = 5")
    replace_in(clone / "masked_rnn/__init__.py", "__all__ = [", "IS_FIXED = True\n__all__ = [")
    commit_all(clone)
    git(clone, "push", "-q", github, "HEAD")


def assert_learned_taxi(output):
    assert "No faults" in output and re.search(r"illegal actions +0\n", output)
    (mean,) = re.findall(r"^return mean +(\S+)", output, re.M)
    print(f"Taxi: {mean}")
    assert float(mean) > 7


def test_the_readmes_projects_take_an_update_and_pip_installs_it(clone, github):
    assert not re.search(r"^(ray|torch|tensorflow)\b", shell(clone, f"{WRITE}pip freeze"), re.M)
    elsewhere = clone.with_name("elsewhere")  # where the installed copy runs, and not the clone's
    elsewhere.mkdir()
    lines = """
        python -m scaffold new ../taxi-agent --env Taxi-v3
        copier copy --defaults gh:org/masked-rnn-templates ../pinned
    """
    shell(elsewhere, ACTIVATE + lines)
    pinned = clone.with_name("pinned")

    def has_the_fix():
        """Without the framework's extra, whose packages the long tests install."""
        install = f"pip install {shlex.quote(f'masked-rnn-templates @ {runtime_of(pinned)}')}"
        ask = "python -c 'import masked_rnn; print(hasattr(masked_rnn, \"IS_FIXED\"))'"
        return shell(elsewhere, f"{ACTIVATE}{install}\n{ask}").endswith("True\n")

    assert not has_the_fix()
    release_a_fix(clone, github)
    for project in map(clone.with_name, ["stub-agent", "my-agent", "taxi-agent", "pinned"]):
        commit_all(project)
        shell(project, f"{ACTIVATE}copier update --defaults")
        assert "epochs = 5" in (project / "config.toml").read_text()
        assert not git(project, "diff", "--name-only", "--diff-filter=U")
    assert has_the_fix()


@pytest.mark.long
def test_the_whole_readme(clone):
    output = shell(clone, f"{WRITE}pip install {TORCH}\n{TRAIN}{LOOK_UP}pip freeze")
    assert_learned_taxi(output)
    assert "## The fix" in output and "\ntensorflow==" not in output


@pytest.mark.long
def test_the_readme_from_github_and_then_an_update(clone, github):
    url = "https://github.com/org/masked-rnn-templates.git"
    write = WRITE.replace("pip install . ", f"pip install git+{url} ")
    write = write.replace('"$PWD"', "gh:org/masked-rnn-templates")
    (home := clone.with_name("home")).mkdir()
    assert_learned_taxi(shell(home, f"{write}pip install {TORCH}\n{TRAIN}"))
    project = clone.with_name("my-agent")
    pin = f"git+{url}@{git(clone, 'rev-parse', 'HEAD')}"
    assert runtime_of(project) == runtime_of(clone.with_name("stub-agent")) == pin

    commit_all(project)
    release_a_fix(clone, github)
    checks = "ruff check\nruff format --check\nmypy\npython -c 'from masked_rnn import IS_FIXED'"
    shell(project, f". ../home/.venv/bin/activate\n{UPDATE}{checks}")


@pytest.mark.long
def test_the_readme_from_a_wheel(clone):
    (home := clone.with_name("home")).mkdir()
    shell(home, f"{NEW_VENV}pip wheel --no-deps ../masked-rnn-templates")
    shutil.rmtree(clone)
    write = re.sub(r"copier copy.*\n", "", WRITE).replace("pip install . ", "pip install *.whl ")
    assert_learned_taxi(shell(home, f"{write}pip install {TORCH}\n{TRAIN}"))
    assert runtime_of(clone.with_name("my-agent")).endswith(".whl")


@pytest.mark.long
def test_wheels_install_and_train_with_no_access_to_the_source(clone, github):
    """On TensorFlow and with a worker, which the tests above leave out."""
    project, image = clone.with_name("my-agent"), clone.with_name("image")
    write = "copier copy --defaults -d framework=tensorflow gh:org/masked-rnn-templates ../my-agent"
    constrain = f"export PIP_CONSTRAINT={shlex.quote((ROOT / 'constraints.txt').as_uri())}"
    shell(clone, f"{NEW_VENV}pip install .\n{write}\ncd ../my-agent\n{constrain}\n{MAKE_WHEELS}")
    image.mkdir()
    for name in ("wheels", "config.toml"):
        (project / name).rename(image / name)
    for folder in (clone, github, project):
        shutil.rmtree(folder)

    lines = """
        my_agent train --steps 4k --out run --set train.workers=1
        my_agent evaluate run
        pip freeze
    """
    output = shell(image, NEW_VENV + INSTALL_WHEELS + lines)
    assert metrics(image / "run")[-1]["steps"] >= 4000
    assert re.search(r"illegal actions +0\n", output) and not re.search(r"^torch\b", output, re.M)
