import json
import threading
import warnings
from importlib import import_module

import gymnasium as gym
import numpy as np
import pytest

from masked_rnn.steps.packing import Packer

from faults import FAULTS
from helpers import ENVS, TABLES, metrics, sets
from policies import IS_OLD_STACK, PROJECT, Agent, load_checkpoint

SLOPPY = [f"env.id={ENVS}:Sloppy", "env.obs_key=real_obs", "env.mask_key=legal"]


@pytest.mark.tensorflow
def test_check_shows_spaces_mask_and_layers(cli):
    output = cli(
        "check", "--env", f"{ENVS}:Toy", *sets("env.kwargs.rich=true", "env.kwargs.source=info")
    )
    for words in (
        "Discrete(4)",
        "in info",
        "of 4 on average",
        "for which core lstm",
        "convolutions.1",
        "core",
        "No faults",
    ):
        assert words in output.out
    assert "['note'] is left out" in output.err


def test_an_edit_to_the_packer_reaches_every_command_and_agent(cli, train, tmp_path, monkeypatch):
    pack, sizes = Packer.pack_stacked, []

    def edited(packer, stacked, *others):
        sizes.append(len(stacked[0]))
        return pack(packer, stacked, *others)

    def rows_packed(command, *arguments, **options):
        sizes.clear()
        command(*arguments, **options)
        return sum(sizes)

    monkeypatch.setattr(Packer, "pack_stacked", edited)
    assert rows_packed(cli, "check") > 5000
    for runner in ("batched", "stock"):
        rows = rows_packed(train, f"train.runner={runner}", steps=500, out=tmp_path / runner)
        assert rows > 500 + 256  # beyond the survey's
    # Once for the env, and once in Agent.
    assert rows_packed(cli, "evaluate", tmp_path / "stock", "--episodes", 1) > 2 * 4


@pytest.mark.skipif(IS_OLD_STACK, reason="it has no batched runner")
def test_an_error_in_the_batched_path_is_not_swallowed(build, monkeypatch):
    algorithm, pack = build(), Packer.pack_stacked
    monkeypatch.setattr(Packer, "pack_stacked", lambda *a: pack(*a) if len(a[1][0]) == 1 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        algorithm.train()


def test_check_and_train_say_when_sequences_are_cut_short(cli, train):
    assert (
        "only about 64 steps"
        in cli("check", *sets("model.max_seq_len=256", "train.envs_per_worker=32")).err
    )
    assert "only about 32 steps" in train("model.max_seq_len=48", steps=1).err


def test_check_lists_every_fault_once(cli):
    faults = "env.kwargs.fault=a nan+infinite reward+empty mask"
    assert cli("check", "--env", f"{ENVS}:Toy", *sets(faults), status=2).err.count("error: ") == 3


@pytest.mark.skipif(not IS_OLD_STACK, reason="it has them")
@pytest.mark.parametrize(
    ("env", "more", "name"),
    [
        ("Cells", [], "A mask over combinations"),
        ("Puzzle", ["--set=env.kwargs.plan=105"], "A Dict or Tuple action"),
        ("Cells", ['--set=env.set_keys=["observations"]'], "env.set_keys"),
    ],
)
@pytest.mark.torch_old
def test_what_needs_the_new_stack_is_refused_by_name(cli, tmp_path, env, more, name):
    for command in (["check"], ["train", "--out", tmp_path / "run"]):
        error = cli(*command, "--env", f"{TABLES}:{env}", *more, status=2).err
        assert (
            name in error and "copier update --data framework=torch --data api_stack=new" in error
        )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("fault", FAULTS)
def test_check_and_train_give_the_same_message(cli, train, fault):
    checked = cli("check", "--env", f"{ENVS}:Toy", *sets(f"env.kwargs.fault={fault}"), status=2)
    assert all(words in checked.err for words in FAULTS[fault])
    assert train(f"env.kwargs.fault={fault}", status=2).err == checked.err


@pytest.mark.parametrize(
    ("fault", "where"),
    [
        ("a nan", ["env.kwargs.after=300"]),
        ("empty mask", ["env.kwargs.after=300", "train.runner=stock"]),
        ("short mask", ["env.kwargs.only_on_workers=true", "train.workers=1"]),
        (
            "raises",
            ["env.kwargs.only_on_workers=true", "train.workers=1", "train.algorithm=impala"],
        ),
    ],
)
@pytest.mark.torch_old
def test_a_fault_that_appears_late_or_on_a_worker(train, tmp_path, fault, where):
    output = train(f"env.kwargs.fault={fault}", *where, steps=5000, status=2)
    assert all(words in output.err for words in [*FAULTS[fault], "step 3"])
    Agent.load(tmp_path)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("rllib.grad_klip=1", "Did you mean grad_clip?"),
        ("rllib.max_seq_lens=5", "Did you mean model.max_seq_len?"),
        ("rllib.model.use_lstm=true", "Use [model]"),
        ("rllib.clip_param=big", "rllib.clip_param should be a number"),
        ("rllib.batch_mode=sometimes", "batch_mode"),
        ("rllib.num_env_runners=4000", "need 4000 CPUs"),
        ("train.workers=4000", "this machine has"),
        pytest.param(
            "train.gpus=1",
            "no GPU",
            marks=pytest.mark.skipif(PROJECT.framework.count_gpus(), reason="has one"),
        ),
    ],
)
def test_a_bad_setting_is_refused(train, tmp_path, setting, words):
    assert words in train(setting, status=2).err
    assert not (tmp_path / "policy").exists()


def test_workers_may_ask_for_a_share_of_a_cpu(train):
    shared = ["train.workers=4000", "rllib.num_cpus_per_env_runner=0.5"]
    assert "need 2000 CPUs" in train(*shared, status=2).err


def test_a_run_folder_and_its_evaluation(cli, train, tmp_path):
    train("rllib.nothing=1", status=2)  # which must leave the folder free
    output = train(*SLOPPY, "rllib.grad_clip=1.0")
    assert str(tmp_path / "curve.png") in output.out and "Welcome" not in output.out
    assert "steps/s" in output.err and "WARNING" not in output.err
    for pattern in (
        "config.toml",
        "train.log",
        "events.out.tfevents.*",
        "curve.png",
        "checkpoint/*",
    ):
        assert list(tmp_path.glob(pattern)), pattern

    for sample in ([], ["--sample"]):
        first, again = (
            cli("evaluate", tmp_path, "--episodes", 4, "--json", *sample).out for _ in "12"
        )
        result = json.loads(first)
        assert (result["episodes"], result["length_mean"], result["illegal_actions"]) == (4, 6, 0)
        assert first == again

    before = metrics(tmp_path)
    assert "already holds a run" in train(status=2).err
    assert metrics(tmp_path) == before


def test_evaluate_counts_the_illegal_actions_of_an_unmasked_policy(cli, train, tmp_path):
    train("env.id=Taxi-v3", "env.mask=none")
    result = json.loads(cli("evaluate", tmp_path, "--episodes", 1, "--sample", "--json").out)
    assert result["illegal_actions"] > 0


@pytest.mark.parametrize("algorithm", ["ppo", "appo", "impala"])
@pytest.mark.torch_old
def test_the_same_seed_gives_the_same_run(train, tmp_path, algorithm):
    settings = [f"train.algorithm={algorithm}", "train.epochs=2"]
    settings += ["model.core=attention"] if algorithm == "ppo" else []
    weights = []
    for name, seed in (("a", 3), ("b", 3), ("c", 4)):
        train(f"train.seed={seed}", *settings, out=tmp_path / name)
        weights.append((tmp_path / name / "policy/weights.safetensors").read_bytes())
    assert weights[0] == weights[1] != weights[2]


@pytest.mark.parametrize("algorithm", [pytest.param("ppo", marks=pytest.mark.tensorflow), "appo"])
@pytest.mark.torch_old
def test_resume_restores_everything(cli, train, tmp_path, algorithm):
    train(f"train.algorithm={algorithm}", steps=400)
    saved, rows = load_checkpoint(tmp_path), metrics(tmp_path)
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"steps": 9000, "return_mean": 0}\n{"steps": 90')  # as after a kill

    cli("train", "--out", tmp_path, "--resume")  # nothing is left to do, so it loads and saves
    restored = load_checkpoint(tmp_path)
    assert any(array.ndim and array.any() for array in saved.optimizer.values())
    np.testing.assert_equal(restored.optimizer, saved.optimizer)
    np.testing.assert_equal(restored.weights, saved.weights)
    np.testing.assert_equal(restored.statistics.to_arrays(), saved.statistics.to_arrays())
    assert metrics(tmp_path) == rows

    refusal = cli("train", "--out", tmp_path, "--resume", *sets("model.core=gru"), status=2)
    assert "model.core cannot change" in refusal.err
    cli("train", "--out", tmp_path, "--resume", "--steps", saved.steps + 1, *sets("train.lr=0"))
    assert metrics(tmp_path)[-1]["steps"] > saved.steps and metrics(tmp_path)[:-1] == rows
    assert metrics(tmp_path)[-1]["seconds"] > rows[-1]["seconds"]
    np.testing.assert_equal(load_checkpoint(tmp_path).weights, saved.weights)


@pytest.mark.parametrize("algorithm", ["ppo", "impala"])
@pytest.mark.torch_old
@pytest.mark.tensorflow
def test_a_nan_loss_stops_the_run_and_the_last_good_policy_loads(cli, train, tmp_path, algorithm):
    output = train("train.lr=1e30", f"train.algorithm={algorithm}", steps=5000, status=2)
    assert "diverged" in output.err
    assert (
        json.loads(cli("evaluate", tmp_path, "--episodes", 2, "--json").out)["illegal_actions"] == 0
    )


@pytest.mark.parametrize("algorithm", ["appo", "impala"])
@pytest.mark.torch_old
def test_a_dead_learner_thread_stops_the_run(train, monkeypatch, algorithm):
    model = import_module(PROJECT.network.__module__)
    apply_mask = model.apply_mask

    def failing_off_the_main_thread(logits, mask):
        assert threading.current_thread() is threading.main_thread(), "on purpose"
        return apply_mask(logits, mask)

    monkeypatch.setattr(model, "apply_mask", failing_off_the_main_thread)
    output = train(f"train.algorithm={algorithm}", steps=10**6, status=2)
    assert "learner thread died" in output.err and "on purpose" in output.err
    assert ("take turns" in output.err) == IS_OLD_STACK


@pytest.mark.torch_old
def test_a_worker_that_dies_is_replaced(train, tmp_path):
    dying = [f"env.kwargs.die_once={tmp_path / 'died'}", "env.kwargs.after=50", "train.workers=1"]
    train(*dying, steps=600, out=tmp_path / "run")
    assert (tmp_path / "died").exists() and metrics(tmp_path / "run")[-1]["steps"] >= 600


def makes_taxi():
    return gym.make("Taxi-v3")


def test_a_factory_that_calls_gym_make_gets_no_warning(cli):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cli("check", "--env", f"{__name__}:makes_taxi")
    assert not [warning for warning in caught if "WARN" in str(warning.message)]
