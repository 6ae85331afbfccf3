import re
import shutil
import subprocess
import tomllib

import pytest

from masked_rnn.settings import load_settings
from masked_rnn.settings.reader import build_settings
from scaffold.template import WITHOUT_NETWORK

from helpers import BACK_ENDS, ROOT, environment, generate, python

each_back_end = pytest.mark.parametrize("back_end", BACK_ENDS)


@each_back_end
@pytest.mark.parametrize("name", ["a", "z" * 40])
def test_a_fresh_project_passes_ruff_whatever_its_name(tmp_path, back_end, name):
    generate(tmp_path, project_name=name, **BACK_ENDS[back_end])
    python(tmp_path, "-m", "ruff", "check")
    python(tmp_path, "-m", "ruff", "format", "--check")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("back_end", "answers"),
    [
        ("torch-new", {"players": "multi"}),
        ("torch-new", {"players": "multi", "action_space": "pick"}),
        ("torch-new", {}),
        ("torch-old", {"action_space": "box"}),
        ("tensorflow", {"action_space": "multi_discrete"}),
    ],
    ids=str,
)
def test_a_fresh_project_passes_mypy(tmp_path, back_end, answers):
    generate(tmp_path, **answers, **BACK_ENDS[back_end])
    variables = environment(tmp_path, MYPYPATH=str(ROOT), PYTHONPATH="")
    # The repository's cache has the frameworks already.
    python(tmp_path, "-m", "mypy", "--cache-dir", ROOT / ".mypy_cache", env=variables)


@each_back_end
def test_the_included_files_come_out_byte_for_byte(project_for, back_end):
    source, runtime = project_for(back_end) / "src/my_agent", ROOT / "masked_rnn"

    def contents(folder):
        return {file.name: file.read_bytes() for file in folder.glob("*.py")}

    network = contents(source / "network")
    assert network == contents(runtime / BACK_ENDS[back_end]["framework"] / "network")
    assert "model.py" in network
    own, default = contents(source), contents(runtime / "default")
    assert own["custom.py"] == default["custom.py"]
    assert default["config.py"][default["config.py"].index(b"def configure(") :] in own["config.py"]


@each_back_end
def test_a_project_names_only_its_own_framework(project_for, back_end):
    other = "torch" if back_end == "tensorflow" else "tensorflow|tf_keras"
    project = project_for(back_end)
    assert not re.search(
        other, str(tomllib.loads((project / "pyproject.toml").read_text())["project"])
    )
    for file in project.rglob("*.py"):
        assert not re.search(rf"^\s*(import|from) ({other}|scaffold)\b", file.read_text(), re.M), (
            file
        )


@each_back_end
def test_a_project_is_small(tmp_path, back_end):
    """With the longest stub, and room for an env's file."""
    longest = (
        {"players": "multi", "action_space": "multi_discrete"} if back_end == "torch-new" else {}
    )
    generate(tmp_path, **BACK_ENDS[back_end], **longest)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert len(files) + 1 <= 22
    assert sum(file.read_text().count("\n") for file in files if file.suffix == ".py") <= 750


@each_back_end
def test_a_projects_extras_are_the_runtimes(project_for, back_end):
    own, runtime = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        for folder in (project_for(back_end), ROOT)
    )
    shared = {"torch-new": ["minari", "open-spiel", "pettingzoo"], "torch-old": ["minari"]}
    assert own.keys() == {"dev", "export", *shared.get(back_end, ())}
    assert set(own["export"]) < set(runtime["export"])
    assert all(own[name] == runtime[name] for name in shared.get(back_end, ()))


def test_config_toml_has_every_setting_with_its_default_and_one_line_of_help(project, project_for):
    for_one, for_games = (folder / "config.toml" for folder in (project, project_for("games")))
    lines = (for_one.read_text() + for_games.read_text()).splitlines()
    for first, second, line in zip(lines, lines[1:], lines[2:], strict=False):
        if re.match(r"\w+ = ", line):
            assert second.startswith("# ") and not first.startswith("#"), line
        if line.startswith("core = "):
            assert all(core in second for core in WITHOUT_NETWORK.cores)
    loaded = load_settings(WITHOUT_NETWORK, for_one)
    assert loaded == build_settings(WITHOUT_NETWORK, {"env": {"id": loaded.env.id}})
    players = load_settings(WITHOUT_NETWORK, for_games).players
    assert players == loaded.players
    given = loaded.model_dump(exclude_unset=True)
    assert given | {"players": players.model_dump(exclude_unset=True)} == loaded.model_dump()


def test_template_paths_are_valid_on_windows():
    for path in (ROOT / "templates").rglob("*"):
        assert not re.search(r'[<>:"\\|?*]|[ .]$', path.name) and not path.is_symlink(), path


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_workflows_pass_actionlint(project):
    workflows = [*ROOT.glob(".github/workflows/*.yml"), project / ".github/workflows/ci.yml"]
    subprocess.run(["actionlint", *workflows], check=True)
