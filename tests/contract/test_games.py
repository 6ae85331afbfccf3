"""Games through the commands: opponents, judging, storage, serving and faults."""

import csv
import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pyspiel
import pytest
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms import exploitability as spiel_exploitability

from masked_rnn import UserError
from masked_rnn.rllib.new.game_runner import GameRunner
from masked_rnn.testing.examples import scrambled

from games import Relay
from helpers import ENVS, GAMES, metrics, sets
from policies import STUB, Agent, load_checkpoint, load_policy

PLAYERS = "multi"
GUESSING, KUHN = f"env.id={STUB}", "env.id=open_spiel:kuhn_poker"
FEW = "eval.episodes=4"


@pytest.fixture
def evaluate(cli):
    return lambda *arguments: json.loads(cli("evaluate", *arguments, "--json").out)


def rewrite_weights(run, change):
    policy = load_policy(run)
    replace(policy, weights=change(policy.weights)).save(run / "policy")


@pytest.mark.parametrize(
    "env",
    [
        "pettingzoo:classic/leduc_holdem-v4",
        "pettingzoo:classic/texas_holdem-v4",
        "pettingzoo:classic/hanabi-v5",
        "pettingzoo:mpe/simple_speaker_listener-v4",
        "ray.rllib.examples.envs.classes.multi_agent.tic_tac_toe:TicTacToe",
        "open_spiel:turn_based_simultaneous_game(game=goofspiel(num_cards=8))",
    ],
)
def test_games_of_others_train_unchanged(train, tmp_path, env):
    train(f"env.id={env}", FEW)
    rows = metrics(tmp_path)
    assert np.isfinite(rows[-1]["loss"])
    assert [row["illegal_actions"] for row in rows] == [0] * len(rows)


def test_evaluate_rotates_seats_and_gives_rates_with_intervals(train, cli, evaluate, tmp_path):
    shown = train(GUESSING, FEW)
    assert "held-out games won" in shown.err and "eval/win_rate" in metrics(tmp_path)[0]
    file = tmp_path / "games.csv"
    result = evaluate(tmp_path, "--episodes", 41, "--episodes-file", file, "--baseline", "random")
    rows = list(csv.DictReader(file.open()))
    assert [row["player"] for row in rows[:3]] == ["player_0", "player_1", "player_0"]
    assert all((row["outcome"] == "win") == (row["return"] == "1.0") for row in rows)
    for name, own in {None: result, **result["players"]}.items():
        outcomes = [row["outcome"] for row in rows if name in (None, row["player"])]
        assert own["episodes"] == len(outcomes)
        for outcome in ("win", "draw", "loss"):
            assert own[f"{outcome}_rate"] == outcomes.count(outcome) / len(outcomes)
    assert result["draw_rate_ci"] == pytest.approx([0, 1.96**2 / (41 + 1.96**2)], abs=1e-4)
    assert "win_rate" in result["baseline"] and "return_ci" in result["difference"]
    assert "player_1" in cli("evaluate", tmp_path, "--episodes", 2).out


def test_each_kind_of_opponent(train, cli, evaluate, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    train("env.id=open_spiel:tic_tac_toe", FEW, "players.opponents=random", out=first)
    train("env.id=open_spiel:tic_tac_toe", FEW, f"players.opponents={first}", out=second)
    assert (
        metrics(second)[0]["steps"] > 1.5 * 96
    )  # the opponent's decisions count, and teach nothing

    rule = f"{GAMES}:first_legal"
    mirror = evaluate(first, "--against", rule, "--baseline", rule, "--episodes", 2)["baseline"]
    assert [own["win_rate"] for own in mirror["players"].values()] == [1, 0]  # 0, 2, 4, 6
    there, back = (
        evaluate(a, "--against", b, "--episodes", 2) for a, b in [(first, second), (second, first)]
    )
    assert (
        there["players"]["player_0"]["return_mean"] == -back["players"]["player_1"]["return_mean"]
    )
    assert (
        "same game every time" in cli("evaluate", first, "--against", "self", "--episodes", 6).err
    )

    train(GUESSING, FEW, out=tmp_path / "other")
    for against, words in [
        ("randm", "Did you mean random?"),
        (tmp_path / "other", f"{STUB} with other"),
        (f"{GAMES}:always_zero", "chose the illegal action 0 for player_"),
    ]:
        assert words in cli("evaluate", first, "--against", against, status=2).err


def test_the_pool_is_bounded_is_played_and_survives_a_resume(train, tmp_path, monkeypatch):
    sent, oppose = [], GameRunner.oppose
    monkeypatch.setattr(GameRunner, "oppose", lambda self, o: sent.append(o) or oppose(self, o))

    def pool():
        state = load_checkpoint(tmp_path)
        arrays = {
            n.split("/")[0]: x for n, x in state.optimizer.items() if n.endswith("/policy.bias")
        }
        return dict(sorted((int(name.split()[1]), x.tobytes()) for name, x in arrays.items()))

    settings = (
        GUESSING,
        FEW,
        "players.opponents=pool",
        "players.renew_steps=1",
        "players.pool_size=3",
    )
    train(*settings, steps=700)
    before, rows = pool(), metrics(tmp_path)
    assert list(before) == [row["steps"] for row in rows[-4:-1]] and len(set(before.values())) == 3
    assert any(row["return_mean"] for row in rows), "in self-play alone it is always 0"
    sent.clear()
    train(*settings, "players.renew_steps=1m", steps=1800, more=["--resume"])
    assert pool() == before
    assert {each.weights["policy.bias"].tobytes() for each in sent} == set(before.values())


def test_teams_take_a_side_together(train, cli, evaluate, tmp_path):
    env = f"env.id={GAMES}:Pairs"
    assert "north + south against east + west" in cli("check", *sets(env)).out
    plain = "players.kl=0", "players.extra_entropy=0"  # which would hold so short a run back
    train(env, FEW, *plain, "players.tell_seat=true", "train.epochs=4", steps=3000)
    result = evaluate(tmp_path, "--episodes", 60)
    assert list(result["players"]) == ["north + south", "east + west"]
    assert result["loss_rate"] == 0 and 0.3 < result["win_rate"] < 0.7
    alone = evaluate(tmp_path, "--episodes", 4, "--set", 'players.teams=[["north", "east"]]')
    assert list(alone["players"]) == ["north + east", "south", "west"]
    assert (
        "Did you mean north?" in cli("check", *sets(env, 'players.teams=[["nort"]]'), status=2).err
    )


@pytest.mark.parametrize(
    ("kwargs", "teams"),
    [
        ("{}", "a + b"),
        ("{share = -1}", "a against b"),
        ("{share = -1, numbers = 999}", "a against b"),  # nobody wins, so the returns are equal
        ("{length = 60}", "a + b"),
        ("{refund = true}", "a + b"),
    ],
)
def test_teams_are_found_whatever_the_seed(cli, kwargs, teams):
    for seed in range(3):
        shown = cli(
            "check", *sets(f"env.id={GAMES}:Hunt", f"env.kwargs={kwargs}", f"train.seed={seed}")
        )
        assert f"teams         {teams}" in shown.out
    assert "-1" in kwargs or "players.teams overrules" in shown.err


@pytest.mark.parametrize(
    ("habit", "status", "words"),
    [
        ("misspells", 0, "reward for 'A' is left out"),
        ("leaves", 0, "b never had a turn"),
        ("no end", 2, 'Set terminateds["__all__"]'),
        ("four", 2, "truncateds, infos. This one returned dict, dict, dict, dict."),
        ("number", 2, "returned dict, float, bool, bool, dict."),
        ("old reset", 2, "reset() must return a dict by player for each of observations, infos"),
    ],
)
def test_a_slip_in_the_dicts_does_not_pass_silently(cli, habit, status, words):
    shown = cli(
        "check", *sets(f"env.id={GAMES}:Sloppy", f"env.kwargs.habit={habit}"), status=status
    )
    assert words in shown.err and "No episode ended" not in shown.err


@pytest.mark.long
@pytest.mark.parametrize("game", ["Sacrifice", "sacrifice_in_turns", "SacrificeInTuples"])
def test_a_player_learns_to_fall_for_its_team(train, evaluate, tmp_path, game):
    train(f"env.id={GAMES}:{game}", FEW, "train.epochs=4", steps=5000)
    assert evaluate(tmp_path, "--episodes", 4)["return_mean"] == 10


def test_a_gymnasium_env_with_a_reward_for_each_is_a_game(train, evaluate, tmp_path):
    train(f"env.id={GAMES}:SacrificeInTuples", "env.kwargs.forced=true", FEW)
    assert metrics(tmp_path)[-1]["return/player_0"] == 10
    assert evaluate(tmp_path, "--episodes", 2)["return_mean"] == 10


def test_long_episodes_are_judged_in_a_smaller_number(train, tmp_path):
    shown = train(f"env.id={GAMES}:Hunt", "env.kwargs={share = -1, length = 500}")
    assert "held-out play has 2 of them" in shown.err
    assert [row.get("eval/episodes") for row in metrics(tmp_path)] == [None, None, 2]


def test_a_baseline_meets_the_opponent_that_the_policy_met(train, evaluate, tmp_path):
    train(KUHN, FEW)
    options = "--baseline", f"{GAMES}:first_legal", "--episodes", 60
    own, stored, greedy = (
        evaluate(tmp_path, *options, "--against", *more)["baseline"]["return_mean"]
        for more in (["self", "--sample"], [tmp_path, "--sample"], [tmp_path])
    )
    assert own == stored != greedy


def test_the_best_poker_policy_is_the_least_exploitable(train, evaluate, tmp_path):
    shown = train(KUHN, FEW, "eval.every_steps=1", steps=600)
    least = min(row["eval/exploitability"] for row in metrics(tmp_path))
    assert f"held-out exploitability of {least:.4g}" in shown.out
    assert evaluate(tmp_path, "--best", "--episodes", 2)["exploitability"] == pytest.approx(least)


def test_one_team_is_judged_by_its_return(train, evaluate, tmp_path):
    train(f"env.id={GAMES}:Pairs", "env.kwargs.teams=1", FEW)
    result = evaluate(tmp_path, "--episodes", 4)
    assert list(result["players"]) == ["everyone"] and "win_rate" not in result
    assert result["return_mean"] == 0, "not told their seats, both name the same number"


def test_players_whose_names_never_recur_are_trained_and_judged(train, tmp_path):
    assert "and 2040 more: No action mask" in train(f"env.id={GAMES}:Strangers", FEW).err
    assert metrics(tmp_path)[-1]["eval/return_mean"] == metrics(tmp_path)[-1]["return_mean"] == 1


@pytest.mark.parametrize(("game", "of_random"), [("kuhn_poker", 0.4583), ("leduc_poker", 2.3736)])
def test_exploitability_of_random_play(train, evaluate, tmp_path, game, of_random):
    train(f"env.id=open_spiel:{game}", "eval.every_steps=0", steps=1)
    rewrite_weights(tmp_path, lambda weights: {name: 0 * x for name, x in weights.items()})
    assert evaluate(tmp_path, "--episodes", 2)["exploitability"] == pytest.approx(
        of_random, abs=1e-4
    )


def test_exploitability_carries_each_seats_memory_down_the_tree(train, evaluate, tmp_path):
    train(
        KUHN, FEW, "model.prev_action=true", "players.tell_seat=true", "eval.metric=-exploitability"
    )
    rewrite_weights(tmp_path, scrambled)
    game = pyspiel.load_game("kuhn_poker")
    table = spiel_policy.TabularPolicy(game)
    for row, end in enumerate(table.states):  # each replayed from the deal
        agent = Agent.load(tmp_path, player=f"player_{end.current_player()}")
        state, memory = game.new_initial_state(), agent.initial_state()
        for move in [*end.history(), None]:
            if state.current_player() == end.current_player():
                decision = agent.step(
                    state.observation_tensor(), memory, mask=state.legal_actions_mask()
                )
                memory = replace(decision.state, prev_action=move)
            state = state if move is None else state.child(move)
        table.action_probability_array[row] = decision.probabilities
    expected = spiel_exploitability.exploitability(game, table)
    assert evaluate(tmp_path, "--episodes", 2)["exploitability"] == pytest.approx(
        expected, abs=1e-6
    )


def test_roles_on_a_worker_resume_and_are_served_by_player(train, cli, tmp_path):
    settings = f"env.id={GAMES}:Relay", FEW, "players.tell_seat=true", "players.opponents=pool"
    run = tmp_path / "run"
    train(*settings, "train.workers=1", out=run)
    before = load_policy(run)
    train(*settings, "train.lr=0", out=run, steps=500, more=["--resume"])
    train(*settings, "train.lr=0", out=tmp_path / "warm", more=["--init-from", run])
    for folder in (run, tmp_path / "warm"):
        after = load_policy(folder)
        assert all((after.weights[name] == x).all() for name, x in before.weights.items())
        now, then = (policy.statistics.others[0] for policy in (after, before))
        assert now.observations["obs"].count > then.observations["obs"].count
        assert (now.returns.count > then.returns.count) == (
            folder == run
        )  # a new run's rewards may differ

    for player, words in [(None, "do not play alike.*a, b, c"), ("z", "'z' is unknown")]:
        with pytest.raises(UserError, match=words):
            Agent.load(run, player=player)
    assert "--player" in cli("export", run, "--out", tmp_path / "x.onnx", status=2).err
    rewrite_weights(run, scrambled)
    env, logits = Relay(), {}
    infos = env.reset()[1]
    for player in "abc":
        agent, obs = Agent.load(run, player=player), env.observe(player)[player]
        logits[player] = agent.step(obs, state := agent.initial_state(), info=infos[player]).logits
        if player != "a":
            cli("export", run, "--out", tmp_path / "x.onnx", "--player", player)
            inputs = {"obs": obs[None], "state": state.memory[None]}
            inputs |= {"mask": np.float32([infos["b"]["action_mask"]])} if player == "b" else {}
            (exported,) = onnxruntime.InferenceSession(tmp_path / "x.onnx").run(["logits"], inputs)
            np.testing.assert_allclose(exported[0], logits[player], atol=1e-4)
    assert not np.allclose(logits["a"], logits["b"])


def test_the_same_seed_gives_the_same_run_with_or_without_evaluation(train, tmp_path):
    for name, every in (("on", 100), ("off", 0)):
        train(KUHN, FEW, f"eval.every_steps={every}", "players.opponents=pool", out=tmp_path / name)
    on, off = (load_policy(tmp_path / name).weights for name in ("on", "off"))
    assert all((on[name] == off[name]).all() for name in on)


def test_rllibs_own_checkpoint_keeps_the_copies(build, tmp_path):
    first, second = (
        build(GUESSING, "players.opponents=pool", "players.renew_steps=1") for _ in range(2)
    )
    first.train(), first.train()
    first.save_checkpoint(str(tmp_path))
    second.load_checkpoint(str(tmp_path))
    assert list(second.copies) == list(first.copies) and len(first.copies) == 2
    assert second.train()["summary"]["steps"] > first.steps


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            ["env.kwargs.fault=nan c"],
            "At step 3 of an episode, for c: observation['observation'] is not",
        ),
        (["env.kwargs.fault=empty b"], "for b: The action mask is empty"),
        (["env.kwargs.fault=lingers"], "d is finished, but step(None) leaves it"),
        (["env.kwargs.fault=crash"], "step({'c': 0}) failed at step 4"),
        (["env.mask_key=legal"], "No action mask found"),
        (["env.obs_key=board"], "For a: The observation has no key 'board'"),
        (["train.algorithm=appo"], 'needs train.algorithm = "ppo"'),
        (["rllib.evaluation_interval=1"], "Use [eval]"),
        (["players.opponents=pol"], "Did you mean pool?"),
        (["env.id=open_spiel:goofspiel"], "turn_based_simultaneous_game"),
        (["env.id=open_spiel:kuhn"], "no game 'kuhn'"),
        (["env.id=pettingzoo:classic/conect_four"], "classic/connect_four-v3?"),
    ],
)
def test_a_fault_is_named_with_its_player(cli, train, settings, words):
    settings = f"env.id={GAMES}:Scripted", *settings
    assert words in cli("check", *sets(*settings), status=2).err
    assert words in train(*settings, status=2).err


@pytest.mark.parametrize(
    ("settings", "figure", "value"),
    [
        (["env.kwargs.fault=crash", "env.on_error=restart"], "length_mean", 5),
        (["env.kwargs.fault=empty c", "env.empty_mask=end_episode"], "length_mean", 3),
        (["env.info_keys=['seat']", "players.opponents=random"], "return/a", 17),
    ],
)
def test_the_settings_for_awkward_envs_hold_in_games(train, cli, tmp_path, settings, figure, value):
    train(f"env.id={GAMES}:Scripted", FEW, *settings)
    last = metrics(tmp_path)[-1]
    assert last[figure] == value and bool(last["env_restarts"]) == ("crash" in settings[0])
    cli("evaluate", tmp_path, "--episodes", 4, "--video", tmp_path / "game.txt")
    assert "a has 0" in (tmp_path / "game.txt").read_text()


def test_illegal_moves_are_counted_when_the_mask_is_off(train, tmp_path):
    train("env.id=pettingzoo:classic/tictactoe-v3", "env.mask=none", FEW)
    assert all(row["illegal_actions"] > 5 for row in metrics(tmp_path))


def test_a_project_for_games_still_trains_one_player(train, cli, tmp_path):
    assert "[players] has no effect" in train(FEW, "players.opponents=pool").err
    assert "Use --baseline" in cli("evaluate", tmp_path, "--against", "random", status=2).err
    assert "takes one player" in cli("imitate", "--teacher", f"{ENVS}:Toy", status=2).err
