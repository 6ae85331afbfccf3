"""The batched runner gives the loss the same real steps as RLlib's episodes and connectors."""

import copy

import numpy as np
import pytest
import torch
from ray.rllib.callbacks.callbacks import RLlibCallback

from masked_rnn import UserError

from helpers import ENVS


class CountingCallback(RLlibCallback):
    steps = 0

    def on_episode_step(self, **kwargs):
        CountingCallback.steps += 1


def sequences_of(algorithm, iterations=3):
    """Each sequence that reaches the learner: its first state, and its real steps' columns."""
    learner, batches = algorithm.learner_group._learner, []
    make_batch = learner._make_batch_if_necessary

    def recording(training_data):
        batch = make_batch(training_data=training_data)
        batches.append(dict(batch["default_policy"]))
        return batch

    learner._make_batch_if_necessary = recording
    torch.manual_seed(1)  # both runners then draw the same actions
    summaries = [algorithm.train()["summary"] for _ in range(iterations)]
    del learner._make_batch_if_necessary

    sequences, module = [], learner.module["default_policy"]
    for batch in batches:
        batch["raw_advantages"] = batch["value_targets"] - module.forward_train(batch)["embeddings"]
        names = ["actions", "action_logp", "action_dist_inputs", "value_targets", "raw_advantages"]
        columns = batch["obs"] | {n: batch[n].detach() for n in [*names, "rewards"] if n in batch}
        if "loss_mask" in batch:
            places = list(enumerate(batch["loss_mask"]))
        else:
            places = torch.arange(len(batch["actions"])).split(batch["seq_lens"].tolist())
        rows = [
            {"state": state.numpy(), **{name: x[place].numpy() for name, x in columns.items()}}
            for place, state in zip(places, batch["state_in"]["memory"], strict=True)
        ]
        rows = [row for row in rows if len(row["actions"])]
        sequences += sorted(rows, key=lambda row: row["rewards"][0])
    return sequences, summaries, batches


@pytest.mark.parametrize("core", ["lstm", "gru", "attention", "ffm", "hybrid", "none"])
@pytest.mark.parametrize("actions", ["discrete", "multi", "binary", "box"])
def test_the_same_data_as_the_stock_path(build, core, actions):
    settings = [f"model.core={core}", f"env.kwargs.actions={actions}", "train.lr=0"]
    settings += ["model.prev_action=true", "model.prev_reward=true", "rllib.use_kl_loss=true"]
    settings += {"gru": ["env.kwargs.rich=true"], "none": ["env.kwargs.form=per axis"]}.get(
        core, []
    )
    batched, ours, _ = sequences_of(build(*settings))
    stock, theirs, _ = sequences_of(build(*settings, "train.runner=stock"))

    assert len(batched) == len(stock) > 50
    for one, other in zip(batched, stock, strict=True):
        for name in one:
            np.testing.assert_allclose(one[name], other[name], atol=2e-5, rtol=1e-5, err_msg=name)
    for one, other in zip(ours, theirs, strict=True):
        assert (one["steps"], one["episodes"]) == (other["steps"], other["episodes"])
        assert one["return_mean"] == pytest.approx(other["return_mean"], abs=1e-4)


def test_advantages_are_standardised_over_the_real_steps(build):
    (batch,) = sequences_of(build("train.lr=0"), iterations=1)[2]
    raw, given = (batch[name].detach().numpy() for name in ("raw_advantages", "advantages"))
    np.testing.assert_allclose(given, (raw - raw.mean()) / raw.std(), atol=1e-4)


def test_a_rollout_holds_each_step_once_and_only_the_core_sees_padding(build):
    algorithm = build("env.kwargs.rich=true", "train.minibatch_size=96")
    network, seen = algorithm.learner_group._learner.module["default_policy"].network, {}
    for name in ("trunk", "core", "policy"):
        getattr(network, name).register_forward_pre_hook(
            lambda _, inputs, name=name: seen.update({name: inputs[0].shape[:2].numel()})
        )
    _, (summary,), (batch,) = sequences_of(algorithm, iterations=1)
    picture, mask = batch["obs"]["obs/observations/picture"], batch["obs"]["mask"]
    assert picture.shape == (summary["steps"], 3, 9, 6) and mask.shape == (summary["steps"], 4)
    assert picture.dtype == mask.dtype == torch.uint8 and "action_dist_inputs" not in batch
    assert seen["trunk"] == seen["policy"] == summary["steps"] < seen["core"]


@pytest.mark.parametrize("setting", ["train.runner=stock", "train.algorithm=impala"])
def test_rllibs_own_runner_keeps_bytes_too(build, setting):
    algorithm, types = build("env.kwargs.rich=true", setting), set()
    network = algorithm.learner_group._learner.module["default_policy"].network
    run = network.run

    def recording(observation, *others):
        types.update(observation[name].dtype for name in ("obs/observations/picture", "mask"))
        return run(observation, *others)

    network.run = recording
    while not types:
        algorithm.train()
    assert types == {torch.uint8}


def test_sequences_are_as_long_as_asked_once_the_notice_is_heeded(build, caplog):
    settings = ["env.id=Taxi-v3", "model.max_seq_len=48"]
    assert max(sequences_of(build(*settings), 1)[2][0]["seq_lens"]) == 32
    assert "only about 32 steps" in caplog.text and "train.batch_size to 144" in caplog.text
    caplog.clear()
    assert max(sequences_of(build(*settings, "train.batch_size=144"), 1)[2][0]["seq_lens"]) == 48
    assert "only about" not in caplog.text


def test_fractions_in_an_image_of_bytes_train_or_are_named(build):
    env = f"env.id={ENVS}:bytes_in_name_only"
    build(env, "train.runner=stock").train()
    late = build(env, "train.runner=stock", "env.kwargs.after=300")
    with pytest.raises(UserError, match="no uint8. Declare it as float32"):
        for _ in range(12):
            late.train()


def test_every_epoch_trains_on_every_step(build):
    result = build("train.epochs=4").train()
    trained = result["learners"]["default_policy"]["num_module_steps_trained"]
    assert trained == 4 * result["summary"]["steps"]
    assert result["env_runners"]["episode_return_mean"] == result["summary"]["return_mean"]


def test_sequences_of_two_workers_join(build):
    algorithm = build("train.workers=2", "model.max_seq_len=20")
    assert algorithm.train()["summary"]["steps"] >= 96


@pytest.mark.parametrize(("overlap", "lags"), [(False, [0, 0, 0, 0]), (True, [0, 1, 1, 1])])
def test_with_overlap_a_batch_is_from_the_weights_of_one_update_ago(build, overlap, lags):
    algorithm = build("train.workers=1", f"train.overlap={str(overlap).lower()}", "train.lr=0.01")
    module, policies, found = algorithm.learner_group._learner.module["default_policy"], [], []

    def has_sampled(policy, batch):
        logits = policy.forward_train(batch)["action_dist_inputs"]
        logp = policy.action_dist_cls.from_logits(logits).logp(batch["actions"])
        return torch.allclose(logp, batch["action_logp"], atol=1e-4)

    for _ in lags:
        policies.insert(0, copy.deepcopy(module))
        (batch,) = sequences_of(algorithm, 1)[2]
        found += [lag for lag, policy in enumerate(policies) if has_sampled(policy, batch)]
    assert found == lags


@pytest.mark.parametrize(
    "setting", ["train.workers=0", "train.runner=stock", "train.algorithm=appo"]
)
def test_overlap_is_refused_where_it_would_do_nothing(train, setting):
    refusal = train("train.overlap=true", "train.workers=1", setting, status=2).err
    assert "train.overlap needs PPO's batched runner" in refusal


def test_a_step_callback_selects_the_stock_runner_with_a_notice(build, caplog):
    build(change=lambda config: config.callbacks(CountingCallback)).train()
    assert "stock runner, because of the callback on_episode_step" in caplog.text
    assert CountingCallback.steps >= 96


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda c: c.training(learner_connector=lambda *spaces: []), "a custom connector"),
        (lambda c: c.env_runners(batch_mode="complete_episodes"), "batch_mode"),
        (lambda c: c.environment(clip_rewards=True), "clip_rewards"),
    ],
)
def test_other_settings_select_the_stock_runner(build, caplog, change, reason):
    assert build(change=change).train()["summary"]["steps"] >= 96
    assert f"stock runner, because of {reason}" in caplog.text
