"""What goes wrong in or around a run costs nothing that it has learned."""

import datetime
import json
import shlex
import shutil

import pytest

from masked_rnn.commands.options import as_trained
from masked_rnn.envs import instances
from masked_rnn.rllib import training_env

import habits
from helpers import metrics, replace_in, sets
from policies import load_checkpoint, load_policy


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_resume_without_its_checkpoint_is_refused_and_touches_nothing(cli, train, tmp_path):
    train(steps=1)
    for remove in (
        (tmp_path / "checkpoint/state.safetensors").unlink,
        (tmp_path / "checkpoint").rmdir,
    ):
        remove()
        before = files_in(tmp_path)
        assert "checkpoint is missing" in cli("train", "--out", tmp_path, "--resume", status=2).err
        assert files_in(tmp_path) == before


@pytest.mark.parametrize(("how", "words"), [("raises", "no answer"), ("exits", "sys.exit()")])
def test_a_fault_saves_each_finished_iteration_and_a_resume_has_new_seeds(
    cli, train, tmp_path, how, words
):
    run, seeds = tmp_path / "my run", habits.Echo.seeds
    env = ["env.id=habits:Fails", f"env.kwargs.how={how}"]
    assert words in cli("check", *sets(*env), status=2).err
    seeds.clear()
    error = train(*env, steps=5000, out=run, status=2).err
    assert all(part in error for part in (words, "habits.py:", "train.log", "env.on_error"))
    saved = load_checkpoint(run)
    assert saved.steps == metrics(run)[-1]["steps"] > 700 and (run / "curve.png").exists()

    _, *offered = shlex.split(error.partition("To go on: ")[2])
    cli(*offered, "--steps", saved.steps + 1)
    seeds = [seed for seed in seeds if not 0 <= seed - instances._SEEDS < 16]  # of a look at it
    assert len(seeds) == 10 and len({*seeds[2:5], *seeds[7:]}) == 6  # each survey has two


@pytest.mark.parametrize("setting", ["train.runner=batched", "train.algorithm=impala"])
@pytest.mark.torch_old
def test_restart_trains_through_failures_and_counts_them(cli, train, tmp_path, setting):
    env = ["env.id=habits:Fails", "env.kwargs.after=23", "env.on_error=restart"]
    assert "env restarts" in train(*env, setting, steps=400).out
    rows = metrics(tmp_path)
    assert sum(row["env_restarts"] for row in rows) >= 12 and rows[-1]["length_mean"] == 5
    # With 92 steps a copy outlasts the trial of its seed, and so fails beside others.
    for after, episodes, restarts in ((23, 9, 2), (92, 13, 1)):
        options = "--episodes", episodes, f"--set=env.kwargs.after={after}"
        result = json.loads(cli("evaluate", tmp_path, "--json", *options).out)
        found = result["episodes"], result["length_mean"], result["env_restarts"]
        assert found == (episodes, 5, restarts)


def test_a_resume_records_what_changed_and_values_come_back_as_they_were(cli, train, tmp_path):
    kwargs = {"length": 5, "top": float("inf"), "day": datetime.date(2020, 1, 2), "word": "inf"}
    train("env.id=habits:Echo", "env.kwargs={length=5,top=inf,day=2020-01-02,word='inf'}", steps=1)
    steps = metrics(tmp_path)[-1]["steps"]
    cli("train", "--out", tmp_path, "--resume", "--steps", steps + 1, *sets("train.lr=0.5"))
    (record,) = map(json.loads, (tmp_path / "resumes.jsonl").read_text().splitlines())
    changes = {"train.lr": {"from": 0.002, "to": 0.5}, "train.steps": {"from": 1, "to": steps + 1}}
    assert record == {"steps": steps, "changes": changes}
    assert as_trained(load_policy(tmp_path).settings, tmp_path).env.kwargs == kwargs


def test_a_resume_records_an_edit_of_the_runs_own_config(cli, train, tmp_path):
    train("rllib.grad_clip=0.25", steps=1)
    replace_in(tmp_path / "config.toml", "grad_clip = 0.25", "grad_clip = 4.0")
    cli("train", "--out", tmp_path, "--resume")
    changes = json.loads((tmp_path / "resumes.jsonl").read_text())["changes"]
    assert changes == {"rllib.grad_clip": {"from": 0.25, "to": 4.0}}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Exclusive", ["train.envs_per_worker=1"]),
        ("Exclusive", ["train.envs_per_worker=1", "train.workers=1", "eval.every_steps=1"]),
        ("Unclosable", []),
        ("with_tuple_keys", ["env.obs_key=[[0, 1]]", "env.branch_keys=[[[1, 0]]]"]),
        ("with_unbounded_counts", []),
    ],
)
def test_an_ordinary_env_trains_and_evaluates(cli, train, tmp_path, monkeypatch, name, settings):
    monkeypatch.setattr(habits.Exclusive, "made", False)
    train(f"env.id=habits:{name}", *settings, steps=1)
    habits.Exclusive.made = False  # as in a new process
    assert json.loads(cli("evaluate", tmp_path, "--episodes", 2, "--json").out)["length_mean"] == 5


def test_a_copy_that_rllibs_evaluation_cannot_have_names_that_setting(train, monkeypatch):
    monkeypatch.setattr(habits.Exclusive, "made", False)
    settings = "env.id=habits:Exclusive", "train.envs_per_worker=1", "rllib.evaluation_interval=1"
    assert "is for rllib.evaluation_interval" in train(*settings, status=2).err


def test_a_slow_constructor_shows_progress(train, monkeypatch):
    monkeypatch.setattr(training_env, "_QUIET_SECONDS", 0.05)
    assert "Made copy 3 of 3" in train("env.id=habits:Slow", steps=1).err


@pytest.mark.torch_old
def test_each_copy_of_an_env_for_rllib_knows_its_place(build):
    algorithm = build("env.id=habits:ForRllib", "train.workers=1")
    (places,) = algorithm.env_runner_group.foreach_env_runner(
        lambda runner: __import__("habits").ForRllib.places, local_env_runner=False
    )
    assert places == [(1, 0), (1, 1), (1, 2)]


def test_a_bare_resume_takes_the_latest_run_at_any_depth(cli, train, tmp_path, monkeypatch):
    shutil.copy("config.toml", tmp_path)
    monkeypatch.chdir(tmp_path)
    for out in ("runs/older", "runs/sweep/latest"):
        train(steps=1, out=out)
    (tmp_path / "runs/older/config.toml").touch()
    assert "runs/sweep/latest" in cli("train", "--resume").out
    (tmp_path / "runs/sweep").rename(tmp_path / "disk")
    (tmp_path / "runs/linked").symlink_to(tmp_path / "disk")
    assert "runs/linked/latest" in cli("train", "--resume").out


def test_a_best_policy_that_a_run_has_outgrown_is_refused(cli, train, tmp_path):
    best, resume = (
        ("evaluate", tmp_path, "--best", "--episodes", 1),
        ("train", "--out", tmp_path, "--resume"),
    )
    train("eval.every_steps=1", "eval.episodes=2", steps=1)
    cli(*resume, "--steps", 200, *sets("eval.every_steps=0"))
    assert "never compared" in cli(*best, status=2).err
    assert "eval/" not in cli("compare", tmp_path).out
    cli("evaluate", tmp_path / "best", "--episodes", 1)
    cli(*resume, "--steps", 400, *sets("eval.every_steps=1"))
    cli(*best)
    assert "eval/" in cli("compare", tmp_path).out
