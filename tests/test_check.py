"""`check` takes one path for one player and for several, and lists each fault once."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from masked_rnn import run_command
from masked_rnn.default import default_project

from games import Hunt

PAIR = spaces.Tuple([spaces.Box(0, 1)] * 2)


class Drifts(gym.Env):
    """Each of its faults has another value, or other words, at every step."""

    observation_space, action_space = PAIR, spaces.Box(-1, 1)

    def reset(self, seed=None, options=None):
        self.clock = 0
        return ([0], [0]), {}

    def step(self, action):
        self.clock += 1
        seen = [np.nan if self.clock % 2 else self.clock], [-self.clock]
        return seen, "x" * self.clock, self.clock == 9, False, {}


class BothDrift(Hunt):
    def observation_space(self, agent):
        return spaces.Box(0, 1)

    def step(self, actions):
        return dict.fromkeys("ab", [2 + self.tick]), *super().step(actions)[1:]


@pytest.fixture
def check(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("masked_rnn.commands.check._STEPS", 100)
    (config := tmp_path / "config.toml").touch()

    def run(env, *settings, status=0):
        options = [f"--config={config}", f"--env={env}", *(f"--set={each}" for each in settings)]
        assert run_command("agent", default_project, ["check", *options]) == status
        shown = capfd.readouterr()
        return shown.out, [line for line in shown.err.splitlines() if line.startswith("error: ")]

    return run


@pytest.mark.parametrize(
    ("env", "faults"),
    [
        ("Drifts", ["must be one number", "[0] is not finite", "[1] is out", "[0] is out"]),
        ("BothDrift", ["for a: observation is outside", "for b: observation is outside"]),
    ],
)
def test_a_fault_is_listed_once_for_each_array_and_player(check, env, faults):
    _, errors = check(f"{__name__}:{env}", status=2)
    assert all(words in error for words, error in zip(faults, errors, strict=True))


def test_a_game_has_the_lines_of_one_player_for_each_role(check):
    alone, together = (
        [line[:14].strip() for line in check(env)[0].splitlines()]
        for env in ("envs:Toy", "games:Relay")
    )
    for title, count in {"observations": 2, "mask": 3, "network": 2, "memory": 1}.items():
        assert title in alone and together.count(title) == count
    assert {"players", "teams"} <= set(together) - set(alone)


def test_it_refuses_a_metric_of_games_for_one_player_as_training_does(check):
    _, (error,) = check("Taxi-v3", "eval.metric=win_rate", status=2)
    assert "which is for games" in error
