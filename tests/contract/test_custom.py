"""The parts of custom.py, put in as if it had them. ../test_docs.py has real ones in the file."""

import numpy as np
import pytest

from masked_rnn import UserError
from masked_rnn.default import custom
from masked_rnn.settings import load_settings

from envs import Sparse
from helpers import ENVS, metrics, sets
from policies import BACK_END, IS_OLD_STACK, PROJECT, STUB, Agent, load_checkpoint, load_policy

CORES, NoCore = PROJECT.cores, PROJECT.cores["none"]
SPARSE = [f"env.id={ENVS}:Sparse", "env.kwargs.small=true", "env.channels_first=true"]
SECRET = ["env.kwargs.secret=true", 'env.critic_keys=["secret"]']
new_stack_only = pytest.mark.skipif(IS_OLD_STACK, reason="extra losses")

if BACK_END == "tensorflow":
    import tensorflow as tf
    from tf_keras.layers import Layer as Module

    def joined(parts):
        return tf.concat(
            [tf.reshape(tf.cast(x, "float32"), [tf.shape(x)[0], -1]) for x in parts], 1
        )
else:
    import torch
    from torch.nn import Module

    def joined(parts):
        return torch.cat([x.reshape(x.shape[0], -1).float() for x in parts], 1)


class Flatten(Module):
    given = []

    def __init__(self, array, spec):
        super().__init__()
        arrays = array.values() if isinstance(array, dict) else [array]
        self.output_size = sum(each.size for each in arrays)

    def forward(self, x):
        Flatten.given.append(x)
        return joined(x.values() if isinstance(x, dict) else [x])

    call = forward


@pytest.fixture(autouse=True)
def forget():
    Flatten.given.clear()


@pytest.mark.parametrize(
    ("key", "settings", "shapes"),
    [
        (("observations", "planes"), SPARSE, (2, 1, 3)),
        ("observations", SPARSE, {"cue": (2, 2), "kind": (), "planes": (2, 1, 3)}),
        ("secret", [*SPARSE, *SECRET], (2,)),
        ("observations", ["env.id=Taxi-v3"], ()),
    ],
)
@pytest.mark.tensorflow
def test_an_encoder_gets_the_arrays_under_its_key(cli, monkeypatch, key, settings, shapes):
    monkeypatch.setitem(custom.ENCODERS, key, Flatten)
    output = cli("check", *sets(*settings))
    assert "with Flatten" in output.out and "not used" not in output.err
    x = Flatten.given[-1]
    is_dict = isinstance(x, dict)
    assert shapes == ({k: v.shape[1:] for k, v in x.items()} if is_dict else x.shape[1:])


def test_an_encoder_that_nothing_uses_gets_a_notice(cli, monkeypatch):
    monkeypatch.setitem(custom.ENCODERS, "observation", Flatten)
    assert "ENCODERS['observation'] of custom.py is not used" in cli("check").err


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda encoder: delattr(encoder, "output_size"), "Wrong has no output_size"),
        (lambda encoder: setattr(encoder, "output_size", 3), "gives [N, 6] for N steps"),
    ],
)
@pytest.mark.tensorflow
def test_a_wrong_encoder_is_named(cli, train, monkeypatch, change, words):
    class Wrong(Flatten):
        def __init__(self, array, spec):
            super().__init__(array, spec)
            change(self)

    monkeypatch.setitem(custom.ENCODERS, "observations", Wrong)
    assert words in cli("check", status=2).err
    assert words in train(f"env.id={STUB}", status=2).err


def test_a_run_keeps_the_encoders_that_it_was_trained_with(cli, train, tmp_path, monkeypatch):
    before, after, (obs, info) = tmp_path / "a", tmp_path / "b", Sparse(small=True).reset(seed=0)
    train(*SPARSE, out=before)
    chances = Agent.load(before).probabilities(obs, info=info)
    with monkeypatch.context() as patch:
        patch.setitem(custom.ENCODERS, ("observations", "planes"), Flatten)
        train(*SPARSE, out=after)
        assert "branches.0.images.0.projection.bias" not in load_policy(after).weights
        cli("export", after, "--out", tmp_path / "policy.onnx")
        assert np.array_equal(Agent.load(before).probabilities(obs, info=info), chances)
        assert "built-in encoder" in cli("train", "--out", before, "--resume", "--steps", 400).err
    with pytest.raises(UserError, match="Put that back into ENCODERS"):
        Agent.load(after)


def test_a_cores_options_are_checked_by_its_signature(monkeypatch):
    class Deep(NoCore):
        def __init__(self, spec, input_size, depth: int = 1, note="") -> None: ...

    monkeypatch.setitem(CORES, "Deep", Deep)

    def options(text):
        return load_settings(PROJECT, overrides=["model.core=Deep", f"model.core_options.{text}"])

    assert options("depth=2.0").model.core_options == {"depth": 2}
    for text, words in [("dept=2", "only depth, note"), ("depth=many", "depth should be a valid")]:
        with pytest.raises(UserError, match=words):
            options(text)
    with pytest.raises(UserError, match="'none', 'ffm', 'hybrid' or 'Deep', not 'Dep'"):
        load_settings(PROJECT, overrides=["model.core=Dep"])


@pytest.mark.parametrize(
    ("wrap_env", "words"),
    [(lambda env, custom: None, "gave a NoneType"), (lambda env, custom: 1 / 0, "ZeroDivision")],
)
def test_a_wrong_wrapper_is_named(cli, monkeypatch, wrap_env, words):
    monkeypatch.setattr(custom, "wrap_env", wrap_env)
    error = cli("check", status=2).err
    assert "wrap_env of custom.py" in error and words in error


@pytest.mark.skipif(not IS_OLD_STACK, reason="it has them")
@pytest.mark.torch_old
def test_the_old_stack_refuses_an_extra_loss(cli, train, monkeypatch):
    monkeypatch.setitem(custom.LOSSES, "mine", print)
    for output in (cli("check", status=2), train(status=2)):
        assert "LOSSES" in output.err and "api_stack=new" in output.err


@new_stack_only
@pytest.mark.parametrize(
    "setting",
    [
        "train.runner=batched",
        "train.runner=stock",
        "train.algorithm=appo",
        "train.algorithm=impala",
    ],
)
def test_an_extra_loss_sees_real_steps_trains_is_logged_and_resumes(
    cli, train, tmp_path, monkeypatch, setting
):
    class Pull(Module):
        """Counter's observation is the step, from 0 to 2. Its last observation, 3, is no step."""

        def __init__(self, network):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def forward(self, steps):
            clock = steps.observation["obs"][:, 0]
            assert clock.max() == 2 and (steps.rewards == 1).all() and steps.continues.any()
            assert (clock.diff()[steps.continues[:-1]] == 1).all() and not steps.continues[-1]
            assert {len(x) for x in steps[1:-1]} == {len(clock)}
            return (self.weight - 1) ** 2 + 100 * (steps.logits.softmax(-1)[:, 0]).mean()

    monkeypatch.setitem(custom.LOSSES, "pull", Pull)
    raw = ["env.normalize_observations=false", "env.normalize_rewards=false", "env.mask=none"]
    train(f"env.id={ENVS}:Counter", "env.kwargs.ending=truncated", *raw, setting, steps=1000)
    logged = [row["loss/pull"] for row in metrics(tmp_path) if "loss/pull" in row]
    assert logged[-1] < logged[0] - 5
    assert Agent.load(tmp_path).probabilities(np.zeros(1))[0] < 0.45

    saved = load_checkpoint(tmp_path).optimizer
    assert saved["loss weights/loss/pull.weight"] > 0
    cli("train", "--out", tmp_path, "--resume")
    np.testing.assert_equal(load_checkpoint(tmp_path).optimizer, saved)
    del custom.LOSSES["pull"]
    cli("train", "--out", tmp_path, "--resume", "--steps", 1200)


@new_stack_only
@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (lambda steps: steps.value, "one number"),
        (lambda steps: steps.value.mean() * np.nan, "not finite"),
        (lambda steps: steps.observation["wear"], "The arrays are ['obs/observations', 'mask']"),
    ],
)
def test_a_wrong_extra_loss_is_named(cli, train, monkeypatch, loss, words):
    monkeypatch.setitem(custom.LOSSES, "mine", loss)
    errors = [train(status=2).err]
    if words != "not finite":  # which made-up steps cannot tell
        errors.append(cli("check", status=2).err)
    assert all("LOSSES['mine']" in error and words in error for error in errors)


@pytest.mark.tensorflow
def test_a_core_whose_state_has_the_wrong_shape_is_named(cli, train, monkeypatch):
    class Slip(NoCore):
        def forward(self, x, state):
            return x, state[None]

        call = forward

    monkeypatch.setitem(CORES, "slip", Slip)
    for output in (
        cli("check", *sets("model.core=slip"), status=2),
        train("model.core=slip", status=2),
    ):
        assert "Slip gives a state of shape [1, " in output.err


@pytest.mark.tensorflow
def test_a_finished_layer_is_no_encoder(cli, monkeypatch):
    monkeypatch.setitem(custom.ENCODERS, "observations", Module())
    assert "Give its class" in cli("check", status=2).err
