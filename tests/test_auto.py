"""What the settings that are "auto" come to."""

import gymnasium as gym
import numpy as np
import pytest

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.reach import measure_reach
from masked_rnn.settings.auto import AUTO, Reach, resolved
from masked_rnn.settings.reader import as_table, build_settings, stored_settings
from masked_rnn.survey import survey_env
from scaffold.template import WITHOUT_NETWORK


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


def numbers(settings):
    table = as_table(settings)
    return [table[section][key] for section, key in (name.split(".") for name in AUTO)]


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
    assert not measure_reach(CanonicalEnv(settings_with()), seconds=0).is_known


@pytest.mark.parametrize(
    ("own", "reach", "expected"),
    [
        ([], Reach(), [0.98, 0.95, 32, 32]),
        (["train.gamma= Auto"], Reach(is_paid_at_once=True), [0.5, 0.95, 32, 32]),
        ([], Reach(delay=250), [0.999, 0.999, 32, 8]),
        (
            ["train.gae_lambda=0.5", "train.envs_per_worker=3"],
            Reach(delay=250),
            [0.999, 0.5, 32, 3],
        ),
        (["model.core=ffm"], Reach(), [0.98, 0.95, 128, 16]),
        (["model.core=hybrid", "train.workers=2"], Reach(), [0.98, 0.95, 128, 8]),
        (["model.core=hybrid", "train.envs_per_worker=32"], Reach(), [0.98, 0.95, 64, 32]),
        (["model.core=hybrid", "train.algorithm=appo"], Reach(), [0.98, 0.95, 32, 32]),
        (["model.core=hybrid"], Reach(is_game=True), [0.995, 0.95, 32, 32]),
        (["model.max_seq_len=256"], Reach(), [0.98, 0.95, 256, 8]),
    ],
)
def test_what_they_come_to_is_stored_and_stays(own, reach, expected, tmp_path):
    settings = resolved(settings_with(*own), reach)
    assert numbers(settings) == expected
    stored = stored_settings(WITHOUT_NETWORK, as_table(settings), tmp_path)
    assert numbers(resolved(stored, Reach(delay=999))) == expected
