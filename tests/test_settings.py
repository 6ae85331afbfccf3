import functools
import re

import pytest

import masked_rnn
from masked_rnn import UserError
from masked_rnn.default import default_project
from masked_rnn.settings.limits import check_sizes, short_sequences
from masked_rnn.survey import survey_env

load_settings = functools.partial(masked_rnn.load_settings, default_project())

TEXT = '[env]\nid = "Taxi-v3"\n[model]\ncore = "LSTM"\n[train]\nalgorithm = "PPO"\nsteps = 1e6\n'


@pytest.fixture
def file(tmp_path):
    (tmp_path / "config.toml").write_text(TEXT)
    return tmp_path / "config.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(file, encoding, newline):
    file.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    settings = load_settings(file)
    assert (settings.model.core, settings.train.algorithm) == ("lstm", "ppo")
    assert repr(settings.train.steps) == "1000000"


def test_utf_16_is_refused_by_its_cause(file):
    file.write_text(TEXT, encoding="utf-16")
    with pytest.raises(UserError, match="Save it as UTF-8"):
        load_settings(file)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("train.steps", "500k", 500_000),
        ("train.steps", "1.5M", 1_500_000),
        ("train.steps", "2e5", 200_000),
        ("train.lr", "0", 0.0),
        ("train.gamma", ".9", 0.9),
        ("model.core", "None", "none"),
        ("model.hidden", "[6, 6]", (6, 6)),
        ("model.prev_action", "True", True),
        ("env.obs_key", "123", "123"),
        ("env.obs_key", "a=b", "a=b"),
        ("env.kwargs", "{size = 5}", {"size": 5}),
    ],
)
def test_overrides_as_people_type_them(file, name, text, value):
    section, key = name.split(".")
    assert getattr(getattr(load_settings(file, [f"{name}={text}"]), section), key) == value


def test_kwargs_nest(file):
    settings = load_settings(file, ["env.kwargs.map.size=5", "env.kwargs.easy=False"])
    assert settings.env.kwargs == {"map": {"size": 5}, "easy": False}


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("model.max_seq_lens=5", "Did you mean model.max_seq_len?"),
        ("train.core=gru", "Did you mean model.core?"),
        ("trian.lr=1", "Did you mean [train]?"),
        ("model.core=rnn", "'lstm', 'gru', 'attention', 'none', 'ffm' or 'hybrid', not 'rnn'"),
        ("model.hidden=64", "model.hidden should be a list"),
        ("model.prev_action=flase", "true or false"),
        ("train.steps=true", "should be a number"),
        ("train.steps=1.5", "whole number"),
        ("train.steps=many", "whole number"),
        ("train.steps=inf", "train.steps"),
        ("train.lr=nan", "finite"),
        ("train.gamma=1.5", "train.gamma should be less than or equal to 1"),
        ("model.core_size=1e9", "8192"),
        ("train.batch_size=1e12", "train.batch_size"),
        ("train.minibatch_size=16", "model.max_seq_len (32)"),
        ("train.batch_size=100", "train.minibatch_size (256)"),
        ("env.obs_key=action_mask", "'action_mask' more than once"),
        ("train.steps.x=1", "steps is a value"),
        ("env.critic_keys=wear", "env.critic_keys should be a list"),
        ("env.critic_keys=[[]]", "env.critic_keys"),
        ("model.core_options.depth=2", "should hold nothing for the core 'lstm'"),
        ("custom.width=2", "Declare it as a field of CustomSettings"),
        ("lr=1", "section.key=value"),
    ],
)
def test_a_bad_setting_is_refused_with_its_fix(file, override, words):
    with pytest.raises(UserError) as refusal:
        load_settings(file, [override])
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{TEXT}<<<<<<< before updating\nlr = 1\n=======\n", "line 8: a conflict marker"),
        (f"{TEXT}lr = fast\n", "not valid TOML.*line 8"),
        ("", "env is missing"),
    ],
)
def test_a_bad_file_is_refused(file, text, words):
    file.write_text(text)
    with pytest.raises(UserError, match=words):
        load_settings(file)


@pytest.mark.parametrize(
    "overrides",
    [
        ["model.hidden=[8192,8192,8192,8192,8192,8192,8192,8192,8192,8192]"],
        ["model.core=attention", "model.core_size=8192"],
        ["model.core=ffm", "model.core_size=4096", "model.core_options.traces=1000"],
        ["model.core=attention", "model.attention_window=4096", "train.batch_size=4M"],
        ["model.core_size=8192", "train.batch_size=4M", "train.minibatch_size=4M"],
    ],
)
def test_sizes_that_multiply_beyond_any_memory_are_refused(file, overrides):
    settings = load_settings(file, overrides)
    layout = survey_env(settings).layout
    with pytest.raises(UserError, match="the limit is"):
        check_sizes(settings, layout.network_spec(settings))


def test_the_limit_is_the_machines_memory(file, monkeypatch):
    settings = load_settings(file, ["train.batch_size=4M", "model.max_seq_len=1"])
    spec = survey_env(settings).layout.network_spec(settings)
    monkeypatch.setattr("ray._common.utils.get_system_memory", lambda: 10**11)
    check_sizes(settings, spec)
    monkeypatch.setattr("ray._common.utils.get_system_memory", lambda: 3 * 10**8)
    with pytest.raises(UserError, match="this machine's memory, 0.3 GB"):
        check_sizes(settings, spec)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ([], "about 64 steps.*train.batch_size to 8192, or train.envs_per_worker to 8\\."),
        (["train.workers=2"], "about 32 steps.*to 16384, or train.envs_per_worker to 4\\."),
        (["train.workers=16"], "about 4 steps.*train.batch_size to 131072\\."),
        (["train.batch_size=8192"], "^None"),
        (["train.envs_per_worker=8"], "^None"),
        (["train.algorithm=appo"], "^None"),
        (["model.core=none"], "^None"),
    ],
)
def test_sequences_that_the_batch_cuts_short_get_a_notice(file, overrides, words):
    settings = load_settings(
        file, ["model.max_seq_len=256", "train.envs_per_worker=32", *overrides]
    )
    assert re.search(words, str(short_sequences(settings)))
