"""`imitate --dataset`, on datasets that Minari itself has written."""

import json
import sys
import warnings

import gymnasium as gym
import minari
import numpy as np
import psutil
import pytest
import tree
from minari.data_collector import EpisodeBuffer

import masked_rnn
from gallery.dispatching.dispatch import DispatchEnv, greedy
from masked_rnn.default import custom
from masked_rnn.environ import collecting_later
from masked_rnn.imitation.dataset import Replay, open_dataset
from masked_rnn.imitation.demonstrations import record_log, record_teacher
from masked_rnn.judging.players import Rule

from envs import Toy
from helpers import ENVS, ROOT, metrics, sets
from policies import PROJECT, Agent


def last_legal(obs, info):
    return np.flatnonzero(obs.get("action_mask", info.get("action_mask")))[-1]


def write_dataset(env, rule, episodes, name="logs/toy-v0", edit=lambda number, episode: None):
    buffers = []
    for number in range(episodes):
        obs, info = env.reset(seed=None if number else 0)
        seen, infos, steps, over = [obs], [info], [], False
        while not over:
            obs, reward, terminated, truncated, info = env.step(action := rule(obs, info))
            (
                seen.append(obs),
                infos.append(info),
                steps.append((action, reward, terminated, truncated)),
            )
            over = terminated or truncated
        names = "actions", "rewards", "terminations", "truncations"
        episode = dict(zip(names, map(list, zip(*steps, strict=True)), strict=True))
        episode["observations"] = tree.map_structure(lambda *x: np.array(x), *seen)
        episode["infos"] = tree.map_structure(lambda *x: np.array(x), *infos) if infos[0] else {}
        edit(number, episode)
        buffers.append(EpisodeBuffer(number, **episode))
    with warnings.catch_warnings(action="ignore"):  # of a missing author and the like
        spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
        return minari.create_dataset_from_buffers(name, buffers, **spaces)


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    return tmp_path / "datasets"


@pytest.fixture
def imitate(cli, tmp_path):
    def imitate(*more, name="logs/toy-v0", status=0):
        options = "--dataset", name, "--out", tmp_path / "run", "--epochs=2"
        return cli("imitate", *options, *more, status=status)

    return imitate


@pytest.mark.parametrize("source", ["observation", "info"])
def test_a_log_gives_the_network_what_its_teacher_would(source):
    steps = write_dataset(Toy(source=source), last_legal, 6).total_steps
    own = {"env.id": f"{ENVS}:Toy", "env.kwargs.source": source, "train.steps": steps}
    settings = masked_rnn.load_settings(PROJECT, overrides=own | {"model.prev_action": True})
    live = record_teacher(Rule(last_legal, "teacher"), settings, lambda: None)
    logged = record_log(Replay(open_dataset("logs/toy-v0")), settings, lambda: None)
    assert logged.lengths == live.lengths and logged.layout == live.layout
    np.testing.assert_equal(logged.columns, live.columns)


def test_a_clone_needs_no_env_and_plays_one_that_is_there(imitate, cli, tmp_path, datasets):
    dataset, run = write_dataset(Toy(), last_legal, 30), tmp_path / "run"
    output = imitate("--env=missing.py:Env", *sets("train.lr=0.02"), name=datasets / "logs/toy-v0")
    assert "has not played" in output.err and Agent.load(run)
    (row,) = metrics(run)
    assert row["steps"] == dataset.total_steps and "return_mean" not in row
    assert row["teacher/return_mean"] == pytest.approx(np.mean([e.rewards.sum() for e in dataset]))
    assert "holds a clone" in cli("train", "--out", run, "--resume", status=2).err

    run.rename(tmp_path / "first")
    imitate(f"--env={ENVS}:Toy", "--steps=50")
    assert metrics(run)[0]["steps"] == 50 and metrics(run)[0]["return_mean"] is not None


def test_an_illegal_action_is_named_by_its_episode_and_step(imitate, tmp_path):
    def forbid(number, episode):
        if number == 3:
            episode["observations"]["action_mask"][2] = np.arange(4) != episode["actions"][2]

    write_dataset(Toy(), last_legal, 5, edit=forbid)
    message = imitate(status=2).err
    assert (
        "episode 3 of the dataset" in message
        and "illegal action" in message
        and "step 2" in message
    )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("steps", [lambda a: [(a + 1) % 4], lambda a: [a, a]])
def test_a_wrapper_that_changes_the_actions_is_refused(imitate, monkeypatch, steps):
    class Changing(gym.Wrapper):
        def step(self, action):
            return [self.env.step(each) for each in steps(action)][-1]

    write_dataset(Toy(), last_legal, 3)
    monkeypatch.setattr(custom, "wrap_env", lambda env, _: Changing(env))
    assert "changes or repeats actions" in imitate(status=2).err


def test_a_mask_for_each_axis_is_read_and_no_time_limit_cuts_the_log(imitate, tmp_path):
    def rule(obs, info):
        return np.array([axis.argmax() for axis in info["action_mask"]]) + [1, 0, -1]

    dataset = write_dataset(Toy("multi", "info", "per axis"), rule, 4)
    imitate(*sets("env.max_episode_steps=2", "env.mask=method"))
    assert metrics(tmp_path / "run")[0]["steps"] == dataset.total_steps


def test_what_is_missing_is_named(imitate, datasets, monkeypatch):
    assert "There is no Minari dataset" in imitate(status=2).err
    write_dataset(Toy(source="info"), last_legal, 2, edit=lambda _, episode: episode.pop("infos"))
    with collecting_later():  # which would close the file by chance
        assert "record_infos=True" in imitate(status=2).err
        assert not [file for file in psutil.Process().open_files() if str(datasets) in file.path]

    file = datasets / "logs/toy-v0/data/metadata.json"
    stored = json.loads(file.read_text())
    file.with_name("main_data.hdf5").write_bytes(b"cut short")
    assert "Cannot read the Minari dataset" in imitate(status=2).err
    del stored["action_space"]
    file.write_text(json.dumps(stored))
    assert "lacks a space" in imitate(status=2).err
    monkeypatch.setitem(sys.modules, "minari", None)
    assert "pip install" in imitate(status=2).err


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_a_clone_of_logged_dispatching_plays_within_a_tenth_of_its_rule(cli, tmp_path, seed):
    assert write_dataset(DispatchEnv(), greedy, 500, "shop/greedy-v0").total_steps == 100_000
    file = ROOT / "gallery/dispatching/dispatch.py"
    options = "--config", file.with_name("config.toml"), "--env", f"{file}:DispatchEnv"
    cli("imitate", "--dataset=shop/greedy-v0", "--out", tmp_path / "run", "--seed", seed, *options)
    played = cli(
        "evaluate", tmp_path / "run", "--episodes=200", "--json", f"--baseline={file}:greedy"
    )
    figures = json.loads(played.out)
    ours, theirs = figures["return_mean"], figures["baseline"]["return_mean"]
    print(
        f"RESULT {ours:.2f} against {theirs:.2f}, agreement {metrics(tmp_path / 'run')[0]['agreement']:.3f}"
    )
    assert ours >= theirs - abs(theirs) / 10 and figures["illegal_actions"] == 0
