"""Each name under [rllib] works, gets a notice, or is refused."""

import inspect
import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import ray.rllib

from masked_rnn import UserError, run_command
from masked_rnn.rllib.config import algorithm_config, build_config
from masked_rnn.settings import load_settings
from masked_rnn.survey import survey_env

from helpers import sets
from policies import IS_OLD_STACK, PROJECT

ALGORITHMS = import_module(
    f"masked_rnn.rllib.{'old' if IS_OLD_STACK else 'new'}.algorithms"
).ALGORITHMS


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("sgd_minibatch_size=64", "use train.minibatch_size"),
        ("evaluation_num_episodes=5", "use rllib.evaluation_duration"),
        ("optimizer={type='sgd'}", "use train.lr"),
        ("vf_share_layers=false", "env.critic_keys"),
        ("exploration_config={type='EpsilonGreedy'}", "masked policy"),
        ("evaluation_config.env_config={size=3}", "[eval]"),
        ("evaluation_config.exploration_config={type='Random'}", "masked policy"),
        ("kl_target=0.1", "without rllib.use_kl_loss"),
        ("evaluation_duration=5", "without rllib.evaluation_interval"),
        ("num_learners=0", "train.gpus") if IS_OLD_STACK else ("num_gpus=1", "use train.gpus"),
    ],
)
@pytest.mark.torch_old
def test_a_setting_with_no_effect_names_the_one_to_use(cli, setting, words):
    error = cli("check", *sets("env.id=habits:Echo", f"rllib.{setting}")).err
    assert f"rllib.{setting.partition('=')[0]} has no effect" in error and words in error


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("callbacks_class=nowhere.Mine", "No module named 'nowhere'"),
        ("callbacks_class=habits.Echo", "no subclass of RLlibCallback"),
        ("lr=[1, 2]", "a schedule"),
        ("lr=[[9, 0.1], [0, 0.2]]", "whose steps rise"),
        ("custom_evaluation_function=mine", "a Python object"),
    ],
)
def test_a_value_that_cannot_work_is_refused(setting, words):
    with pytest.raises(UserError, match=words):
        build_config(PROJECT, overrides=[f"rllib.{setting}"])


def source_that_reads_settings():
    """RLlib's, less the configs themselves, and the algorithms that a project does not have."""
    root = Path(ray.rllib.__file__).parent
    texts = [(root.parent / "tune/trainable/trainable.py").read_text()]
    for file in root.rglob("*.py"):
        first, second, *_ = *file.relative_to(root).parts, ""
        is_other = first == "algorithms" and second not in (*ALGORITHMS, "algorithm.py")
        if not is_other and first not in ("examples", "offline") and "tests" not in file.parts:
            texts.append(file.read_text())
    return "\n".join(texts)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.torch_old
def test_every_setting_that_passes_without_a_word_is_one_that_rllib_reads(algorithm, caplog):
    """This finds what a new Ray adds or retires."""
    base = load_settings(PROJECT, overrides=[f"train.algorithm={algorithm}"])
    survey = survey_env(base)
    usual = algorithm_config(base, survey)
    read = set(
        re.findall(
            r"""(?:onfig|cf|cfg)(?:\.get\(|\[|\.)\s*["']?(\w+)""", source_that_reads_settings()
        )
    )
    for _, member in inspect.getmembers(
        type(usual), lambda m: inspect.isfunction(m) or isinstance(m, property)
    ):
        function = getattr(member, "fget", member)
        if function is not member or re.match(
            "_?(get|build|validate|value_error)", function.__name__
        ):
            read.update(re.findall(r"self\.(\w+)", inspect.getsource(function)))

    unread = []
    for name, value in vars(usual).items():
        caplog.clear()
        try:
            algorithm_config(base.model_copy(update={"rllib": {name: value}}), survey)
        except UserError:
            continue
        if name not in read and f"rllib.{name} has no effect" not in caplog.text:
            unread.append(name)
    assert not unread


def test_use_kl_loss_changes_the_update(build):
    weights = []
    for flag in (True, False):
        algorithm = build(f"rllib.use_kl_loss={flag}", "train.epochs=2")
        algorithm.train()
        weights.append(algorithm.snapshot(0).weights["policy.bias"])
    assert not np.array_equal(*weights)


@pytest.mark.parametrize("name", ["ppo", "impala"])
@pytest.mark.torch_old
@pytest.mark.tensorflow
def test_grad_clip_bounds_the_gradient(build, name):
    """Far below Adam's epsilon, so that the step shrinks with it."""
    algorithm = build(f"train.algorithm={name}", "rllib.grad_clip=1e-14")
    before = algorithm.snapshot(0).weights
    while "loss" not in algorithm.train()["summary"]:
        pass
    for key, weight in algorithm.snapshot(0).weights.items():
        np.testing.assert_allclose(weight, before[key], atol=1e-6)


@pytest.mark.torch_old
def test_rewards_are_scaled_by_the_gamma_that_training_uses(build):
    def returns(*settings):
        algorithm = build(*settings)
        algorithm.train()
        return algorithm.statistics.returns

    assert returns("train.gamma=0.5") == returns("rllib.gamma=0.5") != returns()


@pytest.mark.parametrize("name", ["ppo", "impala"])
@pytest.mark.torch_old
def test_a_schedule_goes_on_from_the_step_count_after_a_resume(build, name):
    settings = [f"train.algorithm={name}", "rllib.lr=[[0, 0.01], [150, 0.0]]"]
    first = build(*settings)
    start = first.snapshot(0)
    while first.steps < 150:
        first.train()
    saved = first.snapshot(0)
    assert saved.weights["value.bias"] != start.weights["value.bias"]

    second = build(*settings)
    second.resume(saved)
    second.train()
    np.testing.assert_equal(second.snapshot(0).weights, saved.weights)


@pytest.mark.skipif(not IS_OLD_STACK, reason="the new stack has both")
@pytest.mark.parametrize("setting", ["train.gpus=2", "train.precision=bf16"])
@pytest.mark.torch_old
def test_what_needs_the_new_stack_names_the_update(cli, setting):
    error = cli("check", *sets("env.id=habits:Echo", setting), status=2).err
    assert setting.partition("=")[0] in error and "api_stack=new" in error


def configured(change):
    def configure(config, settings):
        PROJECT.configure(config, settings)
        change(config)

    return replace(PROJECT, configure=configure)


@pytest.mark.torch_old
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda c: c.rl_module(model_config={"max_seq_len": 64}), "Use [model]"),
        (lambda c: c.training(model={"use_lstm": True}), "Use [model]"),
        (lambda c: c.environment(env_config={"is_rainy": True}), "Use env.kwargs"),
        (lambda c: c.training(clip_parm=0.1), "clip_parm"),
    ],
)
def test_check_refuses_what_configure_must_not_change(capfd, change, words):
    assert run_command("my_agent", lambda: configured(change), ["check"]) == 2
    error = capfd.readouterr().err
    assert "configure of config.py" in error and words in error


@pytest.mark.torch_old
@pytest.mark.tensorflow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_only_a_call_in_configure_with_no_effect_gets_a_notice(caplog, algorithm):
    project = configured(lambda c: c.environment(render_env=True))
    build_config(project, overrides=[f"train.algorithm={algorithm}"])
    assert re.findall(r"(\w+) in configure of config.py has no effect", caplog.text) == [
        "render_env"
    ]
