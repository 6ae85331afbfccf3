"""`env.curriculum`. An episode of `Levels` pays its `level`."""

import json

import numpy as np
import pytest

import masked_rnn
from masked_rnn import UserError

from helpers import ENVS, metrics, sets
from policies import IS_OLD_STACK, PROJECT, load_policy

LEVELS = f"env.id={ENVS}:Levels"
PICKS = 'env.set_keys=["observations"]', "env.pick_from=observations"
new_stack_only = pytest.mark.skipif(IS_OLD_STACK, reason="it has no sets and no games")


def curriculum(**stages):
    inner = (f"{{from_step = {name[1:]}, kwargs = {{{own}}}}}" for name, own in stages.items())
    return f"env.curriculum=[{', '.join(inner)}]"


def assert_follows(run, starts):
    """An iteration has the stage of the step at which it began."""
    rows = metrics(run)
    stages = [sum(start <= row["steps"] for start in starts) for row in [{"steps": 0}, *rows[:-1]]]
    assert [row["stage"] for row in rows] == stages and set(stages) == {0, *range(len(starts) + 1)}
    assert [row["return_mean"] for row in rows] == [3 - stage for stage in stages]
    assert not any(row["illegal_actions"] for row in rows)


@pytest.mark.torch_old
@pytest.mark.parametrize(
    "settings",
    [
        (),
        *(
            pytest.param([setting], marks=pytest.mark.long)
            for setting in ("train.workers=1", "train.algorithm=appo", "train.runner=stock")
        ),
    ],
)
def test_stages_follow_the_steps_across_a_resume(train, cli, tmp_path, settings):
    sizes = ("", "") if IS_OLD_STACK else (", rows = 6", ", rows = 2")
    stages = curriculum(_0="level = 3", _150="level = 2" + sizes[0], _400="level = 1" + sizes[1])
    own = LEVELS, stages, *PICKS * (not IS_OLD_STACK), "eval.every_steps=200", "eval.episodes=2"
    assert "before the stage from step 400" in train(*own, *settings, steps=250).err
    assert "warning" not in cli("train", "--out", tmp_path, "--resume", "--steps=600").err
    assert_follows(tmp_path, [150, 400])
    assert {row.get("eval/return_mean") for row in metrics(tmp_path)} == {None, 1}
    for more, level in (([], 1), (["--set=env.kwargs.level=8"], 8)):
        played = cli("evaluate", tmp_path, "--episodes=2", "--json", *more).out
        assert json.loads(played)["return_mean"] == level


def test_a_new_stage_keeps_what_was_learned_and_the_callbacks(build):
    algorithm = build(LEVELS, curriculum(_50="level = 2"), "train.lr=0")
    algorithm.train()
    before, callbacks = algorithm.snapshot(0), algorithm.callbacks
    result, after = algorithm.train(), algorithm.snapshot(0)
    assert result["summary"]["return_mean"] == 2 and result["summary"]["approx_kl"] < 1e-6
    np.testing.assert_equal(after.weights, before.weights)
    assert after.statistics.returns.count > before.statistics.returns.count + 90
    assert after.steps > before.steps + 90
    # The old stack counts each env's latest step an iteration later.
    assert result["num_env_steps_sampled_lifetime"] == pytest.approx(after.steps, abs=3)
    assert algorithm.callbacks is callbacks and result["training_iteration"] == 2


@new_stack_only
def test_a_game_has_stages_too(train, tmp_path):
    stages = curriculum(_150="rows = 4, columns = 4")
    game = "env.id=open_spiel:connect_four", "env.kwargs={rows = 5, columns = 4}"
    assert "Only the number of rows of a set" in train(*game, stages, status=2).err
    game = "env.id=open_spiel:kuhn_poker", curriculum(_150="players = 2")
    train(*game, steps=400)
    assert metrics(tmp_path)[-1]["stage"] == 1 and load_policy(tmp_path).layout.players


@pytest.mark.parametrize(
    ("kwargs", "words"), [("levle = 2", "levle"), ("rows = 4", "name the table in env.set_keys")]
)
def test_a_bad_stage_is_found_before_training(cli, train, tmp_path, monkeypatch, kwargs, words):
    monkeypatch.setattr("masked_rnn.commands.check._STEPS", 100)
    own = LEVELS, curriculum(_100="level = 2", _5000=kwargs)
    for output in (cli("check", *sets(*own), status=2), train(*own, status=2)):
        assert "In env.curriculum, from step 5,000" in output.err and words in output.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("stages", "words"),
    [
        (curriculum(_9="level = 2", _5="level = 3"), "a higher from_step"),
        (
            "env.curriculum=[{step = 5, kwargs = {token = 'hunter22'}}]",
            "each with a whole from_step",
        ),
        ("env.curriculum=[{from_step = 5, token = 'hunter22'}]", "and kwargs"),
        ("env.curriculum={from_step = 5}", "a list of"),
    ],
)
def test_a_bad_form_is_named(stages, words):
    with pytest.raises(UserError, match=words) as caught:
        masked_rnn.load_settings(PROJECT, overrides=[stages])
    assert "hunter22" not in str(caught.value)


def test_a_resume_refuses_an_argument_that_a_stage_replaces(train, cli, tmp_path):
    train(LEVELS, curriculum(_50="level = 2"), out=tmp_path)
    refused = cli("train", "--resume", "--out", tmp_path, *sets("env.kwargs.level=3"), status=2)
    assert "env.kwargs.level would have no effect" in refused.err


def test_compare_ranks_runs_that_end_on_one_task(train, cli, tmp_path):
    env = LEVELS, "env.kwargs.token=hunter22"
    train(*env, "env.kwargs.level=2", out=tmp_path / "direct")
    train(*env, curriculum(_50="level = 2"), out=tmp_path / "staged")
    train(*env, curriculum(_5000="level = 2"), out=tmp_path / "early")
    printed = cli("compare", *sorted(tmp_path.iterdir()), "--json").out
    verdicts = json.loads(printed)["verdicts"]
    assert "hunter22" not in printed
    assert "leads group 3" in verdicts[0] and "differ in env.kwargs" in verdicts[1]
