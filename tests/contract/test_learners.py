"""The new stack's learner: its loss, its memory, its waits for a device, and several at once."""

import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.fx.experimental._config
import tree
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from torch.utils._python_dispatch import TorchDispatchMode

from masked_rnn import UserError
from masked_rnn.default import custom
from masked_rnn.rllib.brief import brief_of
from masked_rnn.rllib.new import batched, learners
from masked_rnn.rllib.new.minibatches import count_minibatches, minibatches
from masked_rnn.rllib.new.module import MaskedModule
from masked_rnn.rllib.new.sequences import _Rows
from masked_rnn.settings.limits import estimate_sizes
from masked_rnn.spec import ArraySpec
from masked_rnn.torch import RealSteps, transfer
from masked_rnn.torch.encoders import ImageEncoder
from masked_rnn.torch.weights import get_weights

from helpers import ENVS
from test_tables import overrides as puzzle

META = torch.device("meta")
LOSSES = ("policy_loss", "vf_loss", "vf_loss_unclipped", "entropy", "mean_kl_loss")


def sample(algorithm, device=None, learners=1):
    sequences = algorithm.env_runner.sample_sequences(device)
    return batched._train_batches({name: [x] for name, x in sequences.items()}, learners)


def batch_of(algorithm):
    data = SimpleNamespace(batch=sample(algorithm)[0])
    return algorithm.learner_group._learner._make_batch_if_necessary(data)["default_policy"]


@pytest.mark.parametrize(
    "setting", ["rllib.vf_clip_param=0.3", "rllib.use_critic=false", "env.kwargs.actions=box"]
)
def test_the_loss_is_rllibs(build, setting):
    algorithm = build("train.anchor=0", "rllib.use_kl_loss=true", setting)
    learner, batch = algorithm.learner_group._learner, batch_of(algorithm)
    module = learner.module["default_policy"]
    torch.manual_seed(0)
    for weight in module.parameters():  # so that ratios are clipped
        weight.data += 0.1 * torch.randn_like(weight)
    given = {"module_id": "default_policy", "config": learner.config, "batch": batch}

    def loss_and_gradient(compute):
        loss = compute(learner, fwd_out=module.forward_train(batch), **given)
        return loss, torch.autograd.grad(loss, list(module.parameters()), materialize_grads=True)

    ours = loss_and_gradient(learners.PPOLearner.compute_loss_for_module)
    theirs = loss_and_gradient(PPOTorchLearner.compute_loss_for_module)
    torch.testing.assert_close(ours, theirs)
    figures = learner.readings.drain(learner.config)
    assert learner.readings.log.drain()["clip_fraction"] > 0.05
    for name in (*LOSSES, "vf_explained_var") if learner.config.use_critic else ():
        expected = learner.metrics.peek(("default_policy", name)).item()
        assert figures["default_policy", name] == pytest.approx(expected, abs=1e-4), name


class OneDevice(TorchDispatchMode):
    """As on a GPU, no operation may mix devices. A meta tensor also refuses to give its values."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [x for x in tree.flatten([args, kwargs]) if torch.is_tensor(x) and x.ndim]
        assert len({x.device for x in tensors}) <= 1, f"{operation} mixes devices"
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize(
    "settings",
    [
        *([f"model.core={core}"] for core in ("gru", "attention", "ffm")),
        ["env.kwargs.rich=true", "model.prev_action=true", "model.prev_reward=true"],
        ["env.kwargs.actions=box", "model.core=none"],
        [*puzzle(), "model.set_attention=1", "model.set_bins=8"],
    ],
    ids=lambda settings: settings[0][:30],
)
def test_the_host_waits_once_a_tick_and_once_an_update(build, monkeypatch, settings):
    monkeypatch.setitem(custom.LOSSES, "mine", lambda s: (s.value * s.continues * s.rewards).mean())
    algorithm, waits = build(*settings, "train.epochs=2"), []
    learner = algorithm.learner_group._learner

    def to_host(tensors):
        waits.append(sum(x.is_meta for x in tensors))
        return [(torch.zeros_like(x, device="cpu") if x.is_meta else x).numpy() for x in tensors]

    for module in list(sys.modules.values()):
        if vars(module).get("to_host") is transfer.to_host and module is not transfer:
            monkeypatch.setattr(module, "to_host", to_host)
    ticks = []  # the actions are all 0, which the env would refuse, so it stands still
    idle = np.zeros(3), np.zeros(3, bool)
    monkeypatch.setattr(
        "masked_rnn.rllib.env_batch.EnvBatch.step", lambda *_: ticks.append(1) or idle
    )
    with OneDevice():
        (batch,) = sample(algorithm, META)
    assert len(waits) == len(ticks) + 1 and all(waits)
    kept = tree.flatten([batch["default_policy"][name] for name in ("obs", "state_in", "actions")])
    assert {x.device for x in kept} == {META}

    learner.module["default_policy"].to(META)
    learner._device = META
    learner._params = dict(enumerate(learner.module["default_policy"].parameters()))
    monkeypatch.setattr(learner.get_optimizer(), "step", lambda: None)  # it has no meta kernel
    options = {"num_epochs": 2, "counts": {"default_policy": 2}}
    waits.clear()
    with OneDevice():
        data = SimpleNamespace(batch=batch)
        for minibatch in learner._create_iterator_if_necessary(training_data=data, **options):
            learner._update(minibatch.policy_batches)
        assert not waits
        learner.after_gradient_based_update(timesteps={})
    assert len(waits) == 1 and waits[0] > 4


def test_an_extra_loss_takes_a_padded_batch_on_another_device(build, monkeypatch):
    """RLlib's own runners put the mask on the GPU, and its minibatches the lengths on the host."""
    monkeypatch.setitem(custom.LOSSES, "mine", lambda s: (s.value * s.continues).mean())
    monkeypatch.setattr(torch.fx.experimental._config, "meta_nonzero_assume_all_nonzero", True)
    algorithm = build()
    batch, module = batch_of(algorithm), algorithm.learner_group._learner.module["default_policy"]
    real = RealSteps(batch["seq_lens"])
    batch["loss_mask"] = torch.ones(len(batch["actions"]), dtype=torch.bool)
    padded = {
        name: tree.map_structure(lambda x: real.unpack(x[None]).to(META), batch[name])
        for name in ("obs", "actions", "rewards", "loss_mask")
    }
    state = tree.map_structure(lambda x: x.to(META), batch["state_in"])
    with OneDevice():
        outputs = module.to(META).forward_train(
            {**padded, "state_in": state, "seq_lens": batch["seq_lens"]}
        )
    assert outputs["extra_losses"]["mine"].is_meta


def test_a_nan_gradient_stops_the_run_and_spoils_no_weight(build):
    algorithm = build("train.epochs=2")
    network = algorithm.learner_group._learner.module["default_policy"].network
    network.value.bias.register_hook(lambda gradient: gradient * math.nan)
    before = algorithm.snapshot(0).weights
    with pytest.raises(UserError, match="the gradient"):
        algorithm.train()
    np.testing.assert_equal(algorithm.snapshot(0).weights, before)


@pytest.mark.parametrize("learners", [2, 3, 200])
def test_learners_share_the_sequences_and_make_as_many_updates(build, learners):
    shares = sample(build(), learners=learners)
    (count,) = count_minibatches(shares, 16).values()
    trained = [list(minibatches(share["default_policy"], count, True)) for share in shares]
    assert all(len(each) == count and all(map(len, each)) for each in trained)
    seen = torch.cat([minibatch["rewards"] for each in trained for minibatch in each]).tolist()
    whole = sample(build())[0]["default_policy"]["rewards"].tolist()
    assert set(seen) == set(whole) and (learners == 200 or len(seen) == len(whole))


def test_two_learners_keep_the_batched_runner_and_equal_weights(build, caplog):
    def with_an_unused_layer(config):
        class Module(MaskedModule):
            def setup(self):
                super().setup()
                self.unused = torch.nn.Linear(1, 1)

        config._rl_module_spec.module_class = Module

    on_cpus = "train.gpus=2", "rllib.num_gpus_per_learner=0"
    algorithm = build(*on_cpus, "train.epochs=2", change=with_an_unused_layer)
    before = algorithm.snapshot(0).weights
    results = [algorithm.train() for _ in range(2)]
    assert "stock runner" not in caplog.text and algorithm.config.minibatch_size == 24
    trained = results[0]["learners"]["default_policy"]["num_module_steps_trained"]
    assert trained == 2 * results[0]["summary"]["steps"]
    one, other = (
        outcome.get()
        for outcome in algorithm.learner_group.foreach_learner(
            lambda learner: get_weights(learner.roles()[0][0].network)
        )
    )
    np.testing.assert_equal(one, other)
    assert not np.array_equal(one["policy.weight"], before["policy.weight"])
    sampling = algorithm.env_runner.module.network
    np.testing.assert_equal(get_weights(sampling), one)
    assert "listens on every network interface" in caplog.text

    def spoil(learner):
        if torch.distributed.get_rank():
            learner.roles()[0][0].network.value.bias.data.fill_(math.nan)

    algorithm.learner_group.foreach_learner(spoil)
    with pytest.raises(UserError, match="not finite|NaN") as caught:
        algorithm.train()
    assert "ray::" not in str(caught.value)


def test_two_learners_of_vtrace_each_get_a_batch(build):
    algorithm = build("train.algorithm=appo", "rllib.num_learners=2")
    before = algorithm.snapshot(0).weights["policy.weight"]
    assert any("gradient_norm" in algorithm.train()["summary"] for _ in range(30))
    assert not np.array_equal(algorithm.snapshot(0).weights["policy.weight"], before)


@pytest.mark.skipif(torch.cuda.device_count() > 1, reason="has them")
def test_gpus_that_are_not_there_are_named_at_once(build):
    with pytest.raises(UserError, match="need 2 GPUs.*Lower train.gpus"):
        build("train.gpus=2")


def test_bf16_is_for_the_layers_before_the_core(build):
    algorithm, types = build("train.precision=bf16", "env.kwargs.rich=true", "train.lr=0"), {}
    for module in (algorithm.env_runner.module, algorithm.learner_group._learner.roles()[0][0]):
        for name in ("trunk", "policy"):
            getattr(module.network, name).register_forward_hook(
                lambda *call, name=name: types.setdefault(name, []).append(
                    tree.flatten(call[2])[0].dtype
                )
            )
    assert algorithm.train()["summary"]["approx_kl"] < 1e-4
    assert set(types["trunk"]) == {torch.bfloat16} and set(types["policy"]) == {torch.float32}


def test_a_cpu_sampler_beside_a_gpu_keeps_float32(build):
    def fake_gpu(config):
        config.learners(num_gpus_per_learner=0)

    algorithm, types = build("train.precision=bf16", "train.gpus=1", change=fake_gpu), set()
    trunk = algorithm.env_runner.module.network.trunk
    trunk.register_forward_hook(lambda *call: types.add(call[2].dtype))
    sample(algorithm)
    assert types == {torch.float32}


def test_images_in_pieces_give_what_each_gives_alone():
    torch.manual_seed(0)
    encoder = ImageEncoder(ArraySpec("obs", "image", (200, 160, 3)))
    pixels = torch.randn(1, 2 * encoder._piece + 1, 200, 160, 3)
    alone = torch.cat([encoder(frame) for frame in pixels.split(1, dim=1)], dim=1)
    torch.testing.assert_close(encoder(pixels), alone)


@pytest.mark.parametrize("kwargs", ["{side = 64}", "{actions = 5000}"])
def test_the_limits_count_what_is_allocated(build, kwargs):
    algorithm = build(f"env.id={ENVS}:Bulky", f"env.kwargs={kwargs}", "train.minibatch_size=96")
    learner, batch = algorithm.learner_group._learner, batch_of(algorithm)
    settings = brief_of(algorithm.config).settings
    sizes = estimate_sizes(settings, learner.roles()[0][0].network.spec)
    assert sizes.batch_bytes / 2 == pytest.approx(sum(x.nbytes for x in tree.flatten(batch)), 0.05)

    weights, saved = {x.data_ptr() for x in learner.module["default_policy"].parameters()}, {}

    def save(x):
        saved[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
        return x

    with torch.autograd.graph.saved_tensors_hooks(save, lambda x: x):
        learner._update({"default_policy": batch})
    for_backward = sum(size for place, size in saved.items() if place not in weights)
    assert 0.9 < sizes.update_bytes / for_backward < 3  # gradients take room too


def test_a_rollouts_buffer_grows_and_widens():
    rows, added = _Rows(expected=4), []
    for index in range(20):
        added.append(torch.full((3, 2), index + 0.5 * (index == 9)))
        rows.add(added[-1] if index == 9 else added[-1].byte())
    assert torch.equal(rows.all(), torch.cat(added))


def test_episodes_of_one_step_fit_a_rollout(build):
    algorithm = build(f"env.id={ENVS}:Bulky", "env.kwargs.length=1")
    assert [algorithm.train()["summary"]["episodes"] for _ in range(3)] == [96] * 3
