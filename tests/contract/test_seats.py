"""Each seat's rewards, memory and value targets, against calculations by hand."""

import math

import numpy as np
import pytest
import torch

from masked_rnn.agent import load_network
from masked_rnn.games.trajectories import RolloutBuffer
from masked_rnn.rllib.brief import brief_of
from masked_rnn.storage.policy import StoredPolicy
from masked_rnn.testing.updates import record_updates
from masked_rnn.torch.distributions import Choices

from games import view
from helpers import GAMES

PLAYERS = "multi"
GAMMA, LAMBDA = 0.9, 0.8
PLAIN = [
    "env.normalize_observations=false",
    "env.normalize_rewards=false",
    "model.prev_action=true",
    "model.prev_reward=true",
    "model.max_seq_len=2",
    "train.envs_per_worker=1",
    "train.minibatch_size=2",
    f"train.gamma={GAMMA}",
    f"rllib.lambda_={LAMBDA}",
]
# For each turn of a player: its tick, and the reward since the turn before. The last is no decision.
TURNS = {
    "a": [(0, 0), (1, 0), (4, 2 + 3 + 5), (5, 7)],
    "b": [(2, 1), (4, 4 + 6)],
    "c": [(3, 0), (5, 8)],
}


def policy_of(algorithm):
    settings, survey = brief_of(algorithm.config).for_the_env({})
    return StoredPolicy(
        settings, survey.layout, algorithm.snapshot(0).weights, algorithm.statistics
    )


def by_hand(network, player):
    """The memory before each turn, and the value at each."""
    state, states, values, taken = torch.zeros(1, network.state_size), [], [], 0
    for tick, reward in TURNS[player]:
        seen = view(tick, player)
        step = {"obs/observation": seen["observation"], "mask": seen["action_mask"]}
        step |= {"prev_reward": np.float32([reward]), "prev_action": [taken]}
        states.append(state[0].numpy())
        with torch.no_grad():
            _, value, state = network(
                {n: torch.tensor(x)[None, None] for n, x in step.items()}, state
            )
        values.append(value.item())
        taken = tick % 3 + 1
    return states, values


def decisions_in(batch):
    """By player and tick."""
    firsts = dict(zip(np.cumsum([0, *batch["seq_lens"]]), batch["state_in"], strict=False))
    return [
        (
            ("abc"[int(seat)], int(tick)),
            batch["rewards"][row],
            batch["value_targets"][row],
            firsts.get(row),
        )
        for row, (tick, seat, _) in enumerate(batch["obs"]["obs/observation"])
    ]


@pytest.mark.parametrize("core", ["lstm", "gru", "attention", "ffm", "none"])
@pytest.mark.parametrize("game", ["Scripted", "scripted_for_rllib"])
def test_three_players_worked_out_by_hand(build, game, core):
    algorithm = build(f"env.id={GAMES}:{game}", f"model.core={core}", "train.batch_size=5", *PLAIN)
    network = load_network(policy_of(algorithm))
    (a_states, a), (b_states, _), (c_states, c) = (by_hand(network, player) for player in "abc")
    third = 7  # terminated
    second = 10 + GAMMA * ((1 - LAMBDA) * a[2] + LAMBDA * third)
    first = 0 + GAMMA * ((1 - LAMBDA) * a[1] + LAMBDA * second)
    expected = [
        (("a", 0), 0, first, a_states[0]),
        (("a", 1), 10, second, None),
        (("a", 4), 7, third, a_states[2]),
        (("b", 2), 10, 10, b_states[0]),
        (("c", 3), 8, 8 + GAMMA * c[1], c_states[0]),  # truncated
    ]
    for _episode in range(2):
        found = decisions_in(algorithm.env_runner.sample_sequences()["role_0"])
        assert [row[:2] for row in found] == [row[:2] for row in expected]
        for (*_, target, state), (*_, right_target, right_state) in zip(
            found, expected, strict=True
        ):
            assert target == pytest.approx(right_target, abs=1e-4)
            assert state is right_state is None or np.allclose(state, right_state, atol=1e-5)
    episodes = algorithm.env_runner.collect().episodes
    returns = {"return/a": 17, "return/b": 11, "return/c": 8, "return/d": 9}
    assert episodes == [{"return": 45 / 4, "length": 5, "dead_end": False} | returns] * 2


def test_a_decision_that_waits_for_its_reward_joins_the_next_batch(build):
    algorithm = build(f"env.id={GAMES}:Scripted", "train.batch_size=2", *PLAIN)
    states, values = by_hand(load_network(policy_of(algorithm)), "a")
    sample = algorithm.env_runner.sample_sequences
    first, second = (decisions_in(sample()["role_0"]) for _ in range(2))
    assert [row[0] for row in first] == [("a", 0), ("b", 2)]
    assert first[0][2] == pytest.approx(GAMMA * values[1], abs=1e-4)
    assert [row[:2] for row in second] == [(("a", 1), 10), (("a", 4), 7), (("c", 3), 8)]
    np.testing.assert_allclose(second[0][3], states[1], atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_no_decision_is_lost_or_repeated_however_batches_fall(seed):
    rng, buffer, seats = np.random.default_rng(seed), RolloutBuffer(1, 3), {}
    drained, finished = [], []
    for number in range(300):
        seat = (
            seats[name]
            if (name := rng.integers(4)) in seats
            else seats.setdefault(name, [buffer.begin(), 0])
        )
        trajectory, before = seat
        tick = {"number": np.array([number]), "before": np.array([before]), "values": np.zeros(1)}
        buffer.add([trajectory], [before], tick, np.float32([[number]]))  # each pays its own number
        seat[1] = number
        if rng.random() < 0.1:
            buffer.finish(seats.pop(name)[0], number, 0.0)
        finished.append(number)
        if buffer.complete and rng.random() < 0.1:
            drained.append(buffer.drain(np.asarray, 1.0, 1.0))
    for trajectory, number in seats.values():
        buffer.finish(trajectory, number, 0.0)
    drained.append(buffer.drain(np.asarray, 1.0, 1.0))
    assert sorted(np.concatenate([batch["number"] for batch in drained])) == finished
    for batch in drained:
        assert (batch["rewards"] == batch["number"]).all() and batch["seq_lens"].max() <= 3
        firsts = np.cumsum([0, *batch["seq_lens"][:-1]])
        assert (batch["state_in"][:, 0] == batch["before"][firsts]).all()


def test_what_one_seat_sees_changes_no_other_seats_logits(build):
    def logits(secret):
        kwargs = f"env.kwargs={{secret = {secret}, free = true}}"
        keeping_logits = "rllib.explore=false", "rllib.use_kl_loss=true"
        algorithm = build(f"env.id={GAMES}:Scripted", kwargs, *PLAIN[:4], *keeping_logits)
        batch = algorithm.env_runner.sample_sequences()["role_0"]
        return batch["action_dist_inputs"], batch["obs"]["obs/observation"][:, 1] == 1

    (plain, is_b), (changed, _) = logits(0.0), logits(5.0)
    assert (plain[~is_b] == changed[~is_b]).all()
    assert (plain[is_b] != changed[is_b]).any(axis=1).all()


def test_players_who_move_at_once_join_and_leave_with_spaces_of_their_own(build):
    algorithm = build(f"env.id={GAMES}:Relay", "train.batch_size=6", *PLAIN)
    assert [role.players for role in policy_of(algorithm).layout.roles] == [("a", "b"), ("c",)]
    batches = algorithm.env_runner.sample_sequences()
    assert batches["role_0"]["rewards"].tolist() == [10, 20, 30, 11]
    assert batches["role_1"]["rewards"].tolist() == [22, 32]
    assert batches["role_1"]["obs"]["prev_reward"].tolist() == [[12], [22]]
    assert batches["role_0"]["value_targets"][-1] == pytest.approx(11)  # b is terminated
    assert batches["role_0"]["value_targets"][-2] != pytest.approx(30)  # a is only truncated


def test_a_time_limit_pays_those_who_wait(build):
    algorithm = build(
        f"env.id={GAMES}:Scripted", "env.max_episode_steps=3", "train.batch_size=3", *PLAIN
    )
    found = decisions_in(algorithm.env_runner.sample_sequences()["role_0"])
    assert [row[:2] for row in found] == [(("a", 0), 0), (("a", 1), 2 + 3), (("b", 2), 4)]
    assert all(target != pytest.approx(reward) for _, reward, target, _ in found)


@pytest.mark.parametrize(
    "game", ["Sacrifice", "sacrifice_in_turns", "SacrificeForRLlib", "SacrificeInTuples"]
)
def test_a_reward_after_a_players_end_goes_to_its_last_decision(build, game):
    forced = f"env.id={GAMES}:{game}", "env.kwargs.forced=true"
    runner = build(
        *forced, *PLAIN, "train.batch_size=2", "rllib.rollout_fragment_length=1"
    ).env_runner
    first, last = (runner.sample_sequences()["role_0"] for _ in range(2))
    assert first["obs"]["obs"].tolist() == [[0]], "a has fallen, and its decision waits"
    assert last["obs"]["obs"].tolist() == [[10], [1], [2]]
    assert last["rewards"].tolist() == pytest.approx([GAMMA**2 * 10, 0, 10])
    assert runner.collect().episodes[0]["return"] == 10


def test_a_dead_end_is_paid_to_the_player_who_is_stuck(build):
    stuck = "env.kwargs.fault=stuck a", "env.empty_mask=end_episode", "env.dead_end_reward=-100"
    runner = build(f"env.id={GAMES}:Scripted", *stuck, "train.batch_size=4", *PLAIN).env_runner
    found = decisions_in(runner.sample_sequences()["role_0"])
    assert [row[:2] for row in found[1:]] == [(("a", 1), -90), (("b", 2), 10), (("c", 3), 0)]
    (episode,) = runner.collect().episodes
    assert episode["dead_end"] and (episode["return/a"], episode["return/b"]) == (-90, 11)


def duel(turns):
    return [
        f"env.id={GAMES}:MaskedHunt",
        f"env.kwargs={{numbers = 5, length = {turns}, share = -1}}",
    ]


@pytest.mark.parametrize(
    ("settings", "lambda_", "value_weight", "renew_steps"),
    [
        (duel(1), 0.95, 0.5, 25_000),
        (duel(4), 0.95, 0.5, 100_000),
        (duel(16), 0.5, 0.1, 100_000),
        ([*duel(16), 'players.teams=[["a", "b"]]'], 0.95, 0.5, 100_000),
        ([*duel(16), "train.gae_lambda=0.7", "train.value_weight=3"], 0.7, 3, 100_000),
        ([*duel(16), "rllib.lambda_=1", "rllib.vf_loss_coeff=2", "players.renew_steps=7"], 1, 2, 7),
    ],
)
def test_the_defaults_suit_a_games_length(build, settings, lambda_, value_weight, renew_steps):
    algorithm = build(*settings)
    assert (algorithm.config.lambda_, algorithm.config.vf_loss_coeff) == (lambda_, value_weight)
    for steps, magnet in ((0, 0), (renew_steps - 1, 0), (renew_steps, renew_steps)):
        algorithm.steps = steps
        algorithm.train()
        assert max(algorithm.copies) == magnet


@pytest.mark.parametrize(
    ("game", "share", "of_bonus"),
    [
        (duel(1), 1, 0.5),
        (duel(2), 1, 1),
        (duel(8), 2.5 / 8, 2.5 / 8),
        ([f"env.id={GAMES}:Hunt", "env.kwargs={numbers = 5, length = 8}"], 0.1, 0.1),  # one team
    ],
)
def test_the_loss_gains_the_kl_to_the_magnet_and_the_falling_bonus(build, game, share, of_bonus):
    settings = (
        *game,
        "train.lr=0",
        "train.steps=1000",
        "players.extra_entropy=0.5",
        "players.final_entropy_share=0.25",
    )
    algorithm = build(*settings, "train.minibatch_size=96", "players.kl=2", "train.entropy=0")
    algorithm.train()
    learner = algorithm.learner_group._learner
    uniform = algorithm.snapshot(0).weights
    learner.set_magnet({name: x * (not name.startswith("policy")) for name, x in uniform.items()})
    updates, totals, total_loss = record_updates(algorithm), [], learner.compute_losses

    def recording(**kwargs):
        totals.append((losses := total_loss(**kwargs))["role_0"].item())
        return losses

    learner.compute_losses, bonus = recording, 0.5 * (1 - 0.75 * algorithm.steps / 1000)
    summary = algorithm.train()["summary"]
    logits = torch.tensor(updates[0]["sampler_logits"])
    entropy = Choices(logits, [5]).entropy().mean().item()
    distance = (logits > -1e3).sum(dim=1).log().mean().item() - entropy
    assert summary["magnet_kl"] == pytest.approx(distance, abs=1e-4) and distance > 0.01
    # In a short contest it is half the KL from random legal play, and otherwise the entropy.
    from_random = -math.log(4) - logits[:, :4].log_softmax(dim=1).mean().item()
    mixing = -from_random / 2 if share == 1 else entropy
    ppo = summary["policy_loss"] + algorithm.config.vf_loss_coeff * summary["value_loss"]
    assert totals == [
        pytest.approx(ppo + share * 2 * distance - of_bonus * bonus * mixing, abs=1e-4)
    ]


def test_two_learners_share_a_game(build):
    game = f"env.id={GAMES}:Scripted", "env.kwargs={free = true}"
    algorithm = build(*game, "train.gpus=2", "rllib.num_gpus_per_learner=0")
    before = algorithm.snapshot(0).weights["policy.weight"]
    assert "magnet_kl" in algorithm.train()["summary"]
    weights = algorithm.learner_group.foreach_learner(
        lambda learner: learner.roles()[0][0].network.policy.weight.numpy(force=True)
    )
    one, other = (outcome.get() for outcome in weights)
    assert np.array_equal(one, other) and not np.array_equal(one, before)
