"""Evaluation ends, meets new instances, disturbs nothing, and reports the env's own numbers."""

import json

import numpy as np
import pytest
from ray.rllib.callbacks.callbacks import RLlibCallback

from masked_rnn.envs import guarded

from habits import Echo
from helpers import metrics, sets
from policies import IS_OLD_STACK

ECHO = "env.id=habits:Echo"


@pytest.fixture(autouse=True)
def afresh():
    Echo.seeds, Echo.illegal, Echo.overruns = [], 0, 0


def test_an_endless_episode_is_cut_and_counted(cli, train, tmp_path, monkeypatch):
    endless = [ECHO, "env.kwargs.length=inf"]
    assert "env.max_episode_steps" in cli("check", *sets(*endless)).err
    train(*endless, steps=1)
    monkeypatch.setattr(guarded, "DEFAULT_CUT", 30)
    for options, length in (([], 30), (["--max-steps", 7], 7)):
        output = cli("evaluate", tmp_path, "--episodes", 2, "--json", *options)
        result = json.loads(output.out)
        assert (result["cut_episodes"], result["length_mean"]) == (2, length)
        assert "2 of 2 episodes were cut" in output.err and "try --sample" in output.err
    assert "--max-steps must be" in cli("evaluate", tmp_path, "--max-steps", 0, status=2).err


def test_an_episode_is_the_same_new_instance_for_every_policy(cli, train, tmp_path):
    train(ECHO, steps=1)
    of_training, played = set(Echo.seeds), []
    for options in ([], ["--sample", "--max-steps", 2], ["--seed", 1]):
        Echo.seeds = []
        result = json.loads(cli("evaluate", tmp_path, "--episodes", 4, "--json", *options).out)
        played.append(Echo.seeds)
    assert played[0] == played[1] and result["cut_episodes"] == 0
    assert len({*played[0], *played[2]} - of_training) == 8


@pytest.mark.parametrize("runner", ["batched"] if IS_OLD_STACK else ["batched", "stock"])
@pytest.mark.torch_old
def test_unmasked_training_counts_the_illegal_actions(build, runner):
    algorithm = build(ECHO, "env.mask=none", f"train.runner={runner}")
    Echo.illegal = 0
    assert algorithm.train()["summary"]["illegal_actions"] == Echo.illegal > 0


def test_illegal_actions_are_unknown_if_the_mask_cannot_be_read(cli, train, tmp_path):
    assert "unknown" in train("env.id=habits:Lists", "env.mask=none", steps=1).out
    assert metrics(tmp_path)[-1]["illegal_actions"] is None
    assert "illegal actions  unknown" in cli("evaluate", tmp_path, "--episodes", 1).out


@pytest.mark.parametrize("name", ["ppo", "impala"])
@pytest.mark.torch_old
def test_evaluate_disturbs_nothing_and_reports_the_envs_units(build, name):
    def run(evaluating):
        algorithm = build(ECHO, f"train.algorithm={name}", "rllib.evaluation_duration=20")
        algorithm.train()
        result = algorithm.evaluate() if evaluating else None
        algorithm.train()
        return algorithm.snapshot(0), result

    (plain, _), (evaluated, result) = run(False), run(True)
    assert Echo.illegal == Echo.overruns == 0 and evaluated.steps == plain.steps
    np.testing.assert_equal(evaluated.statistics.to_arrays(), plain.statistics.to_arrays())
    np.testing.assert_equal(evaluated.weights, plain.weights)
    assert result["env_runners"]["episode_return_max"] in (200, 300, 400, 500)
    assert sum(seed >= 2**30 for seed in Echo.seeds) == 1


def test_evaluation_interval_reaches_the_metrics(train, tmp_path):
    train(ECHO, "rllib.evaluation_interval=2", "rllib.evaluation_duration=10", steps=150)
    first, second = metrics(tmp_path)
    assert "evaluation/return_mean" not in first and second["evaluation/return_mean"] > 50
    assert second["evaluation/episodes"] == 10 and second["steps"] < 2 * 96 + 6


class Recorder(RLlibCallback):
    ends = []

    def on_episode_end(self, *, episode, prev_episode_chunks=None, **unused):
        if IS_OLD_STACK:
            info, total = episode._last_infos["agent0"], episode.total_reward
        else:
            chunks = [*(prev_episode_chunks or ()), episode]
            info, total = episode.get_infos(-1), sum(chunk.get_return() for chunk in chunks)
        Recorder.ends.append((info["clock"], total))


@pytest.mark.parametrize("name", ["ppo", "appo"])
@pytest.mark.torch_old
def test_a_callback_gets_the_envs_info_and_return_and_the_learner_scaled_rewards(build, name):
    Recorder.ends.clear()
    algorithm = build(ECHO, f"train.algorithm={name}", f"rllib.callbacks_class={__name__}.Recorder")
    summary, episodes = {}, 0
    while "value_loss" not in summary:
        summary = algorithm.train()["summary"]
        episodes += summary["episodes"]
    clocks, returns = np.array(Recorder.ends).T
    assert len(returns) == episodes and set(clocks) == {5} and not (returns % 100).any()
    assert returns.mean() == pytest.approx(summary["return_mean"])
    assert summary["value_loss"] < 20  # unscaled, it is in the thousands
