"""No figure is of training's own instances, unless it says so."""

import csv
import json

import pytest

from masked_rnn import errors, load_settings
from masked_rnn.envs.instances import of_training
from masked_rnn.survey import survey_env

import streams
from helpers import metrics, sets
from policies import PROJECT, store_policy

SAME = "eval.same_instances=true"


@pytest.fixture(autouse=True)
def afresh():
    errors.warn_once.cache_clear()
    streams.OwnGenerator.shown.clear()


@pytest.fixture
def evaluate(cli, tmp_path):
    def evaluate(*options, status=0):
        streams.OwnGenerator.shown.clear()
        output = cli("evaluate", tmp_path, "--json", "--episodes", 8, *options, status=status)
        return output.err if status else json.loads(output.out)

    return evaluate


def instances_of(name, *overrides):
    settings = load_settings(PROJECT, overrides=[f"env.id={name}", *overrides])
    return of_training(settings, survey_env(settings).layout)


@pytest.mark.parametrize(
    ("name", "overrides", "way"),
    [
        ("OwnGenerator", [], None),
        ("WithNoise", [], None),
        ("Blurred", [], None),
        ("Argument", [], ("seed",)),
        ("Argument", ["env.kwargs.seed=3"], ("seed",)),
        ("passes_on", [], ("seed",)),
        ("OtherName", [], ("instance_seed",)),
        ("Method", [], "method"),
        ("Config", [], "config"),
        ("Config", ["env.kwargs.config={size=4,seed=1}"], ("config", "seed")),
    ],
)
def test_a_stream_of_the_envs_own_is_found_with_the_way_to_seed_it(name, overrides, way):
    found = instances_of(f"streams:{name}", *overrides)
    assert found.stream is not None and found.way == way


@pytest.mark.parametrize(
    "name",
    [
        *(f"streams:{n}" for n in ("RandomLater", "FewStarts", "Unseeded", "Globals")),
        *("streams:SeedIsTheTask", "streams:normalised", "Taxi-v3", "FrozenLake-v1"),
    ],
)
def test_ordinary_envs_are_left_as_they_are(name):
    found = instances_of(name, "env.check_bounds=false", "env.mask=none")
    assert found.stream is None and not found.may_be_single


@pytest.mark.parametrize("name", ["Argument", "Method"])
def test_copies_held_out_play_and_evaluate_share_no_instance(train, evaluate, name, monkeypatch):
    of_copies, step = [], streams.OwnGenerator.step

    def recording(self, action):
        of_copies.append((self, float(self.view[0])))
        return step(self, action)

    monkeypatch.setattr(streams.OwnGenerator, "step", recording)
    train(f"env.id=streams:{name}", "eval.every_steps=1k", "eval.episodes=30", steps=270)
    first, second = evaluate("--episodes", 30), evaluate("--episodes", 30)
    assert first == second and "same_instances" not in first
    evaluate("--episodes", 30, "--seed", 1)
    met = {env: {view for own, view in of_copies if own is env} for env, _ in of_copies}
    # The survey and each look at the env have its default stream, and are shorter or longer.
    played = {frozenset(views) for views in met.values() if 30 <= len(views) < 40}
    assert len(played) >= 3 + 1 + 2
    assert len(frozenset().union(*played)) == sum(map(len, played))


def test_a_seed_that_is_named_for_evaluation_stays(evaluate, tmp_path):
    store_policy(tmp_path, "streams:Argument")
    evaluate(*sets("env.kwargs.seed=5"))
    played, env = streams.OwnGenerator.shown[-8:], streams.Argument(seed=5)
    assert played == [float(env.reset()[0][0]) for _ in range(8)]


def test_with_no_way_a_figure_needs_the_setting_and_says_so(train, evaluate, tmp_path):
    judged = "env.id=streams:OwnGenerator", "eval.every_steps=1k"
    assert f"--set {SAME}" in train(*judged, out=tmp_path / "new", status=2).err
    assert not (tmp_path / "new").exists()
    output = train(*judged, SAME, steps=1)
    assert "on training's instances" in output.out and "held-out" not in output.out
    assert "go through the same episodes" in output.err
    assert metrics(tmp_path)[-1]["eval/same_instances"] == evaluate()["same_instances"] == 1
    assert SAME in evaluate(*sets("eval.same_instances=false"), status=2)


def test_other_arguments_count_only_if_they_give_other_instances(cli, evaluate, tmp_path):
    store_policy(tmp_path, "streams:Splits")
    assert SAME in evaluate(status=2) and SAME in evaluate(*sets("env.kwargs.colour=b"), status=2)
    assert "same_instances" not in evaluate(*sets("env.kwargs.split=test"))
    held_out = sets("env.id=streams:Splits", "eval.every_steps=1k", "eval.kwargs.colour=b")
    assert SAME in cli("train", "--out", tmp_path / "new", *held_out, status=2).err


@pytest.mark.parametrize("name", ["Single", "DrawsInVain"])
def test_a_single_instance_is_played_once_and_called_so(cli, evaluate, tmp_path, name):
    store_policy(tmp_path, f"streams:{name}")
    assert "a single instance" in cli("evaluate", tmp_path).err
    result = evaluate("--baseline", "random", "--episodes-file", tmp_path / "all.csv")
    assert (result["episodes"], result["return_ci"], result["single_instance"]) == (1, None, 1)
    baseline, gap = result["baseline"], result["difference"]["return_mean"]
    assert gap == pytest.approx(result["return_mean"] - baseline["return_mean"])
    with (tmp_path / "all.csv").open() as lines:
        assert len(list(csv.DictReader(lines))) == baseline["episodes"] == 8
    assert evaluate("--sample")["episodes"] == 8


@pytest.mark.parametrize("name", ["RandomLater", "RandomLate", "FewStarts"])
def test_chance_anywhere_in_an_episode_makes_it_no_single_instance(evaluate, tmp_path, name):
    store_policy(tmp_path, f"streams:{name}")
    assert evaluate()["episodes"] == 8


def test_an_instance_that_comes_of_the_constructor_is_drawn_for_each_episode(evaluate, tmp_path):
    store_policy(tmp_path, "streams:DrawnOnce")
    result, played = evaluate("--baseline", "random"), streams.OwnGenerator.shown[-16:]
    assert result["episodes"] == len(set(played)) == 8 and played[:8] == played[8:]


def test_check_asks_what_held_out_play_would(cli, monkeypatch):
    monkeypatch.setattr("masked_rnn.commands.check._STEPS", 100)
    options = "--env", "streams:OwnGenerator", *sets("eval.every_steps=100")
    assert SAME in cli("check", *options, status=2).err
