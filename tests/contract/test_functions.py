"""`train` and `evaluate` from a program."""

import json
import os
import random
import signal
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from ray import tune

import masked_rnn
from masked_rnn import UserError
from masked_rnn.commands import functions
from masked_rnn.settings.given_env import factory_of
from masked_rnn.settings.reader import as_table, build_settings

from envs import Levels, Toy
from helpers import ENVS, SMALL, generate, metrics
from policies import PROJECT, Agent, load_policy


@pytest.fixture
def fit(private_ray, shortcuts, tmp_path):
    def fit(env, *settings, out="run", steps=96, **options):
        return masked_rnn.train(env, steps, tmp_path / out, [*SMALL, *settings], **options)

    return fit


class OfRLlib(Levels):
    def __init__(self, cfg):
        super().__init__(**cfg)


def test_each_form_of_env_trains_in_one_process(fit, capfd):
    tune.register_env("levels", lambda anything: Levels(anything["level"]))
    forms = f"{ENVS}:Levels", Levels, OfRLlib, lambda level: Levels(level), "levels"
    for level, env in enumerate(forms, 2):
        agent = fit(env, f"env.kwargs.level={level}", out=str(level))
        assert metrics(agent.folder)[-1]["return_mean"] == level
        assert masked_rnn.evaluate(agent, episodes=2)["return_mean"] == level
        assert agent.act(Levels().reset()[0]) in range(3)
    output = capfd.readouterr()
    assert not output.out and output.err.count("Done after") == len(forms)


def test_it_is_the_commands_run_and_leaves_the_process_alone(fit, train, cli, tmp_path):
    def state():
        modes = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
        streams = sys.stdout, sys.stderr, os.fstat(1).st_ino, os.fstat(2).st_ino
        draws = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return modes, streams, draws, signal.getsignal(signal.SIGINT)

    train(out=tmp_path / "command")
    torch.use_deterministic_algorithms(False)
    torch.manual_seed(7), np.random.seed(7), random.seed(7)
    before = state()
    agent = fit(f"{ENVS}:Toy", "train.checkpoint_seconds=9", steps=200, agent_class=Agent)
    figures = masked_rnn.evaluate(agent, episodes=5, baseline="random")
    assert state() == before and type(agent) is Agent
    np.testing.assert_equal(*(load_policy(tmp_path / n).weights for n in ("run", "command")))
    printed = cli("evaluate", tmp_path / "command", "--episodes=5", "--baseline=random", "--json")
    assert figures == json.loads(printed.out)


def test_a_lambda_reaches_workers_and_a_resume_but_no_other_process(fit, cli, monkeypatch):
    level = 5
    run = fit(lambda: Levels(level), "train.workers=1").folder
    fit(None, "train.workers=0", steps=200, resume=True)
    assert {row["return_mean"] for row in metrics(run)} == {5} and metrics(run)[-1]["steps"] >= 200
    monkeypatch.setattr(functions, "_trained_on", {})
    assert "was a Python object" in cli("evaluate", run, status=2).err
    assert '"return_mean": 1.0' in cli("evaluate", run, "--env", f"{ENVS}:Levels", "--json").out
    rule = lambda obs, info: obs["action_mask"].argmax()  # noqa: E731
    assert (
        masked_rnn.evaluate(run, partial(Levels, 3), 2, baseline=rule)["baseline"]["return_mean"]
        == 3
    )


def test_neither_a_later_resume_nor_a_loop_changes_what_is_evaluated(fit):
    source = "observation"
    first = fit(lambda: Toy(source=source), "train.lr=0.05")
    before = masked_rnn.evaluate(first, episodes=5)
    later = fit(None, steps=600, resume=True)
    assert (
        masked_rnn.evaluate(first, episodes=5) == before != masked_rnn.evaluate(later, episodes=5)
    )
    with pytest.raises(UserError, match="no longer holds its policy"):
        fit(Toy, out="other", init_from=first)
    source = "info"
    with pytest.raises(UserError, match="Give it again"):
        masked_rnn.evaluate(later)


def test_a_run_that_failed_goes_on_as_its_message_says(fit, tmp_path):
    with pytest.raises(UserError, match="simulator broke") as caught:
        fit(lambda: Toy(fault="raises", after=300), steps=5000)
    assert "resume=True" in caught.value.__notes__[-1]
    assert fit(None, steps=metrics(tmp_path / "run")[-1]["steps"] + 1, resume=True)


def test_an_interruption_saves_and_then_reaches_the_caller(fit, tmp_path):
    class Interrupts(Levels):
        def step(self, action):
            if (tmp_path / "run/metrics.jsonl").exists() and metrics(tmp_path / "run") and not sent:
                sent.append(signal.raise_signal(signal.SIGINT))
            return super().step(action)

    sent = []
    with pytest.raises(KeyboardInterrupt):
        fit(Interrupts, steps=10_000)
    assert len(metrics(tmp_path / "run")) == 2 and Agent.load(tmp_path / "run")


@pytest.mark.parametrize(
    ("env", "settings", "words"),
    [
        (Levels(), {}, r"one env.*lambda: Levels\(\)"),
        (Levels, {"model": {"cor": "gru"}}, "Did you mean model.core"),
        (Levels, {"env.kwargs.token": np.zeros(2)}, "cannot hold env.kwargs"),
        (None, {}, "Name an env"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, env, settings, words):
    with pytest.raises(UserError, match=words):
        masked_rnn.train(env, out=tmp_path / "run", settings=settings)
    assert not (tmp_path / "run").exists()


def test_with_no_project_the_settings_are_those_of_a_new_one(tmp_path):
    config = generate(tmp_path, recurrent="hybrid") / "config.toml"
    generated = masked_rnn.load_settings(PROJECT, config, {"env.id": "x"})
    without = build_settings(PROJECT, dict(functions._NO_PROJECT), {"env.id": "x"})
    assert as_table(without) == as_table(generated) and without.auto == generated.auto


def test_lambdas_have_one_id_only_if_they_make_one_env():
    def of(level):
        return lambda: Levels(level)

    makers = (
        of(1),
        of(2),
        lambda: Levels(3),
        lambda: Levels(4),
        partial(Levels, 5),
        partial(Levels, 6),
    )
    makers += (of(np.int64(7)), of(np.int64(8)), of(np.ones(3)), of(np.zeros(3)))
    makers += (of(SimpleNamespace(size=1)), of(SimpleNamespace(size=2)))
    assert len({factory_of(make).id for make in makers}) == len(makers)
    assert factory_of(of(1)).id == factory_of(of(1)).id
    assert factory_of(Levels).id == "envs:Levels"
