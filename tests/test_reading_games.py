"""What a game means: its masks, rewards, teams and seeds. None of this needs Ray."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pettingzoo
import pyspiel
import pytest
from pettingzoo.utils import parallel_to_aec

from masked_rnn import MaskError, UserError
from masked_rnn.default import default_project
from masked_rnn.games.survey import GamePlay
from masked_rnn.games.teams import describe_teams, teams_of
from masked_rnn.games.turns import as_game
from masked_rnn.judging.schedule import Schedule
from masked_rnn.settings import load_settings
from masked_rnn.settings.questions import Question
from masked_rnn.survey import random_play, survey_env

from games import Battle, SacrificeInTuples
from helpers import GAMES


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setattr("masked_rnn.games.survey._STEPS", 512)
    monkeypatch.setattr("masked_rnn.games.survey._MOST_STEPS", 2048)
    (config := tmp_path / "config.toml").touch()

    def load(env, *more):
        env = env if ":" in env else f"{GAMES}:{env}"
        return load_settings(default_project(), config, [f"env.id={env}", *more])

    return load


def played(settings):
    with closing(random_play(settings)) as play:
        play.go_on()
        return play


@pytest.mark.parametrize(
    ("kwargs", "words"),
    [
        ('{given = ["", "ab"]}', "mask for a at step 2, but none for a after reset"),
        ('{given = ["", "ab"], key = "legal_moves"}', "but none for a after reset"),
        ('{given = ["b", "b"]}', "mask for b after reset.., but none for a"),
        ('{given = ["a", "a"]}', "for b: No action mask found"),
        ('{given = ["ab", ""]}', "step 2 of an episode, for a: No action mask found"),
    ],
)
def test_a_mask_at_some_turns_only_is_a_fault(settings, kwargs, words):
    with pytest.raises(MaskError, match=words):
        survey_env(settings("Lapse", f"env.kwargs={kwargs}"))
    survey_env(settings("Lapse", f"env.kwargs={kwargs}", "env.mask=none"))


def test_a_mask_from_a_method_is_not_passed_over(settings):
    with pytest.raises(Question, match="has action_masks, but(.|\\n)*env.mask=none"):
        survey_env(settings("MaskByMethod"))
    survey_env(settings("MaskByMethod", "env.mask=none"))


@pytest.mark.parametrize(
    ("habit", "words"),
    [("never clears", "never clears _cumulative_rewards"), ("never adds", "_accumulate_rewards")]
    + [("clears the other", "the player who moves and no other")],
)
def test_rewards_that_last_gives_wrongly_are_a_fault(settings, habit, words):
    with pytest.raises(UserError, match=words):
        played(settings("Counting", f"env.kwargs.habit={habit}"))


@pytest.mark.parametrize(("habit", "total"), [("is right", 1), ("sets the sum itself", 3)])
def test_rewards_that_last_gives_rightly_are_none(settings, habit, total):
    play = played(settings("Counting", f"env.kwargs.habit={habit}"))
    assert play.returns[0] == {"a": total, "b": total}


def in_turns(name):
    return pettingzoo.make("aec", name)


@pytest.mark.parametrize("name", ["classic/rps-v2", "mpe/simple_tag-v4"])
def test_pettingzoos_own_games_pay_the_same_in_turns(settings, name):
    one, other = (
        played(settings(*form)).returns[:3]
        for form in ([f"pettingzoo:{name}"], [f"{__name__}:in_turns", f"env.kwargs.name={name}"])
    )
    assert one == [pytest.approx(returns) for returns in other]


def battle_in_turns(**kwargs):
    env = Battle(**kwargs)
    env.metadata, env.render_mode, step = {}, None, env.step
    quiet = dict.fromkeys(env.possible_agents, False)
    env.step = lambda actions: (*step(actions)[:3], quiet, {name: {} for name in quiet})
    env.reset = lambda **given: (Battle.reset(env, **given)[0], {name: {} for name in quiet})
    return parallel_to_aec(env)


def test_a_time_limit_in_mid_round_pays_nobody_twice(settings):
    game = f"{__name__}:battle_in_turns", "env.kwargs.pay=the clock", "env.max_episode_steps=6"
    assert set(played(settings(*game)).returns[0].values()) == {1}


ARMIES = "red_0 + red_1 against blue_0 + blue_1"
ALL = "red_0 + red_1 + blue_0 + blue_1, all on one side"


@pytest.mark.parametrize("env", ["Battle", f"{__name__}:battle_in_turns"])
@pytest.mark.parametrize(
    ("kwargs", "teams"),
    [
        ('{pay = "armies", length = 150}', ARMIES),  # too long for their returns to tell
        ('{pay = "all", length = 150}', ALL),
        ('{pay = "all", length = 9999}', ALL),
    ],
)
def test_teams_show_step_by_step(settings, env, kwargs, teams):
    assert describe_teams(survey_env(settings(env, f"env.kwargs={kwargs}")).layout.teams) == teams


@pytest.mark.parametrize(
    "kwargs",
    [
        '{pay = "each"}',
        '{pay = "each", length = 1, chance = 0.1}',  # often one gains and one loses, as in poker
        '{pay = "each", chance = 0}',
        '{pay = "the hitter"}',
        '{pay = "the first", length = 1}',  # a race, but for their names
        '{pay = "the clock", length = 100}',
    ],
)
def test_teams_that_the_rewards_leave_open_are_a_question(settings, kwargs):
    game = "Battle", f"env.kwargs={kwargs}"
    with pytest.raises(Question) as raised:
        survey_env(settings(*game))
    assert len(choices := raised.value.choices) == 3 and next(iter(choices)) == ARMIES
    for choice, count in zip(choices.values(), (2, 1, 4), strict=True):
        answered = settings(*game, f"players.teams={choice['players.teams']}")
        assert len(teams_of(survey_env(answered).layout, answered)) == count


@pytest.mark.parametrize(
    ("game", "count"),
    [
        (["pettingzoo:classic/texas_holdem-v4", "env.kwargs.num_players=3"], 3),
        (["open_spiel:negotiation"], 2),
        (["open_spiel:lewis_signaling"], 1),
        (["open_spiel:python_kuhn_poker"], 2),
        (["open_spiel:python_team_dominoes"], 2),
    ],
)
def test_ordinary_games_need_no_question(settings, game, count):
    assert len(survey_env(settings(*game)).layout.teams) == count


@pytest.mark.parametrize(
    "name", ["negotiation", "negotiation(rng_seed=3)", "zerosum(game=negotiation())"]
)
def test_open_spiel_deals_by_the_seed(name):
    def deals(game, seed):
        return [next(game.reset(each)).observation.tobytes() for each in (seed, None)]

    one, other = (as_game(pyspiel.load_game(name)) for _ in range(2))
    assert deals(one, 1) == deals(one, 1) == deals(other, 1)
    assert len({*deals(one, 1), *deals(other, 2)}) == 4


class OnePlayerInTuples(SacrificeInTuples):
    def step(self, action):
        seen, rewards, done, _, info = super().step(action)
        return seen, sum(rewards), done.all(), False, info


def test_a_list_of_rewards_makes_a_game_of_tuples(settings):
    game = played(settings("SacrificeInTuples"))
    assert {tuple(returns.values()) for returns in game.returns} == {(1, 1), (10, 10)}
    assert not isinstance(played(settings(f"{__name__}:OnePlayerInTuples")), GamePlay)
    with pytest.raises(UserError, match="Tuples with a place for each player"):
        played(settings("SacrificeInBoxes", "env.mask=none"))


@pytest.mark.parametrize("length", [9, 25, 26, 300, 5000, 10_000])
@pytest.mark.parametrize("steps", [50_000, 155_000, 2_000_000])
def test_default_judging_plays_at_most_a_fifth_of_trainings_steps(settings, length, steps):
    def judged(episodes):
        own = f"train.steps={steps}", "eval.every_steps=25k", f"eval.episodes={episodes}"
        schedule = Schedule(settings("Hunt", *own), survey)
        times = [n for n in range(0, steps, 2048) if schedule.is_due(n, n + 2048)]
        assert times[-1] + 2048 >= steps
        return np.array([len(times), schedule.episodes])

    survey = replace(survey_env(settings("Hunt")), game_steps=length)
    assert judged(100).prod() * length <= steps / 5
    assert judged(99).tolist() == [1 + -(-steps // 25_000), 99]
    assert length > 25 or judged(100)[1] == 100
