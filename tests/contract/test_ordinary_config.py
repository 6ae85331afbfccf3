"""What a program does to the config of `build_config` takes effect, or is refused."""

import numpy as np
import pytest
import ray
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.tune.utils import flatten_dict

import masked_rnn
from masked_rnn import UserError
from masked_rnn.rllib.brief import brief_of
from masked_rnn.storage.policy import StoredPolicy

from envs import Levels
from helpers import ENVS, SMALL
from policies import IS_OLD_STACK, PROJECT, Agent

LEVELS = f"env.id={ENVS}:Levels"


def config_with(*settings):
    return masked_rnn.build_config(PROJECT, overrides=[LEVELS, *SMALL, *settings])


@pytest.mark.torch_old
@pytest.mark.tensorflow
def test_another_env_takes_effect_and_its_checkpoint_opens(built, tmp_path):
    tune.register_env("with_a_seed", lambda own: Levels(own["seed"], own["rows"]))
    config = masked_rnn.build_config(PROJECT, overrides=SMALL).training(lr=0.125)
    algorithm = built(config.environment("with_a_seed", env_config={"seed": 7, "rows": 5}))
    assert algorithm.train()["summary"]["return_mean"] == 7
    assert algorithm.config.lr == 0.125 and algorithm.config.env_config["rows"] == 5

    saved = algorithm.save(str(tmp_path))
    np.testing.assert_equal(
        StoredPolicy.load(PROJECT, tmp_path).weights, algorithm.snapshot(0).weights
    )
    for checkpoint in (saved, saved.checkpoint, tmp_path):
        assert len(Agent.load(checkpoint).probabilities(Levels(rows=5).reset()[0])) == 5
    with pytest.raises(UserError, match="which env it was trained on"):
        masked_rnn.evaluate(saved.checkpoint, agent_class=Agent)
    figures = masked_rnn.evaluate(saved, lambda: Levels(7, 5), 2, agent_class=Agent)
    assert figures["return_mean"] == 7
    opened = Algorithm.from_checkpoint(str(tmp_path))
    assert opened.train()["summary"]["return_mean"] == 7
    opened.stop()


def test_auto_follows_the_new_env_unless_the_program_has_set_it(built):
    config = config_with("env.id=CartPole-v1", "env.mask=none").environment(
        "benchmarks.late_reward:LateReward"
    )
    assert config.gamma == 0.98
    config.training(lambda_=0.95).settings |= {
        "model.core": "ffm",
        "train.anchor": 1.0,
    }  # as they were
    algorithm = built(ray.cloudpickle.loads(ray.cloudpickle.dumps(config)))
    found = algorithm.config
    assert found.gamma > 0.99 and found.lambda_ == 0.95 and brief_of(found).anchor == 1
    assert b"_Auto" not in ray.cloudpickle.dumps(algorithm.get_ctor_args_and_kwargs())


def test_arguments_and_settings_take_effect_and_evaluation_may_have_its_own(built):
    config = config_with().environment(env_config={"level": 2})
    config.settings["model.core"] = "gru"
    config.evaluation(evaluation_config={"env_config": {"level": 9}}, evaluation_duration=2)
    algorithm = built(config)
    assert algorithm.train()["summary"]["return_mean"] == 2
    assert any("gru" in name for name in algorithm.snapshot(0).weights)
    evaluated = algorithm.evaluate()
    assert evaluated["env_runners"]["episode_return_mean"] == 9


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda c: c.environment("CartPoel-v1"), "Did you mean CartPole-v1"),
        (lambda c: c.environment(env_config={"levle": 2}), "levle"),
        (lambda c: setattr(c, "env_config", {"level": 2}), "has been replaced"),
        (lambda c: c.settings.update({"model.cor": "gru"}), "Did you mean model.core"),
        (lambda c: c.settings.update({"train.algorithm": "appo"}), "cannot change its algorithm"),
    ],
)
def test_what_cannot_take_effect_is_refused(change, words):
    change(config := config_with())
    with pytest.raises(UserError, match=words):
        config.build_algo()


def test_loggers_get_flat_settings_and_no_secret():
    config = config_with("env.kwargs={level = 3, token = 'hunter22'}", "model.core=gru")
    logged = flatten_dict(config.to_dict())
    assert logged["settings/model.core"] == "gru" and logged["settings/env.kwargs.level"] == 3
    assert "hunter22" not in repr(logged)


def test_held_out_play_is_in_each_result(built):
    algorithm = built(config_with("eval.every_steps=250", "eval.kwargs.level=6", "eval.episodes=2"))
    rows = [algorithm.train()["summary"] for _ in range(4)]
    assert {row["eval/return_mean"] for row in rows} == {6}
    assert [row["eval/steps"] for row in rows] == [rows[i]["steps"] for i in (0, 0, 2, 2)]


@pytest.mark.skipif(IS_OLD_STACK, reason="it has no vector env")
@pytest.mark.parametrize("runner", ["batched", "stock"])
def test_a_callback_reaches_the_env_through_the_vector_env(built, runner):
    algorithm = built(
        config_with(f"train.runner={runner}").reporting(metrics_num_episodes_for_smoothing=1)
    )
    envs = algorithm.env_runner.env.unwrapped
    for level, change in (
        (2, lambda: envs.call("set_task", 2)),
        (3, lambda: envs.set_attr("level", 3)),
    ):
        change()
        algorithm.train()
        assert algorithm.train()["summary"]["return_mean"] == level
        assert envs.get_attr("level") == (level,) * 3 and envs.call("info")[0] == {"level": level}
    with pytest.raises(AttributeError):
        envs.call("set_tsak", 2)


@pytest.mark.torch_old
def test_a_callback_reaches_each_copy_inside_its_wrappers(built):
    algorithm = built(config_with("env.id=Taxi-v3", "train.envs_per_worker=1"))
    runner = algorithm.env_runner
    env = runner.env if IS_OLD_STACK else runner.env.unwrapped.envs[0].unwrapped
    env.locs = [(0, 0), (0, 1), (0, 2), (0, 3)]
    assert env.inner.env.unwrapped.locs[3] == (0, 3) and env.encode(0, 0, 0, 1) == 1
