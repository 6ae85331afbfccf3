"""What a project says about memory, about a run that got worse, and about how sure a mean is."""

import re

import numpy as np
import pytest

from masked_rnn.judging.decline import find_decline, find_loss_to_chance
from masked_rnn.judging.scores import interval, interval_of_gap
from masked_rnn.settings.advice import suggest_memory
from masked_rnn.settings.auto import Reach, resolved
from masked_rnn.settings.limits import short_sequences
from masked_rnn.settings.reader import build_settings
from scaffold.__main__ import main
from scaffold.template import WITHOUT_NETWORK


def settings_with(*overrides):
    return build_settings(WITHOUT_NETWORK, {"env": {"id": "Taxi-v3"}}, overrides)


@pytest.mark.parametrize("own", [[], ["train.workers=4"], ["model.max_seq_len=8"]])
def test_the_suggested_settings_give_long_sequences(own):
    flags = re.findall(r"--set (\S+)", suggest_memory(settings_with(*own), 104))
    settings = resolved(settings_with(*own, *flags), Reach(is_paid_at_once=True))
    assert (settings.model.core, settings.model.max_seq_len) == ("hybrid", 128)
    assert short_sequences(settings) is None
    assert "--set" not in suggest_memory(settings, 104)


@pytest.mark.parametrize(
    ("env_id", "core", "words"),
    [
        ("popgym-RepeatPreviousHard-v0", "gru", "155 steps.*core=hybrid"),
        ("popgym-RepeatPreviousHard-v0", "ffm", "155 steps, which core ffm suits"),
        ("open_spiel:leduc_poker", "gru", "a seat plays about 2.1 steps.*lstm"),
    ],
)
def test_new_suggests_a_memory_and_leaves_the_choice(tmp_path, capsys, env_id, core, words):
    options = "--data=project_name=a", f"--data=recurrent={core}", "--set=train.envs_per_worker=1"
    assert main(["new", str(tmp_path), "--env", env_id, *options]) == 0
    assert re.search(words, capsys.readouterr().out)
    assert f'core = "{core}"' in (tmp_path / "config.toml").read_text()


def lost_peak(rows, resumes=(), envs=32):
    decline = find_decline(rows, resumes, envs)
    return decline and decline[0]


def rows_of(chances, episodes, seed=0):
    """Of a run whose episodes are each won with the chance of their iteration."""
    rng, returns, rows = np.random.default_rng(seed), [], []
    for steps, chance in enumerate(chances, 1):
        returns += (rng.random(episodes) < chance).tolist()
        recent = returns[-max(100, episodes) :]
        figures = {"return_mean": np.mean(recent), "return_std": np.std(recent)}
        rows.append({"steps": steps, "episodes": episodes} | figures)
    return rows


@pytest.mark.parametrize("episodes", [5, 300])
def test_a_fall_is_noticed_and_luck_is_not(episodes):
    rise = [*np.linspace(0.3, 1, 50), *[1] * 50]
    assert 45 < lost_peak(rows_of([*rise, *[0.6] * 50], episodes))["steps"] <= 100
    assert not lost_peak(rows_of([*rise, *[0.3] * 50, *[0.97] * 50], episodes))
    assert not any(lost_peak(rows_of([0.5] * 300, episodes, seed)) for seed in range(20))


@pytest.mark.parametrize("episodes", [10, 300])
def test_an_end_below_random_play_is_noticed_and_luck_is_not(episodes):
    assert find_loss_to_chance(rows_of([0.9] * 4 + [0.05] * 50, episodes), envs=32)
    assert not find_loss_to_chance(rows_of([0.4] * 4 + [1] * 50 + [0] * 50, episodes), envs=32)
    assert not any(find_loss_to_chance(rows_of([0.5] * 50, episodes, s), 32) for s in range(50))


def test_rows_of_an_earlier_release_and_a_run_with_no_episode_are_no_fall():
    assert not lost_peak([{"steps": 1, "episodes": 200, "return_mean": x} for x in (1, 0)])
    assert not lost_peak([{"steps": 1, "episodes": 0, "return_mean": None}])


def test_the_first_episodes_after_a_start_and_those_of_another_env_are_no_peak():
    rows, resume = rows_of([0.5] * 100, 20), {"steps": 50, "changes": {}}
    rows[50]["return_mean"] = 9
    assert lost_peak(rows) and not lost_peak(rows, [resume]) and not lost_peak(rows, envs=400)

    harder = rows_of([1] * 50 + [0.5] * 50, 100)
    assert lost_peak(harder, [resume])
    assert not lost_peak(harder, [resume | {"changes": {"env.kwargs.size": {}}}])
    just_resumed = [*harder, {"steps": 101, "episodes": 0, "return_mean": None}]
    assert lost_peak(just_resumed, [{"steps": 100, "changes": {}}])


@pytest.mark.filterwarnings("error")
def test_intervals_agree_with_a_table_of_t_and_bear_samples_with_no_variance():
    assert interval([1, 2, 3]) == pytest.approx([2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5], abs=1e-3)
    assert interval([7.0] * 5) == [7, 7] and interval([7.0]) is None
    assert interval_of_gap([5, 5], [2, 2, 2]) == [3, 3]
    assert interval_of_gap([5, 5, 5], [1, 3]) == pytest.approx([3 - 12.706, 3 + 12.706], abs=1e-3)
