"""`python -m scaffold new`"""

import shutil
import tomllib

import pytest
import yaml

from scaffold.__main__ import main

from helpers import ENVS, command, metrics, sets

SB3 = "sb3_contrib.common.envs:InvalidActionEnv"
SB3_KWARGS = {
    "Discrete": ["env.kwargs.dim=9", "env.kwargs.n_invalid_actions=5"],
    "MultiDiscrete": ["env.kwargs.dims=[4,5]", "env.kwargs.n_invalid_actions=2"],
    "MultiBinary": ["env.kwargs.dims=5", "env.kwargs.n_invalid_actions=2"],
}
THIRD_PARTY = {
    "Taxi-v3": ([], {"mask": "info"}),
    **{SB3 + kind: (kwargs, {"mask": "method"}) for kind, kwargs in SB3_KWARGS.items()},
    "ray.rllib.examples.envs.classes.action_mask_env:ActionMaskEnv": (
        [],
        {"mask": "observation", "empty_mask": "end_episode"},
    ),
    "MiniGrid-MemoryS7-v0": (
        [],
        {"mask": "none", "obs_key": "image", "branch_keys": ["direction"]},
    ),
}


def new(folder, *arguments, status=0):
    assert main(["new", str(folder), "--data", "project_name=my-agent", *arguments]) == status
    return tomllib.loads((folder / "config.toml").read_text()) if status == 0 else None


@pytest.mark.slow
@pytest.mark.parametrize("env_id", THIRD_PARTY)
def test_an_untouched_third_party_env_trains(tmp_path, env_id):
    settings, expected = THIRD_PARTY[env_id]
    assert expected.items() <= new(tmp_path, "--env", env_id, *sets(*settings))["env"].items()
    command(tmp_path, "train", "--steps", "4k", "--out", "run")
    assert not any(row["illegal_actions"] for row in metrics(tmp_path / "run"))


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("Sloppy", [], {"obs_key": "real_obs", "mask_key": "legal", "branch_keys": []}),
        ("Lookup", [], {"obs_key": 'the "eye"', "branch_keys": ["{{ clock }}"], "mask": "info"}),
        ("Toy", ["env.kwargs.key=erlaubt"], {"mask_key": "erlaubt", "mask": "observation"}),
        ("Toy", ["env.kwargs.actions=box"], {"mask": "auto", "kwargs": {"actions": "box"}}),
        ("Toy", ["env.kwargs.fault=empty mask"], {"empty_mask": "allow_all"}),
        ("Sparse", ["env.kwargs.secret=true", 'env.critic_keys=["secret"]'], {"branch_keys": []}),
        ("Toy", ["env.kwargs.fault=outside"], {"check_bounds": False}),
    ],
)
def test_it_works_out_and_shows_what_the_env_needs(tmp_path, capsys, name, settings, expected):
    config = new(tmp_path, "--env", f"{ENVS}:{name}", *sets(*settings))
    assert expected.items() <= config["env"].items()
    assert "action_space = " in capsys.readouterr().out
    assert "# Keyword arguments" in (tmp_path / "config.toml").read_text()


def test_an_env_in_the_working_folder_is_found_from_the_project(tmp_path, monkeypatch):
    (tmp_path / "games").mkdir()
    (tmp_path / "games/__init__.py").write_text("")
    (tmp_path / "games/entry.py").write_text("from .rules import Toy")
    shutil.copy(ENVS, tmp_path / "games/rules.py")
    monkeypatch.chdir(tmp_path)
    new(tmp_path / "project", "--env", "games.entry:Toy")
    assert "No faults" in command(tmp_path / "project", "check").stdout


def test_answers_as_people_type_them(tmp_path):
    pairs = ["framework=tf", "recurrent=LSTM", "action_space=MultiDiscrete", "branch_keys=a, b"]
    new(tmp_path / "a", *(f"--data={pair}" for pair in pairs))
    answers = yaml.safe_load((tmp_path / "a/.copier-answers.yml").read_text())
    names = ["framework", "recurrent", "action_space", "branch_keys"]
    assert [answers[name] for name in names] == ["tensorflow", "lstm", "multi_discrete", ["a", "b"]]
    new(tmp_path / "b", "--data", "framework=PyTorch")
    assert "framework: torch" in (tmp_path / "b/.copier-answers.yml").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--data", "recurrent=lstn"], "Did you mean lstm?"),
        (["--data", "framwork=tf"], "Did you mean framework?"),
        (["--data", "branches=flase"], "Did you mean false?"),
        (["--data", "gru"], "QUESTION=ANSWER"),
        (["--data", "project_name=numpy"], "would shadow"),
        (["--data", "branch_keys=[a"], "must be a list"),
        (["--set", "train.stepz=5"], "train.steps"),
        (["--env", "Taxy-v3"], "Did you mean Taxi-v3?"),
        (["--env", f"{ENVS}:TwoPlayers"], "multi-agent"),
        (["--env", f"{ENVS}:Toy", "--set", "env.kwargs.actions=dict"], "Dict action spaces"),
        (["--env", f"{ENVS}:Toy", "--set", "env.kwargs.fault=a nan"], "NaN"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(tmp_path, capsys, arguments, words):
    new(tmp_path / "project", *arguments, status=2)
    assert words in capsys.readouterr().err
    assert not (tmp_path / "project").exists()


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    new(tmp_path, status=2)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
