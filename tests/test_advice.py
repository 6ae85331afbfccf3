"""What a project says about memory, and about a run that got worse."""

import re

import numpy as np
import pytest

from scaffold.inspection import inspect_env
from scaffold.template import project_module

lost_peak = project_module("judging.decline").lost_peak
suggest_memory = project_module("settings.advice").suggest_memory


def settings_with(*overrides):
    reader = project_module("settings.reader")
    return reader.build_settings({}, dict(map(reader.parse_override, overrides)))


@pytest.mark.parametrize(("length", "sequence"), [(17, 32), (51, 64), (104, 128), (5000, 128)])
@pytest.mark.parametrize("seats", [1, 3])
@pytest.mark.parametrize(
    "own",
    [
        [],
        ["train.workers=24"],
        ["train.algorithm=appo"],
        ["train.batch_size=32", "train.minibatch_size=32"],
    ],
)
def test_the_suggested_settings_give_sequences_of_that_length(length, sequence, seats, own):
    flags = re.findall(r"--set (\S+)", suggest_memory(settings_with(*own), length, seats))
    settings = settings_with(*own, *flags)
    assert (settings.model.core, settings.model.max_seq_len) == ("ffm", sequence)
    assert project_module("settings.limits").short_sequences(settings, seats=seats) is None
    assert "--set" not in suggest_memory(settings, length, seats)


@pytest.mark.parametrize(
    ("env_id", "words"),
    [
        ("popgym-RepeatPreviousHard-v0", "about 155 steps.*core=ffm --set model.max_seq_len=128"),
        ("open_spiel:leduc_poker", "about 2 steps.*lstm"),
    ],
)
def test_new_suggests_a_memory_and_leaves_the_choice(env_id, words):
    found = inspect_env(env_id, {}, {"train.envs_per_worker": 1})
    assert re.search(words, "\n".join(found.notices)) and "recurrent" not in found.answers


def rows_of(chances, episodes, seed=0):
    """Of a run whose episodes are each won with the chance of their iteration."""
    rng, returns, rows = np.random.default_rng(seed), [], []
    for steps, chance in enumerate(chances):
        returns += (rng.random(episodes) < chance).tolist()
        recent = returns[-max(100, episodes) :]
        figures = {"return_mean": np.mean(recent), "return_std": np.std(recent)}
        rows.append({"steps": steps, "episodes": episodes} | figures)
    return rows


@pytest.mark.parametrize("episodes", [5, 300])
def test_a_fall_is_noticed_and_luck_is_not(episodes):
    rise = [*np.linspace(0.3, 1, 50), *[1] * 50]
    assert 45 <= lost_peak(rows_of([*rise, *[0.6] * 50], episodes))["steps"] < 100
    assert not lost_peak(rows_of([*rise, *[0.3] * 50, *[0.97] * 50], episodes))
    assert not any(lost_peak(rows_of([0.5] * 300, episodes, seed)) for seed in range(20))


def test_rows_of_an_earlier_release_and_a_run_with_no_episode_are_no_fall():
    assert not lost_peak([{"steps": 1, "episodes": 200, "return_mean": x} for x in (1, 0)])
    assert not lost_peak([{"steps": 1, "episodes": 0, "return_mean": None}])
