"""What the settings that are "auto" come to."""

from argparse import Namespace

import gymnasium as gym
import numpy as np
import pytest

from masked_rnn.commands.options import settings_from
from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.reach import measure_reach
from masked_rnn.settings import load_settings
from masked_rnn.settings.auto import AUTO, Reach, resolved
from masked_rnn.settings.reader import as_table, build_settings, stored_settings
from masked_rnn.survey import survey_env
from scaffold.template import WITHOUT_NETWORK

AT_ONCE = Reach(is_paid_at_once=True)


class Pays(gym.Env):
    """For 100 steps, the action 0 pays 1 at once. `kind` says what the action 1 does."""

    observation_space, action_space = gym.spaces.Box(0, 1e3, (2,)), gym.spaces.Discrete(2)

    def __init__(self, kind="nothing", noise=0.0):
        self.kind, self.noise, self.own = kind, noise, np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.taken = []
        return np.zeros(2, np.float32), {}

    def step(self, action):
        taken, is_over = [*self.taken, action], len(self.taken) == 99
        later = {
            "at the end": 3 * sum(taken) * is_over,
            "after 70": 3 * sum(taken[-71:-70]),
            "after 2": 3 * sum(taken[-3:-2]),
            "interest": sum(taken[:10]) / 10,
            "goal": 500 * (sum(taken) == 45),
        }.get(self.kind, 0)
        self.taken, is_over = taken, is_over or later == 500
        seen = np.float32([self.np_random.random(), sum(taken) * (self.kind == "moves")])
        return seen, (action == 0) + later + self.noise * self.own.normal(), is_over, False, {}


def settings_with(*overrides):
    return build_settings(
        WITHOUT_NETWORK, {"env": {"id": f"{__name__}:Pays", "mask": "none"}}, overrides
    )


def numbers(settings, names=AUTO[:4]):
    table = as_table(settings)
    return [table[section][key] for section, key in (name.split(".") for name in names)]


@pytest.mark.parametrize(
    ("kind", "noise", "at_once", "delay"),
    [
        ("nothing", 0, True, 0),
        ("nothing", 0.01, False, 0),  # no seed repeats it, so nothing is proved
        ("moves", 0, False, 0),  # toward a reward that random play may never meet
        ("after 2", 0, False, 0),
        ("goal", 0, False, 0),
        ("at the end", 0, False, 100),
        ("at the end", 0.01, False, 100),
        ("interest", 0, False, 100),
        ("after 70", 0, False, 87),
    ],
)
def test_how_far_an_action_reaches(kind, noise, at_once, delay):
    settings = settings_with(
        f"env.kwargs.kind={kind}", f"env.kwargs.noise={noise}", "train.steps=20k"
    )
    reach = survey_env(settings).reach
    assert (reach.is_paid_at_once, reach.delay) == (at_once, pytest.approx(delay, abs=5))


def test_it_is_not_measured_for_a_given_discount_or_past_a_time_limit():
    for given in ("train.gamma=0.9", "rllib.gamma=0.9"):
        assert survey_env(settings_with(given)).reach == Reach()
    assert survey_env(settings_with("train.gamma=0.9", "model.core=hybrid")).reach == AT_ONCE
    assert not measure_reach(CanonicalEnv(settings_with()), seconds=0).is_known


@pytest.mark.parametrize(
    ("own", "reach", "expected"),
    [
        ([], Reach(), [0.98, 0.95, 32, 32]),
        (["train.gamma= Auto"], AT_ONCE, [0, 0.95, 32, 32]),
        (["model.prev_reward=true"], AT_ONCE, [0.5, 0.95, 32, 32]),
        (["model.core=hybrid"], Reach(), [0.98, 0.95, 32, 32]),
        (["model.core=hybrid"], Reach(delay=50), [0.995, 0.995, 128, 16]),
        (["model.core=hybrid", "train.gamma=0.9"], Reach(delay=500), [0.9, 0.95, 32, 32]),
        ([], Reach(delay=250), [0.999, 0.999, 32, 8]),
        (
            ["train.gae_lambda=0.5", "train.envs_per_worker=3"],
            Reach(delay=250),
            [0.999, 0.5, 32, 3],
        ),
        (["model.core=ffm"], Reach(), [0.98, 0.95, 128, 16]),
        (["model.core=hybrid", "train.workers=2"], AT_ONCE, [0, 0.95, 128, 8]),
        (["model.core=hybrid", "train.envs_per_worker=32"], AT_ONCE, [0, 0.95, 64, 32]),
        (["model.core=hybrid", "train.algorithm=appo"], AT_ONCE, [0, 0.95, 32, 32]),
        (["model.core=hybrid"], Reach(turns=3), [0.995, 0.95, 32, 32]),
        (["model.max_seq_len=256"], Reach(), [0.98, 0.95, 256, 8]),
    ],
)
def test_what_they_come_to_is_stored_and_stays(own, reach, expected, tmp_path):
    settings = resolved(settings_with(*own), reach)
    assert numbers(settings) == expected
    stored = stored_settings(WITHOUT_NETWORK, as_table(settings), tmp_path)
    assert numbers(resolved(stored, Reach(delay=999))) == expected


@pytest.mark.parametrize(
    ("own", "reach", "expected"),
    [
        (["model.core=hybrid"], Reach(), [1, 0.5]),
        (["model.core=attention"], Reach(), [5, 0.5]),
        (["train.anchor=3", "train.value_weight=2", 'env.set_keys=["a"]'], Reach(), [3, 2]),
        (['env.set_keys=["a"]'], Reach(), [1, 4]),
        (['env.set_keys=["a"]', "train.algorithm=appo"], Reach(), [1, 0.5]),
        (['env.set_keys=["a"]'], Reach(turns=20, has_rivals=True), [1, 0.8]),
    ],
)
def test_the_weights_of_the_losses(own, reach, expected):
    settings = resolved(settings_with(*own), reach)
    assert numbers(settings, ["train.anchor", "train.value_weight"]) == expected


def test_sets_lower_the_rate_unless_it_is_given():
    with_sets = 'env.set_keys=["a"]'
    rates = [settings_with(*own).train.lr for own in ([], [with_sets], [with_sets, "train.lr=1"])]
    assert rates == [2e-3, 1e-3, 1]


@pytest.mark.parametrize(("core", "anchor"), [("lstm", 2), ("none", 2), ("ffm", 10)])
def test_a_released_run_keeps_the_anchor_that_it_trained_with(core, anchor, tmp_path):
    table = as_table(settings_with(f"model.core={core}", "train.anchor=10"))
    del table["train"]["value_weight"]
    for _ in range(2):  # it is stored again at each resume
        table = as_table(stored_settings(WITHOUT_NETWORK, table, tmp_path))
        assert table["train"]["anchor"] == anchor


def test_a_released_runs_config_trains_as_it_did_and_the_users_as_it_says(tmp_path):
    (file := tmp_path / "config.toml").write_text(
        'env.id = "a"\nmodel.core = "gru"\ntrain.anchor = 5'
    )
    assert load_settings(WITHOUT_NETWORK, file).train.anchor == 5
    (tmp_path / "metrics.jsonl").touch()
    assert load_settings(WITHOUT_NETWORK, file).train.anchor == 1


def test_a_released_game_resumes_with_what_its_length_gave_it(tmp_path):
    table = as_table(settings_with("train.gamma=0.9"))
    table["players"] = {"kl": 0.5, "renew_steps": 0}
    del table["train"]["value_weight"], table["train"]["gae_lambda"]
    stored = stored_settings(WITHOUT_NETWORK, table, tmp_path)
    resumed = settings_from(Namespace(project=WITHOUT_NETWORK, set=[]), stored)
    names = "train.gamma", "train.gae_lambda", "train.value_weight", *AUTO[-4:]
    found = numbers(resolved(resumed, Reach(turns=10, has_rivals=True)), names)
    assert found == [0.9, 0.5, 0.1, 100_000, 0.25, 0.25, "entropy"]
