"""Where a project gets the runtime, however the template and the scaffolder were come by."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

import copier
import pytest
import yaml
from packaging.requirements import Requirement

from scaffold.template import copy_template

from helpers import ROOT, commit_all, git, replace_in

pytestmark = pytest.mark.slow

HASH = "0123456789" * 4


def make_repository(folder):
    """Today's files, whether or not they are committed."""
    folder.mkdir(parents=True)
    copy_template(folder, "scaffold", "gallery", "pyproject.toml", "README.md", ".gitignore")
    commit_all(folder)
    return folder


@pytest.fixture
def repository(tmp_path):
    return make_repository(tmp_path / "a b" / "repository")


def runtime_of(project):
    table = tomllib.loads((project / "pyproject.toml").read_text())
    requirement = Requirement(table["project"]["dependencies"][0])
    assert (requirement.name, requirement.extras) == ("masked-rnn-templates", {"torch"})
    return requirement.url or str(requirement.specifier)


def answers_of(project):
    return yaml.safe_load((project / ".copier-answers.yml").read_text())


def pin(repository):
    url = repository.as_uri().replace("file://", "git+file://localhost")
    return f"{url}@{git(repository, 'rev-parse', 'HEAD')}"


def assert_updates(project, repository):
    commit_all(project)
    replace_in(repository / "templates/config.toml.jinja", "epochs = 4", "epochs = 5")
    commit_all(repository)
    copier.run_update(project, defaults=True, overwrite=True, quiet=True, vcs_ref="HEAD")
    assert "epochs = 5" in (project / "config.toml").read_text()
    assert not git(project, "diff", "--name-only", "--diff-filter=U")


def test_every_spelling_of_a_git_url_is_pinned(tmp_path):
    """Copier is given the URL as data, so it contacts no host."""
    (template := tmp_path / "template").mkdir()
    copy_template(template)
    for typed, url in {
        "gh:org/name": "https://github.com/org/name.git",
        "gh:/org/name.git": "https://github.com/org/name.git",
        "gl:group/part/name": "https://gitlab.com/group/part/name.git",
        "https://github.com/org/name": "https://github.com/org/name.git",
        "https://example.invalid:8443/name.git": "https://example.invalid:8443/name.git",
        "git+https://example.invalid/name": "https://example.invalid/name",
        "git@example.invalid:org/name.git": "ssh://git@example.invalid/org/name.git",
        "ssh://git@example.invalid:22/name.git": "ssh://git@example.invalid:22/name.git",
        "git://example.invalid/name": "git://example.invalid/name",
        "file:///srv/a b/name.git": "file://localhost/srv/a%20b/name.git",
    }.items():
        data = {"project_name": "a", "_src_path": typed, "_commit": HASH}
        only = ["*", "!pyproject.toml", "!.copier-answers.yml"]
        options = {"exclude": only, "defaults": True, "overwrite": True, "quiet": True}
        copier.run_copy(str(template), tmp_path / "a", data, **options)
        assert runtime_of(tmp_path / "a") == f"git+{url}@{HASH}"
        assert answers_of(tmp_path / "a")["_src_path"] == typed


def test_a_bare_repository_is_pinned(repository, tmp_path):
    git(repository, "tag", "v1.0.0")  # with no tag, Copier takes it only as a file:// URL
    git(repository, "clone", "-q", "--bare", ".", bare := repository.with_suffix(".git"))
    copier.run_copy(str(bare), tmp_path / "my-agent", defaults=True, quiet=True)
    assert runtime_of(tmp_path / "my-agent") == pin(bare)


def test_a_relative_folder_is_recorded_whole_and_can_be_made_portable(
    repository, tmp_path, monkeypatch
):
    monkeypatch.chdir(repository)
    copier.run_copy(".", project := tmp_path / "my-agent", defaults=True, quiet=True)
    monkeypatch.chdir(project)
    assert runtime_of(project) == repository.as_uri()
    assert answers_of(project)["_src_path"] == str(repository)

    # As the project's README says.
    replace_in(project / "pyproject.toml", repository.as_uri(), pin(repository))
    replace_in(project / ".copier-answers.yml", str(repository), f"git+{repository.as_uri()}")
    assert_updates(project, repository)
    assert runtime_of(project) == pin(repository)


def install(requirement, tmp_path, *options):
    """Needs no network: the dependencies are those of the tests."""
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-compile"]
    line = [*pip, "--no-build-isolation", "--target", tmp_path / "site", *options, requirement]
    subprocess.run(line, check=True)
    return tmp_path / "site"


def scaffold(path, folder, *arguments):
    variables = {**os.environ, "PYTHONPATH": str(path)}
    line = [sys.executable, "-m", "scaffold", *arguments]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    done = subprocess.run(line, cwd=folder, env=variables, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def write_both(path, folder):
    """With `new` and with `gallery`, which must agree. Gives the first project, and its notes."""
    said = scaffold(path, folder, "new", "my-agent")
    scaffold(path, folder, "gallery", "minesweeper", "--out", "mines")
    project, mines = folder / "my-agent", folder / "mines"
    assert (mines / "env.py").exists() and runtime_of(mines) == runtime_of(project)
    return project, said


def test_from_a_clone(repository, tmp_path):
    repository = repository.rename(repository.with_name("[1] #é"))
    (repository / "untracked").touch()
    project, said = write_both(repository, tmp_path)
    assert "note:" not in said and runtime_of(project) == repository.as_uri()
    assert_updates(project, repository)


def test_from_a_git_install(repository, tmp_path):
    site = install(pin(repository), tmp_path)
    project, said = write_both(site, tmp_path)
    assert "note:" not in said and runtime_of(project) == pin(repository)
    assert_updates(project, repository)
    assert runtime_of(project) == pin(repository)


@pytest.mark.parametrize(
    "state", ["dirty", pytest.param("clean", marks=pytest.mark.long), "tagged"]
)
def test_from_an_install_of_a_clone_that_has_moved_on_since(repository, tmp_path, state):
    config = repository / "templates/config.toml.jinja"
    git(repository, "tag", "v1.0.0" if state == "tagged" else "nightly-3a")
    if state == "dirty":
        replace_in(config, "threads = 1", "threads = 2")
    site = install(repository, tmp_path)
    replace_in(config, "final_lr_share = 0.05", "final_lr_share = 0.1")
    commit_all(repository)
    said = scaffold(site, tmp_path, "new", project := tmp_path / "my-agent")
    assert ("uncommitted changes" in said) == ("note:" in said) == (state == "dirty")
    assert runtime_of(project) == repository.as_uri()
    assert_updates(project, repository)
    assert "final_lr_share = 0.1" in (project / "config.toml").read_text()


def build_wheel(repository):
    line = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
    subprocess.run(line, cwd=repository, check=True)
    (wheel,) = repository.glob("dist/*.whl")
    return wheel


def test_from_a_wheel(repository, tmp_path):
    site = install(wheel := build_wheel(repository), tmp_path)
    with zipfile.ZipFile(wheel) as archive:
        assert sum(name.endswith("torch/network/model.py") for name in archive.namelist()) == 1
    (installed,) = metadata.distributions(path=[str(site)])
    always = {line.name for line in map(Requirement, installed.requires) if not line.marker}
    assert "copier" in always and not always & {"ray", "torch", "tensorflow"}
    recipe = scaffold(site, tmp_path, "explain", "ArrowInvalid: URI has empty scheme: 'a/b'")
    assert str(site) in recipe and ".resolve()" in recipe

    project, said = write_both(site, tmp_path)
    assert runtime_of(project) == wheel.as_uri() and "_src_path: " in said
    with (project / ".copier-answers.yml").open("a") as answers:
        answers.write(f"_src_path: git+{repository.as_uri()}\n")
    replace_in(project / "pyproject.toml", wheel.as_uri(), pin(repository))
    assert_updates(project, repository)
    assert runtime_of(project) == pin(repository)

    wheel.unlink()
    scaffold(site, tmp_path, "new", "later")
    assert runtime_of(tmp_path / "later") == f"=={installed.version}"


def test_from_an_archive_with_no_git(repository, tmp_path):
    shutil.rmtree(repository / ".git")
    commit_all(repository.parent)  # which is not the template's history
    for name, path in {"unpacked": repository, "installed": install(repository, tmp_path)}.items():
        assert "cannot update" in scaffold(path, tmp_path, "new", name)
        assert runtime_of(tmp_path / name) == repository.as_uri()
        assert "_commit" not in answers_of(tmp_path / name)


def test_the_scaffolder_has_the_gymnasium_that_ray_pins():
    (line,) = {x.partition(";")[0] for x in metadata.requires("ray") if x.startswith("gymnasium")}
    assert line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
