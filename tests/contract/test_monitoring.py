"""What training reports: the user's own figures, diagnostics, and held-out play."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from masked_rnn.judging.plots import DIAGNOSTICS
from masked_rnn.rllib.diagnostics import UpdateLog
from masked_rnn.rllib.env_batch import Tally
from masked_rnn.rllib.worker_advice import WorkerAdvice
from masked_rnn.testing.updates import record_updates

from helpers import ENVS, metrics, sets
from policies import IS_OLD_STACK, load_policy

REPORTS = ["env.id=habits:Reports", 'env.info_keys=["paid", ["costs", "fuel"]]']


@pytest.mark.parametrize(
    "setting", ["train.workers=0", "train.algorithm=appo", "train.algorithm=impala"]
)
@pytest.mark.pictures
@pytest.mark.torch_old
def test_own_figures_and_diagnostics_reach_the_run_folder(train, tmp_path, setting):
    assert "info/costs/fuel" in train(*REPORTS, setting, steps=400).out
    rows = metrics(tmp_path)
    for row in rows:
        assert row["return_mean"] == pytest.approx(row["info/paid"] + row["info/costs/fuel"])
        assert 2.2 < row["legal_actions"] < 2.8
    (events,) = [file.read_bytes() for file in tmp_path.glob("events.*")]
    for name in {"info/costs/fuel", *DIAGNOSTICS} - {"magnet_kl"}:  # which only a game has
        assert any(row.get(name) is not None for row in rows) and name.encode() in events, name
    curve, diagnostics = (Image.open(tmp_path / f"{n}.png") for n in ("curve", "diagnostics"))
    assert curve.height < diagnostics.height and curve.width == diagnostics.width  # two columns


@pytest.mark.parametrize("runner", ["batched"] if IS_OLD_STACK else ["batched", "stock"])
@pytest.mark.torch_old
@pytest.mark.tensorflow
def test_kl_and_clip_fraction_are_those_of_the_real_steps(build, runner):
    settings = [f"train.runner={runner}", "train.epochs=3", "rllib.grad_clip=1e-3"]
    # The old stack's probe looks after each update, and so sees what the next one does.
    algorithm = build(
        *settings, "train.minibatch_size=96", "rllib.clip_param=0.05", "train.lr=0.01"
    )
    updates = record_updates(algorithm)
    summary = algorithm.train()["summary"]
    changes = [update["learner_logp"] - update["sampler_logp"] for update in updates]
    changes = [np.zeros(1), *changes[:-1]] if IS_OLD_STACK else changes
    kl = np.mean([(np.expm1(change) - change).mean() for change in changes])
    clipped = np.mean([(abs(np.expm1(change)) > 0.05).mean() for change in changes])
    assert summary["approx_kl"] == pytest.approx(kl, rel=0.15 if IS_OLD_STACK else 1e-3)
    assert summary["clip_fraction"] == pytest.approx(clipped, abs=0.03 if IS_OLD_STACK else 1e-6)
    assert clipped > 0.05 and summary["gradient_norm"] > 0.1  # before its clip


@pytest.mark.parametrize(("share", "explained"), [(1.0, 1.0), (0.5, 0.75), (0.0, 0.0)])
def test_explained_variance_leaves_out_the_padding(share, explained):
    returns = np.array([[1.75, 1.5, 1.0], [4.0, 4.0, 99.0]])
    columns = {
        "real": returns < 99,
        "rewards": np.array([[1.0, 1.0, 1.0], [2.0, 4.0, 99.0]]),
        "terminateds": np.array([[0, 0, 1], [0, 1, 0]]),
        "values": share * returns * (returns < 99),
        "logp": np.zeros((2, 3)),
        "action_logp": np.zeros((2, 3)),
    }
    for more in ({}, {"value_targets": returns}):  # as for V-trace, and for PPO
        log = UpdateLog()
        log.add_minibatch(columns | more, type("Config", (), {"gamma": 0.5}))
        assert log.drain()["explained_variance"] == pytest.approx(explained)


def test_held_out_play_changes_nothing_in_training(train, tmp_path):
    for name, every in (("off", 0), ("on", 1)):
        train("env.id=habits:Gambles", f"eval.every_steps={every}", out=tmp_path / name)
    off, on = (load_policy(tmp_path / name) for name in ("off", "on"))
    np.testing.assert_equal(on.weights, off.weights)
    np.testing.assert_equal(on.statistics.to_arrays(), off.statistics.to_arrays())
    assert all(row["eval/episodes"] == 32 for row in metrics(tmp_path / "on"))
    assert not (tmp_path / "off/best").exists()


def test_the_best_policy_is_kept_across_a_resume(cli, train, tmp_path):
    """The least pay counts as best, so a policy that learns gets worse."""
    held_out = ["eval.every_steps=1", "eval.kwargs.length=9", "eval.metric=-info/paid"]
    train(*REPORTS, "env.id=habits:Pays", *held_out, steps=1)
    resume = "train", "--out", tmp_path, "--resume"
    cli(*resume, "--steps", 900, *sets("train.lr=0.01"))
    rows = metrics(tmp_path)
    paid = [row["eval/info/paid"] for row in rows]
    assert min(paid) < paid[-1] and rows[0]["eval/length_mean"] == 9
    records = [now < min(paid[:index], default=np.inf) for index, now in enumerate(paid)]
    assert [row["eval/is_best"] for row in rows] == records
    assert f"info/paid of {min(paid):.4g}\n" in cli(*resume).out  # which plays best/ anew

    def played(*options):
        return json.loads(cli("evaluate", tmp_path, "--json", *options).out)["info/paid"]

    assert played("--best") < played()
    more = ["--steps", rows[-1]["steps"] + 1, *sets("eval.metric=info/paid")]
    cli(*resume, *more)
    assert metrics(tmp_path)[-1]["eval/is_best"] == 1


def test_held_out_play_starts_an_envs_own_list_anew(train, tmp_path):
    train(
        "env.id=habits:GoesThroughAList",
        "eval.every_steps=1",
        "eval.episodes=5",
        "eval.same_instances=true",
    )
    assert [row["eval/return_mean"] for row in metrics(tmp_path)] == [2, 2, 2]


def test_a_slip_in_the_held_out_kwargs_shows_before_training(cli, train, tmp_path):
    slip = "eval.every_steps=1", "eval.kwargs.lenth=3"
    assert "With eval.kwargs" in train(*slip, out=tmp_path / "run", status=2).err
    assert not (tmp_path / "run").exists()
    assert "With eval.kwargs" in cli("check", *sets(*slip), status=2).err


def test_a_metric_that_nothing_reports_is_refused(cli):
    assert "env.info_keys" in cli("check", *sets("eval.metric=info/won"), status=2).err


def test_a_run_that_ends_below_random_play_or_far_below_its_best_says_so(cli, train, tmp_path):
    assert "fallen" not in train().err
    rows = metrics(tmp_path)
    rows[0] |= {"episodes": 100, "return_mean": 1000}
    (tmp_path / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    warning = cli("train", "--out", tmp_path, "--resume", "--steps", 400).err
    assert "below random play" in warning and "train.gamma" in warning and "train.lr" not in warning

    rows = metrics(tmp_path)
    rows[0]["return_mean"], rows[1]["return_mean"] = 0, 1000
    (tmp_path / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    warning = cli("train", "--out", tmp_path, "--resume", "--steps", 600).err
    assert f"far below its best, from 1000 after {rows[1]['steps']} steps" in warning


@pytest.mark.parametrize(
    ("workers", "env_seconds", "steps", "cpus", "advice"),
    [
        (0, 4.0, 800, 4, "80% of the time, 5.0 ms a step.*workers = 4 .*envs_per_worker = 8"),
        (2, 8.0, 1600, 8, "80% of the time.*workers = 8 .*envs_per_worker = 8"),
        (0, 2.0, 400, 4, None),  # learning takes most of it
        (0, 4.0, 100_000, 4, None),  # a step is too quick to send
        (0, 4.0, 800, 1, None),
        (4, 16.0, 3200, 4, None),
    ],
)
@pytest.mark.parametrize("has_ray", [True, False])
def test_workers_are_advised_once_where_they_would_help(
    monkeypatch, caplog, workers, env_seconds, steps, cpus, advice, has_ray
):
    monkeypatch.setattr("ray.is_initialized", lambda: has_ray or workers > 0)
    if has_ray or workers:
        monkeypatch.setattr("ray.available_resources", lambda: {"CPU": cpus - workers})
    else:
        monkeypatch.setattr("masked_rnn.rllib.worker_advice.get_num_cpus", lambda: cpus)
    pace = WorkerAdvice(SimpleNamespace(num_env_runners=workers, num_envs_per_env_runner=32))
    for _ in range(5):
        pace.add([Tally(steps=steps, env_seconds=env_seconds)], seconds=5.0)
    assert len(caplog.messages) == bool(advice) and re.search(advice or "", caplog.text)


def test_the_envs_time_is_counted(build, monkeypatch):
    tallies = []
    monkeypatch.setattr(WorkerAdvice, "add", lambda _, given, seconds: tallies.extend(given))
    steps = build(f"env.id={ENVS}:Bulky", "env.kwargs.seconds=0.001").train()["summary"]["steps"]
    assert sum(tally.env_seconds for tally in tallies) >= steps * 0.001 > 0
