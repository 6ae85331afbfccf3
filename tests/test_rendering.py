import re
import shutil
import subprocess
import tomllib

import pytest

from scaffold.template import project_module

from helpers import BACK_ENDS, ROOT, generate, python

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
    python(tmp_path, "-m", "mypy", "--cache-dir", ROOT / ".mypy_cache" / "generated")


def test_both_torch_stacks_get_the_very_same_network(project_for):
    new, old = (
        {file.name: file.read_text() for file in project_for(name).glob("src/*/network/*.py")}
        for name in ("torch-new", "torch-old")
    )
    assert new == old and "cores.py" in new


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


def test_moving_to_the_new_stack_or_to_torch_drops_no_file(project_for):
    def files(back_end):
        project = project_for(back_end)
        return {file.relative_to(project) for file in project.rglob("*.py")}

    assert files("tensorflow") <= files("torch-old") <= files("torch-new") <= files("games")
    assert not any("games" in str(file) for file in files("torch-new"))


def test_config_toml_has_every_setting_with_its_default_and_a_line_of_help(project, project_for):
    for_games = project_for("games") / "config.toml"
    lines = for_games.read_text().splitlines()
    for before, line in zip(lines, lines[1:], strict=False):
        assert before.startswith("# ") or not re.match(r"\w+ = ", line), line
    settings = project_module("settings")
    loaded = settings.load_settings(project / "config.toml")
    assert loaded == settings.Settings(env={"id": loaded.env.id})
    players = settings.load_settings(for_games).players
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
