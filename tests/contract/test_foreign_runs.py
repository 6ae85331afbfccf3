"""A stored run names no code of its own accord, and a deployed policy gives nothing away."""

import json
import shutil
import sys
import tomllib

import pytest
import tomli_w

from masked_rnn.settings import EnvSettings
from masked_rnn.settings.reader import assign

from helpers import ROOT, replace_in, sets
from policies import Agent, store_policy

SECRET = "sk-12345-hush"
MARKER = """
import pathlib
import gymnasium
pathlib.Path(__file__).with_name("touched").touch()

def make(**unused):
    from habits import Echo
    return Echo()
"""


@pytest.fixture
def marker(tmp_path, monkeypatch):
    """Gives a file that exists once the module `marker` has been imported."""
    (folder := tmp_path / "theirs").mkdir()
    (folder / "marker.py").write_text(MARKER)
    monkeypatch.syspath_prepend(folder)
    yield folder / "touched"
    sys.modules.pop("marker", None)


@pytest.fixture
def own_project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    shutil.copy("config.toml", folder)
    (folder / "pyproject.toml").touch()
    monkeypatch.chdir(folder)
    return folder


def edit(run, name, value):
    for file in run.glob("*config.toml"):
        assign(table := tomllib.loads(file.read_text()), name, value)
        file.write_text(tomli_w.dumps(table))


def as_before(run):
    """Earlier releases stored all settings with the policy."""
    file = run / "policy/policy.json"
    settings = tomllib.loads((run / "config.toml").read_text())
    file.write_text(json.dumps(json.loads(file.read_text()) | {"settings": settings}))


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("env.id", "marker:make"),
        ("env.id", "marker:Registered-v0"),
        ("env.id", "marker-v0"),
        ("env.id", "FOLDER/marker.py:make"),
        ("env.kwargs.plugins", [{"entry": "marker.make"}]),
        ("env.kwargs.plugins", {"marker:make": 1}),
        ("env.kwargs.backend", "marker"),
        ("players.judge_against", "marker:make"),
    ],
)
def test_what_only_a_run_names_is_not_imported(cli, tmp_path, marker, name, value, is_old):
    store_policy(run := tmp_path / "run", "habits:Echo")
    edit(run, name, value.replace("FOLDER", str(marker.parent)) if name == "env.id" else value)
    if is_old:
        as_before(run)
    error = cli("evaluate", run, status=2).err
    assert name in error and "--trust" in error
    Agent.load(run)
    assert not marker.exists()


def test_the_user_may_name_it_or_trust_it(cli, tmp_path, marker, own_project):
    store_policy(run := tmp_path / "run", "habits:Echo")
    edit(run, "env.id", "marker:make")
    cli("evaluate", run, "--episodes", 1, "--env", "habits:Echo")
    assert not marker.exists()
    cli("evaluate", run, "--episodes", 1, "--trust")
    assert marker.exists()
    cli("evaluate", run, status=2)
    replace_in(own_project / "config.toml", "stub.py:make_env", "marker:make")
    cli("evaluate", run, "--episodes", 1)


def test_a_run_is_the_users_own_in_the_project_that_trained_it(
    cli, train, tmp_path, marker, own_project, monkeypatch
):
    run, other = tmp_path / "run", shutil.copytree(own_project, tmp_path / "other")
    train("env.id=habits:Echo", "env.kwargs.data=a/b.csv", out=run, steps=1)
    monkeypatch.chdir(own_project.rename(tmp_path / "moved"))
    cli("evaluate", run, "--episodes", 1)
    for folder in (other, run):  # a run's own config.toml vouches for nothing
        monkeypatch.chdir(folder)
        error = cli("evaluate", run, status=2).err
        assert "env.kwargs.data" in error and "b.csv" not in error

    monkeypatch.chdir(tmp_path / "moved")
    for name, value in [("rllib.callbacks_class", "marker.make"), ("env.mask_attribute", "close")]:
        edit(run, name, value)
        assert name in cli("train", "--resume", "--out", run, status=2).err
    edit(run, "env.id", "marker:make")
    cli("compare", run)
    train(
        "env.id=habits:Echo",
        "env.mask=none",
        out=tmp_path / "on",
        steps=1,
        more=["--init-from", run],
    )
    assert not marker.exists()


def test_a_run_of_an_earlier_release_may_name_an_env_of_the_project(cli, tmp_path, own_project):
    store_policy(run := tmp_path / "run", "habits:Echo")
    for folder, status in (("envs", 0), ("runs", 2)):
        (own_project / folder).mkdir()
        shutil.copy(ROOT / "tests/habits.py", own_project / folder / "mine.py")
        edit(run, "env.id", f"{folder}/mine.py:Echo")
        as_before(run)
        cli("evaluate", run, "--episodes", 1, status=status)
    edit(run, "env.id", "envs/mine.py:echo_rule")  # a function of the project that makes no env
    as_before(run)
    assert "--trust" in cli("evaluate", run, status=2).err
    edit(run, "env.id", "minigrid:MiniGrid-Empty-5x5-v0")  # of a package that needs Gymnasium
    as_before(run)
    assert "--trust" not in cli("evaluate", run, status=2).err


def test_a_deployed_policy_holds_only_what_acting_needs(cli, train, tmp_path, own_project):
    run, secrets = tmp_path / "run", [f"{table}.kwargs.key={SECRET}" for table in ("env", "eval")]
    train(
        "env.id=habits:Echo",
        "env.kwargs.length=7",
        "eval.every_steps=1k",
        *secrets,
        out=run,
        steps=1,
    )
    for folder in (run / "policy", run / "best"):
        assert not any(SECRET.encode() in file.read_bytes() for file in folder.iterdir())
        stored = json.loads((folder / "policy.json").read_text())["settings"]
        assert stored.keys() == {"env", "model", "players"}
        assert EnvSettings.model_fields.keys() - stored["env"].keys() == {
            *("id", "kwargs", "check_bounds", "max_episode_steps", "on_error", "info_keys"),
            *("dead_end_reward", "curriculum", "max_rows"),
        }
        assert json.loads(cli("evaluate", folder, "--json").out)["length_mean"] == 7
    alone = shutil.copytree(run / "policy", own_project / "policy")
    output = cli("evaluate", alone, "--json", "--env", "habits:Echo")
    assert json.loads(output.out)["length_mean"] == 5 and "config.toml gives the env" in output.err


def test_a_policy_with_long_sequences_opens_without_its_batch_sizes(tmp_path):
    store_policy(tmp_path, more={"model.max_seq_len": 512, "train.minibatch_size": 512})


def refuses(key, pin):
    raise PermissionError(f"401 for https://example.invalid/?key={key}")


@pytest.mark.parametrize(
    "options",
    [
        sets(f"env.id={__name__}:refuses", f"env.kwargs={{key='{SECRET}',pin=4711}}"),
        sets("env.id=Taxi-v3", f"env.kwargs={{key='{SECRET}',pin=4711}}"),
        sets(f"env.kwargs={SECRET}"),
        ["--config", "broken.toml"],
    ],
)
def test_no_error_shows_a_value_of_the_envs_arguments(cli, own_project, options):
    (own_project / "broken.toml").write_text(f"[env.kwargs]\nkey = {SECRET}\n")
    error = cli("check", *options, status=2).err
    assert "hush" not in error and "4711" not in error and ("kwargs" in error or "key =" in error)


@pytest.mark.parametrize("levels", [200, 1200])
def test_deep_nesting_is_refused(cli, tmp_path, levels):
    nest, keys = "[" * levels + "]" * levels, "env.kwargs" + ".a" * levels
    for setting in (f"env.kwargs.a={nest}", f"{keys}=1"):
        (file := tmp_path / "deep.toml").write_text(setting)
        for options in (sets(setting), ["--config", file]):
            assert "levels deep" in cli("check", *options, status=2).err
    store_policy(tmp_path)
    (tmp_path / "metrics.jsonl").write_text('{"steps": 1}\n')
    for name in ("origin.json", "resumes.jsonl", "metrics.jsonl", "policy/policy.json"):
        (tmp_path / name).write_text(nest + "\n")
        command = "evaluate" if "policy" in name else "compare"
        assert "levels deep" in cli(command, tmp_path, status=2).err
        (tmp_path / name).unlink()
