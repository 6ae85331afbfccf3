"""A project for an env in a local file runs on a colleague's machine."""

import tomllib

import pytest

from scaffold.env_file import files_left_behind, place_env
from scaffold.errors import UsageError

from helpers import command, commit_all, environment, git, python

ALONE = "import gymnasium as gym\n\n\ndef make():\n    return gym.make('FrozenLake-v1')\n"
WITH_A_NEIGHBOUR = "def make():\n    import lake\n\n    return lake.make()\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "recorded", "shared"),
    [
        ("lake:make", "envs/lake.py:make", "my-agent"),
        ("wrapped.py:make", "../wrapped.py:make", "."),
    ],
)
def test_a_clone_of_the_project_runs_with_the_original_gone(tmp_path, typed, recorded, shared):
    (mine := tmp_path / "my work").mkdir()
    (mine / "lake.py").write_text(ALONE)
    (mine / "wrapped.py").write_text(WITH_A_NEIGHBOUR)
    python(mine, "-m", "scaffold", "new", "my-agent", "--env", typed, env=environment(mine))
    assert tomllib.loads((mine / "my-agent/config.toml").read_text())["env"]["id"] == recorded

    commit_all(mine / shared)
    git(mine / shared, "clone", "-q", ".", tmp_path / "theirs" / shared)
    mine.rename(tmp_path / "gone")
    assert "No faults" in command(tmp_path / "theirs/my-agent", "check").stdout


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("import rules", "imports rules"),
        ("from parts.board import Board", "imports parts"),
        ("register('A-v0', entry_point='rules:Env')", "imports rules"),
        ("MAP = open(__file__ + '.txt')", "uses __file__"),
        ("from importlib import import_module", "uses importlib"),
        ("import numpy\nregister('A-v0', entry_point='mine:Env', split='rules')", None),
    ],
)
def test_only_a_file_that_needs_no_neighbour_is_copied(tmp_path, text, reason):
    (tmp_path / "parts").mkdir()
    (tmp_path / "rules.py").touch()
    (file := tmp_path / "mine.py").write_text(text)
    placed = place_env(f"{file}:Env", tmp_path / "a/b")
    if reason:
        assert (placed.settings, placed.files) == ({"env.id": "../../mine.py:Env"}, {})
        assert reason in placed.notice
    else:
        assert placed.files == {"envs/mine.py": file}
        (tmp_path / "__init__.py").touch()
        assert "lies in a package" in place_env(f"{file}:Env", tmp_path / "a/b").notice


def test_other_ids_stay_and_a_missing_file_is_refused(tmp_path):
    for env_id in ("Taxi-v3", "package.module:Env", "to_come.py:Env", None):
        assert not place_env(env_id, tmp_path).settings
    with pytest.raises(UsageError, match="Cannot read the env file"):
        place_env(f"{tmp_path}/missing.py:Env", tmp_path / "project")


def test_a_data_file_that_stays_behind_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (prices := tmp_path / "prices.json").touch()
    others = {"whole": str(prices), "mode": "fast", "long": "x" * 999, "empty": "", "size": 3}
    settings = {"env.kwargs.a": prices.name, "eval.kwargs": {"b": prices.name, **others}}
    assert list(files_left_behind(settings)) == ["env.kwargs.a", "eval.kwargs.b"]
