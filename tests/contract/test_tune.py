"""`tune`. ../test_scaling_out.py kills one, and runs one on a cluster."""

import json
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest

import masked_rnn
from masked_rnn.commands.searching import Referee
from masked_rnn.commands.tune import _for_config
from masked_rnn.settings.variations import draw_trials, parse_variations
from masked_rnn.storage.search import Plan, Search

from helpers import ENVS, SMALL, metrics, sets
from policies import PROJECT, load_policy


def drawn(*options, count=None):
    return draw_trials(parse_variations(options, masked_rnn.load_settings(PROJECT)), count, seed=0)


def test_lists_are_tried_in_full_or_drawn_without_repeats():
    options = "model.core=lstm, gru,", "model.hidden=[8,8],[16]", "train.batch_size=1k,2k"
    every = drawn(*options)
    assert len(every) == len(drawn(*options, count=20)) == 8
    assert every[-1] == {"model.core": "gru", "model.hidden": [16], "train.batch_size": "2k"}
    assert len({repr(trial) for trial in drawn(*options, count=5) if trial in every}) == 5


def test_ranges_are_covered_evenly_in_their_own_kind():
    options = (
        "train.lr=1e-5..1e-1",
        "train.gamma=0.99..0.999",
        "train.epochs=1..4",
        "model.core=gru,lstm",
    )
    rates, discounts, epochs, cores = zip(*map(dict.values, drawn(*options, count=40)), strict=True)
    assert np.histogram(np.log10(rates), 4, (-5, -1))[0].tolist() == [10] * 4
    assert 0.99 <= min(discounts) < max(discounts) <= 0.999 and len(set(discounts)) == 40
    assert sorted(epochs) == sorted([1, 2, 3, 4] * 10) and cores.count("gru") == 20
    assert {type(count) for count in epochs} == {int}
    assert (
        len(drawn("train.entropy=0..1")) == 10
        and 0 < drawn("train.entropy=0..1")[0]["train.entropy"] < 1
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--vary=train.lrr=1,2", "Did you mean train.lr"),
        ("--vary=train.lrr=1..2", "Did you mean train.lr"),
        ("--vary=lr=1,2", "section.key=A,B"),
        ("--vary=train.lr=0.1", "two values or more"),
        ("--vary=train.lr=0.1..0.01", "the lower first"),
        ("--vary=train.lr=a..b", "is no range"),
        ("--vary=train.gamma=0.5..1.001", "train.gamma=1.001"),
        ("--vary=train.epochs=1.5..3", "whole number"),
        ("--vary=model.core=1..3", "no number"),
        ("--vary=model.core=gru,lsmt", "With model.core=lsmt"),
        ("--vary=train.batch_size=64,4096", "minibatch_size"),
        ("--vary=rllib.clip_parm=0.1,0.2", "Did you mean clip_param"),
        ("--vary=train.lr=1,2 --vary=train.lr=3,4", "twice"),
        ("--vary=train.lr=1,2 --set=train.lr=3", "both set and varied"),
        ("--vary=train.lr=1..2 --trials=0", "1 to 1,000 trials"),
        ("--vary=env.kwargs.level=1,2", "cannot be compared"),
        ("--vary=env.kwargs.levle=1,2 --set=eval.kwargs.levle=1", "levle"),
        ("--vary=eval.episodes=1,2", "same for all"),
        ("--resume", "no search"),
        ("", "Name what to try"),
    ],
)
def test_a_bad_search_is_refused_before_anything_starts(capfd, tmp_path, options, words):
    line = ["tune", f"--env={ENVS}:Levels", f"--out={tmp_path / 'search'}", *options.split()]
    assert masked_rnn.run_command("my_agent", lambda: PROJECT, line) == 2
    assert words in capfd.readouterr().err and not (tmp_path / "search").exists()


def test_each_draw_meets_every_seed():
    trials = drawn("train.seed=0,1,2", "train.lr=1e-4..1e-2", count=4)
    assert len(trials) == 12 and len({trial["train.lr"] for trial in trials}) == 4
    assert drawn("train.seed=0,1") == [{"train.seed": 0}, {"train.seed": 1}]


def test_the_lines_for_the_config():
    trial = {"env.kwargs.noise": 0.5, "model.core": "gru", "train.lr": 1e-05, "train.seed": 2}
    assert tomllib.loads(_for_config(trial)) == {
        "env": {"kwargs": {"noise": 0.5}},
        "model": {"core": "gru"},
        "train": {"lr": 1e-5},
    }


@pytest.mark.parametrize("metric", ["return_mean", "-return_mean"])
def test_only_a_trial_that_is_poor_on_held_out_play_is_stopped(tmp_path, metric):
    """Two trials are known only from their folders, as after a kill."""
    own = {"train.steps": 1000, "eval.metric": metric}
    settings, search = masked_rnn.load_settings(PROJECT, overrides=own), Search(tmp_path)
    plan = Plan(config={}, trials=[{}] * 4)

    def row(steps, figure):
        return {
            "steps": steps,
            "return_mean": -figure,
            "eval/return_mean": settings.eval.sign * figure,
        }

    for name, figure in (("trial-1", 4), ("trial-2", 6)):
        (tmp_path / name).mkdir()
        lines = (json.dumps(row(steps, figure)) + "\n" for steps in (100, 300, 1000))
        (tmp_path / name / "metrics.jsonl").write_text("".join(lines))
    quiet = SimpleNamespace(note=print, clear=print, update=print, total=0)
    referee = Referee(search, plan, dict.fromkeys(plan.by_name, settings), quiet)
    referee._bar = quiet
    assert not referee._hear("trial-3", row(100, 0)), "it is too early to tell"
    assert referee._hear("trial-3", row(300, 1))
    assert not referee._hear("trial-4", row(300, 5))
    assert search.read().ended == {"trial-3": "stopped"}


def test_a_search_names_its_best_trial_which_train_repeats(cli, train, tmp_path):
    """The last rate makes its trial diverge."""
    out, shared = tmp_path / "search", ("eval.episodes=8", "eval.every_steps=300")
    options = (
        "--vary=train.lr=0,0.02,1e30",
        "--steps=600",
        *sets(f"env.id={ENVS}:Toy", *SMALL, *shared),
    )
    output = cli("tune", "--out", out, *options)
    assert "trial-3 failed: Training diverged" in output.err and "Failed: trial-3" in output.out
    figures = [metrics(out / name)[-1]["eval/return_mean"] for name in ("trial-1", "trial-2")]
    assert figures[0] < figures[1] and (out / "best").samefile(out / "trial-2")
    assert output.out.splitlines()[1].split()[:2] == ["trial-2", "0.02"]
    assert tomllib.loads(output.out.partition("For config.toml:")[2]) == {"train": {"lr": 0.02}}

    train("train.lr=0.02", *shared, steps=600, out=tmp_path / "again")
    np.testing.assert_equal(
        *(load_policy(run).weights for run in (out / "best", tmp_path / "again"))
    )
    assert "return mean" in cli("evaluate", out / "best", "--episodes=2").out
    assert "other settings" in cli("tune", "--out", out, *options, "--seed=1", status=2).err
    assert "Give only --resume" in cli("tune", "--out", out, "--resume", "--steps=9k", status=2).err
