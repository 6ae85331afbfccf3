"""`solve`, the best episode of a run, listed instances, rules that read the env, and tries in training."""

import csv
import itertools
import json

import gymnasium as gym
import numpy as np
import pytest
import torch

import masked_rnn
from masked_rnn import UserError
from masked_rnn.rllib.new import sequences
from masked_rnn.solving.search import Search

import routes
from helpers import ROOT, TABLES, metrics
from policies import store_policy
from routes import Tour, picks
from tables import Puzzle

ROUTES = ROOT / "tests/routes.py"
TOUR = f"env.id={ROUTES}:Tour"
BY_KM = {"env.info_keys": ["km"], "eval.metric": "-info/km"}


@pytest.fixture
def run(tmp_path):
    def run(more=None, **kwargs):
        torch.manual_seed(0)
        store_policy(
            tmp_path / "run", f"{ROUTES}:Tour", picks("observations") | (more or {}), **kwargs
        )
        return tmp_path / "run"

    return run


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def write(file, *lines):
    file.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return file


def replayed(solution, kind=Tour):
    """As a user would: the return, and the last info."""
    env, total, is_over = kind(**solution["kwargs"]), 0.0, False
    env.reset(seed=solution["seed"])
    for action in solution["actions"]:
        assert not is_over
        _, reward, is_over, _, info = env.step(action)
        total += reward
    assert is_over
    return total, info


def best_return(seed, **kwargs):
    orders = itertools.permutations(range(2, 1 + kwargs.get("cities", 6)))
    return max(replayed({"kwargs": kwargs, "seed": seed, "actions": order})[0] for order in orders)


def files_of(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("chance", ["seed", "seeded globals"])
def test_each_solution_replays_to_its_return_and_is_the_best_of_its_tries(
    cli, run, tmp_path, chance
):
    folder, out = run(cities=4, chance=chance), tmp_path / "out.jsonl"
    assert "3 of 3" in cli("solve", folder, "--episodes=3", "--tries=70", "--out", out).out
    solutions = lines_of(out)
    assert len({solution["seed"] for solution in solutions}) == 3
    for solution in solutions:
        total, info = replayed(solution)
        assert solution["return"] == total == best_return(solution["seed"], **solution["kwargs"])
        plan = {"order": info["plan"]["order"].tolist(), "none": None}
        assert solution["info"] == {"km": info["km"], "plan": plan} and "gap" not in solution


def test_one_try_is_what_evaluate_plays(run, tmp_path):
    folder, file = run(), tmp_path / "episodes.csv"
    masked_rnn.evaluate(folder, episodes=6, seed=3, episodes_file=file)
    played = [
        (int(r["seed"]), float(r["return"])) for r in csv.DictReader(file.read_text().splitlines())
    ]
    assert [
        (s["seed"], s["return"]) for s in masked_rnn.solve(folder, episodes=6, seed=3, tries=1)
    ] == played


@pytest.mark.parametrize("plan", [3, 8, 105])
@pytest.mark.parametrize("learn", [False, True])
def test_a_composite_action_is_written_in_the_envs_terms(tmp_path, plan, learn):
    store_policy(tmp_path, f"{TABLES}:Puzzle", Puzzle(plan).settings(), plan=plan)
    (solution,) = masked_rnn.solve(tmp_path, tries=40, learn=learn, max_steps=6)
    env, total = Puzzle(plan), 0.0
    env.reset(seed=solution["seed"])
    for action in json.loads(json.dumps(solution["actions"])):
        assert env.allows(action)
        total += env.step(action)[1]
    assert total == pytest.approx(solution["return"])


def test_the_metric_says_which_is_best_and_the_gap_is_in_its_units(run):
    folder, best = run(BY_KM, cities=4), -best_return(5, cities=4)
    listed = [{"seed": 5, "reference": best / 1.25}]
    (short,) = masked_rnn.solve(folder, instances=listed)
    assert short["info"]["km"] == pytest.approx(best) and short["gap"] == pytest.approx(0.25)
    (long,) = masked_rnn.solve(folder, instances=listed, settings={"eval.metric": "info/km"})
    assert long["info"]["km"] > best and long["gap"] < -0.25


def test_listed_instances_keep_their_order_and_no_secret_is_written(cli, run, tmp_path):
    listed = [{"kwargs": {"cities": 9}, "seed": 1}, {"reference": -2}, {"kwargs": {"cities": 9}}]
    folder, out = run(token="hunter2-hunter2", cities=5), tmp_path / "out.jsonl"
    cli("solve", folder, "--instances", write(tmp_path / "in.jsonl", *listed), "--out", out)
    solutions = lines_of(out)
    assert [s["kwargs"] for s in solutions] == [{"cities": 9}, {"cities": 5}, {"cities": 9}]
    assert solutions[0]["seed"] == 1 and "hunter2" not in out.read_text()
    assert solutions[1]["gap"] == pytest.approx((-2 - solutions[1]["return"]) / 2)
    assert all(replayed(s)[0] == s["return"] for s in solutions)


def test_learning_beats_as_many_draws_and_leaves_the_run_alone(run):
    before = files_of(folder := run(cities=14))
    drawn, learned = (
        masked_rnn.solve(folder, tries=1000, learn=learn)[0] for learn in (False, True)
    )
    assert learned["return"] > 0.9 * drawn["return"] and replayed(learned)[0] == learned["return"]
    assert files_of(folder) == before


@pytest.mark.parametrize("chance", ["stream", "globals", "late"])
def test_an_env_that_does_not_repeat_itself_is_refused(cli, run, tmp_path, chance):
    out = write(tmp_path / "out.jsonl", {"earlier": 1})
    error = cli("solve", run(chance=chance), "--tries=1", "--out", out, status=2).err
    assert "does not repeat itself" in error and lines_of(out) == [{"earlier": 1}]


def test_an_interruption_keeps_the_finished_instances_and_the_best_of_the_next(
    cli, run, tmp_path, monkeypatch
):
    play, found = Search._round, []

    def interrupted(*arguments):
        for each in play(*arguments):
            if len(found) == 75:
                raise KeyboardInterrupt
            found.append(each.figures["return"])
            yield each

    monkeypatch.setattr(Search, "_round", interrupted)
    out = tmp_path / "out.jsonl"
    assert "2 of 5" in cli("solve", run(cities=9), "--episodes=5", "--out", out, status=130).out
    assert [s["return"] for s in lines_of(out)] == [max(found[:64]), max(found[64:])]


def test_an_env_that_fails_for_good_loses_no_finished_round(cli, run, tmp_path, monkeypatch):
    folder, play, found = run(cities=9), Search._round, []

    def failing(*arguments):
        if len(found) > 200:
            monkeypatch.setattr(gym.Env, "reset", lambda *_, **__: 1 / 0)
        for each in play(*arguments):
            found.append(each.figures["return"])
            yield each

    monkeypatch.setattr(Search, "_round", failing)
    cli("solve", folder, "--tries=999", "--out", out := tmp_path / "out.jsonl", status=2)
    assert lines_of(out)[0]["return"] == max(found) > max(found[:33])


@pytest.mark.parametrize("price", [0, -100])
def test_a_dead_end_never_beats_a_whole_plan(tmp_path, price):
    own = {"env.info_keys": ["paid"], "eval.metric": "-info/paid", "env.dead_end_reward": price}
    store_policy(tmp_path, f"{ROUTES}:Toll", own | {"env.empty_mask": "end_episode"})
    assert masked_rnn.solve(tmp_path, tries=500)[0]["actions"] == [1, 1, 1]


def test_instances_that_differ_only_in_a_secret_each_keep_their_best(train, tmp_path):
    settings = f"env.id={ROUTES}:Toll", "env.empty_mask=end_episode", "env.kwargs.key_legs=[2]"
    train(*settings, "env.kwargs.road_key=a", steps=96)
    train(*settings, "env.kwargs.road_key=b", steps=300, more=["--resume"])
    lines = lines_of(tmp_path / "best_episode.jsonl")
    assert [(line["kwargs"], line["return"]) for line in lines] == [
        ({"key_legs": [2]}, 2),
        ({"key_legs": [2]}, 4),
    ]


def test_a_cut_episode_never_beats_a_whole_one(tmp_path):
    store_policy(
        tmp_path, "gymnasium:FrozenLake-v1", {"env.mask": "none", "eval.metric": "length_mean"}
    )
    (solution,) = masked_rnn.solve(tmp_path, max_steps=4, tries=200)
    assert "cut" not in solution
    assert masked_rnn.solve(tmp_path, max_steps=1, tries=5)[0]["cut"] is True


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"seed": 1}\n\n{"seed": 2,}', "line 3: It is not JSON"),
        ('{}\n{"sead": 1}', "line 2: 'sead' is none of kwargs, seed, reference. Did you mean seed"),
        ('{"cities": 5}', "go under kwargs"),
        ('{"seed": -1}', "line 1: seed is -1"),
        ('{"seed": true}', "line 1: seed is True"),
        ('{"reference": "3"}', "line 1: reference is '3'"),
        ('{"reference": NaN}', "finite"),
        ('[{"seed": 1}]', "line 1: It must be an object"),
        ('{}\n{"kwargs": {"towns": 4}}', "line 2: Cannot make the env"),
        ("\n", "names no instance"),
    ],
)
@pytest.mark.parametrize("command", ["solve", "evaluate"])
def test_a_bad_line_is_named_before_any_play(run, tmp_path, monkeypatch, text, message, command):
    folder, file = run(), tmp_path / "in.jsonl"
    file.write_text(text)
    monkeypatch.setattr("masked_rnn.envs.canonical.CanonicalEnv.advance", None)
    with pytest.raises(UserError, match=message):
        getattr(masked_rnn, command)(folder, instances=file)


def test_a_file_from_windows_is_the_same(run, tmp_path):
    (file := tmp_path / "in.jsonl").write_bytes(b'\xef\xbb\xbf{"seed": 4} \r\n\r\n{"seed": 2}')
    assert [s["seed"] for s in masked_rnn.solve(run(), instances=file, tries=1)] == [4, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tries": 0}, "1 or more"),
        ({"tries": 2.5}, "and whole"),
        ({"seconds": "1"}, "above 0"),
        ({"instances": 5}, "a list of dicts"),
        ({"seconds": float("nan")}, "above 0"),
        ({"tries": 2, "seconds": 1}, "Give one of them"),
        ({"instances": [{}], "episodes": 2}, "Leave --episodes out"),
        ({"out": "plan.py"}, "ends in .jsonl"),
        ({"out": "in.jsonl", "instances": "./in.jsonl"}, "would overwrite"),
    ],
)
def test_bad_options_are_named(run, options, message):
    with pytest.raises(UserError, match=message):
        masked_rnn.solve(run(), **options)


def test_evaluate_sets_several_rules_beside_the_references(cli, run, tmp_path):
    listed = [{"seed": n, "kwargs": {"cities": 4 + n % 2}} for n in range(12)]
    listed = [line | {"reference": best_return(line["seed"], **line["kwargs"])} for line in listed]
    rules = [f"{ROUTES}:{name}" for name in ("nearest", "first_open", "LastOpen")]
    options = [run(), "--instances", write(tmp_path / "in.jsonl", *listed)]
    options += [f"--baseline={rule}" for rule in (*rules, "random")]
    verdict = json.loads(
        cli("evaluate", *options, "--json", "--episodes-file", tmp_path / "e.csv").out
    )
    assert list(verdict["baselines"]) == [*rules, "random"] and verdict["episodes"] == 12

    ordered = [
        replayed(line | {"actions": range(2, 1 + line["kwargs"]["cities"])})[0] for line in listed
    ]
    first = verdict["baselines"][rules[1]]
    assert first["return_mean"] == pytest.approx(np.mean(ordered))
    assert first["gap"] == pytest.approx(
        np.mean([r / x["reference"] - 1 for r, x in zip(ordered, listed, strict=True)])
    )
    assert first["difference"]["gap"] == pytest.approx(verdict["gap"] - first["gap"])
    assert 0 <= verdict["baselines"][rules[0]]["gap"] < first["gap"]
    rows = list(csv.DictReader((tmp_path / "e.csv").read_text().splitlines()))
    assert [int(row["seed"]) for row in rows] == list(range(12))
    assert [float(row[f"'{rules[1]}/return"]) for row in rows] == pytest.approx(ordered)
    assert f"policy - {rules[0]}" in cli("evaluate", *options).out


def test_a_rule_finds_the_envs_attributes_through_wrappers(run):
    class Logged(gym.Wrapper):
        note = "mine"

    def rule(env):
        assert getattr(env, "note", None) == note and env.unwrapped.count == 6
        return routes.nearest(env)

    returns = []
    for wrap, note in ((gym.wrappers.OrderEnforcing, None), (Logged, "mine")):  # noqa: B007
        verdict = masked_rnn.evaluate(run(), lambda wrap=wrap: wrap(Tour()), 5, baseline=rule)
        returns.append(verdict["baseline"]["return_mean"])
    assert returns[0] == returns[1]


@pytest.mark.parametrize(
    "more",
    [
        (),
        ("train.envs_per_worker=1", "train.runner=stock"),
        pytest.param(["train.workers=1"], marks=pytest.mark.long),
    ],
)
def test_train_keeps_the_best_episode_of_a_single_instance(train, tmp_path, more):
    output = train(TOUR, "env.kwargs={cities=5,chance='nowhere'}", *more, steps=600).out
    (solution,) = lines_of(tmp_path / "best_episode.jsonl")
    assert solution["return"] == replayed(solution)[0] == best_return(0, **solution["kwargs"])
    assert "best_episode.jsonl" in output
    assert masked_rnn.solve(tmp_path, tries=2)[0]["return"] == solution["return"]


def test_a_resume_loses_no_best_episode(train, tmp_path):
    settings = (
        TOUR,
        "env.set_keys=['observations']",
        "env.pick_from=observations",
        "env.kwargs.chance=nowhere",
    )
    train(*settings, "env.kwargs.cities=8", steps=96)
    file = tmp_path / "best_episode.jsonl"
    (good,) = masked_rnn.solve(tmp_path, tries=2000, learn=True)
    write(file, good)
    train(*settings, "env.kwargs.cities=8", steps=200, more=["--resume"])
    train(*settings, "env.kwargs.cities=5", steps=400, more=["--resume"])
    first, second = lines_of(file)
    assert first == good and len(second["actions"]) == 4


@pytest.mark.parametrize("chance", ["seed", "late"])
def test_other_envs_have_no_best_episode(train, tmp_path, chance):
    train(TOUR, f"env.kwargs.chance={chance}", "train.envs_per_worker=1")
    assert not (tmp_path / "best_episode.jsonl").exists()


def test_tries_share_an_instance_and_are_judged_against_each_other(build, monkeypatch):
    algorithm = build(TOUR, "train.tries=4", "train.envs_per_worker=8", "train.batch_size=80")
    judge, seen = sequences.against_each_other, []
    monkeypatch.setattr(sequences, "against_each_other", lambda *x: seen.append(x) or judge(*x))
    (batch,) = algorithm.env_runner.sample_sequences().values()
    assert batch["seq_lens"].tolist() == [5] * 16
    # By group, try, round and step.
    places = batch["obs"]["obs/observations"][:, :, :2].reshape(2, 4, 2, 5, -1)[:, :, :, 0]
    assert (places == places[:, :1]).all() and len(places[:, 0].flatten(0, 1).unique(dim=0)) == 4
    own = torch.from_numpy(seen[0][0].T[seen[0][-2].T]).reshape(2, 4, 2, 5)
    others = (own.sum(dim=1, keepdim=True) - own) / 3
    assert torch.allclose(batch["advantages"].reshape(own.shape), own - others, atol=1e-5)
    assert len(batch["actions"].reshape(2, 4, 2, 5)[0, :, 0].unique(dim=0)) > 1


def test_tries_of_uneven_lengths_count_each_step_and_episode_once(train, tmp_path):
    train("env.id=FrozenLake-v1", "env.mask=none", "train.tries=3", steps=500)
    rows = metrics(tmp_path)
    assert rows[0]["steps"] == pytest.approx(rows[0]["episodes"] * rows[0]["length_mean"])
    assert all(row["episodes"] % 3 == 0 for row in rows)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["env.kwargs.chance=globals"], "must begin alike after the same seed"),
        (["train.envs_per_worker=4"], "must divide train.envs_per_worker"),
        (["train.algorithm=appo"], 'needs train.algorithm = "ppo"'),
        (["rllib.batch_mode=complete_episodes"], "PPO's batched runner"),
    ],
)
def test_tries_that_cannot_work_are_refused(train, more, message):
    assert message in train(TOUR, "train.tries=3", *more, status=2).err
