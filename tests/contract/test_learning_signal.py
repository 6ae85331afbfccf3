"""What reaches the loss is right."""

import os
from dataclasses import replace

import numpy as np
import pytest

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.rllib.brief import brief_of
from masked_rnn.testing.updates import record_updates

from envs import Sparse
from helpers import ENVS
from policies import PROJECT, Agent, load_policy

PREVIOUS = ["model.prev_action=true", "model.prev_reward=true"]
COUNTER = [
    f"env.id={ENVS}:Counter",
    "env.mask=none",
    "env.normalize_observations=false",
    "env.normalize_rewards=false",
    "train.lr=0",
    "train.gamma=0.5",
    "train.entropy=0",
]


@pytest.mark.parametrize(
    "overrides",
    [
        ["train.algorithm=ppo", "model.core=lstm", "env.kwargs.rich=true"],
        ["train.algorithm=appo", "model.core=attention", "env.kwargs.actions=multi"],
        [
            "train.algorithm=impala",
            "model.core=gru",
            "env.kwargs.source=method",
            "env.kwargs.rich=true",
        ],
    ],
    ids=lambda overrides: overrides[0],
)
@pytest.mark.torch_old
@pytest.mark.tensorflow
def test_replay_is_exact_with_three_envs_on_a_remote_runner(build, overrides):
    """By default Toy's keys are unsorted and of one shape. If they swap, it raises."""
    algorithm = build("train.lr=0", "train.workers=1", *PREVIOUS, *overrides)
    updates = record_updates(algorithm)
    while len(updates) < 6:
        summary = algorithm.train()["summary"]
        assert summary["illegal_actions"] == 0
    for update in list(updates):
        np.testing.assert_allclose(update["learner_logp"], update["sampler_logp"], atol=1e-5)
    assert any(update["states"].any() for update in updates), "none started in mid-episode"
    assert algorithm.statistics.observations["prev_reward"].count > 300, (
        "the normaliser has moved meanwhile"
    )


def test_a_critic_key_trains_the_value_and_agent_does_without(train, cli, tmp_path):
    train(
        f"env.id={ENVS}:Sparse",
        "env.kwargs={secret=true,small=true}",
        'env.critic_keys=["secret"]',
        "env.channels_first=true",
    )
    assert load_policy(tmp_path).weights["critic_trunk.dense.0.bias"].any()
    cli("evaluate", tmp_path, "--episodes", 1)
    observation, info = Sparse(small=True).reset(seed=0)
    assert Agent.load(tmp_path).act(observation, info=info) in (0, 2)


def counter_values(algorithm):
    """The values of Counter's four observations."""
    brief = brief_of(algorithm.config)
    network = PROJECT.network(brief.survey.layout.network_spec(brief.settings))
    PROJECT.framework.set_weights(network, algorithm.snapshot(0).weights)
    observations = np.float32([[[step, 1, 1] for step in range(4)]])
    forward = PROJECT.framework.numpy_forward(network)
    return forward(observations, np.zeros((1, network.state_size), np.float32))[1][0]


def targets_by_hand(values, ending, decay):
    following = values[3] if ending == "truncated" else 0.0
    advantage, targets = 0.0, []
    for step in (2, 1, 0):
        advantage = 1 + 0.5 * following - values[step] + 0.5 * decay * advantage
        following = values[step]
        targets.insert(0, values[step] + advantage)
    return np.array(targets)


@pytest.mark.parametrize("ending", ["terminated", "truncated", "both"])
@pytest.mark.torch_old
def test_ppo_value_targets_agree_with_a_calculation_by_hand(build, ending):
    algorithm = build(
        *COUNTER, f"env.kwargs.ending={ending}", "train.batch_size=99", "train.minibatch_size=99"
    )
    values = counter_values(algorithm)
    errors = values[:3] - targets_by_hand(values, ending, decay=0.95)
    assert algorithm.train()["summary"]["value_loss"] == pytest.approx((errors**2).mean(), rel=1e-4)


@pytest.mark.parametrize(
    "ending", ["terminated", pytest.param("truncated", marks=pytest.mark.tensorflow)]
)
@pytest.mark.torch_old
def test_vtrace_bootstraps_at_a_truncation_and_never_from_padding(build, ending):
    """Episodes of 3 steps in sequences of 2, so that every second sequence is padded."""
    settings = ["train.algorithm=appo", "model.max_seq_len=2", "train.minibatch_size=18"]
    algorithm = build(*COUNTER, f"env.kwargs.ending={ending}", *settings)
    values = counter_values(algorithm)
    targets = targets_by_hand(values, ending, decay=1.0)
    # A sequence that ends in mid-episode bootstraps from the next step's value.
    targets[1] = 1 + 0.5 * values[2]
    targets[0] = 1 + 0.5 * targets[1]
    summary = {}
    while "value_loss" not in summary:
        summary = algorithm.train()["summary"]
    assert summary["value_loss"] == pytest.approx(
        0.5 * ((values[:3] - targets) ** 2).mean(), rel=1e-4
    )


@pytest.mark.torch_old
@pytest.mark.tensorflow
def test_the_anchor_holds_a_sure_action_and_no_other(build):
    """A large entropy bonus pulls the chance toward a half. Episodes of 3 steps leave padding."""

    def chance_after(chance, anchor):
        pull = "train.entropy=5", "train.lr=0.1", "train.epochs=8", "model.max_seq_len=2"
        algorithm = build(*COUNTER, "env.kwargs.ending=terminated", *pull, f"train.anchor={anchor}")
        fresh = algorithm.snapshot(0)
        weights = {name: 0 * x for name, x in fresh.weights.items()}  # only the biases can learn
        weights["policy.bias"] = np.log(np.float32([chance, 1 - chance]))
        algorithm.resume(replace(fresh, weights=weights))
        algorithm.train()
        odds = np.exp(algorithm.snapshot(0).weights["policy.bias"])
        return odds[0] / odds.sum()

    assert chance_after(0.95, 0) < 0.6 < 0.7 < chance_after(0.95, 500) < 0.9
    assert chance_after(0.75, 500) < 0.6


def test_rllibs_own_evaluation_is_masked_and_unscaled(build):
    evaluation = ["rllib.evaluation_interval=1", "rllib.evaluation_duration=6"]
    algorithm = build(
        f"env.id={ENVS}:Lookup",
        'env.obs_key=the "eye"',
        'env.ignore_keys=["{{ clock }}"]',
        *evaluation,
    )
    results = algorithm.train()["evaluation"]["env_runners"]
    assert {results["episode_return_min"], results["episode_return_max"]} <= {0.0, 1.0}


@pytest.mark.torch_old
@pytest.mark.tensorflow
def test_rllibs_own_checkpoint_keeps_the_statistics_at_a_relative_path(build, tmp_path):
    first, second = build(), build("train.seed=1")
    first.train()
    relative = os.path.relpath(tmp_path)
    first.save(relative)
    second.restore(relative)
    saved, restored = first.snapshot(0), second.snapshot(0)
    np.testing.assert_equal(restored.weights, saved.weights)
    np.testing.assert_equal(restored.statistics.to_arrays(), saved.statistics.to_arrays())


@pytest.mark.parametrize("name", [pytest.param("ppo", marks=pytest.mark.tensorflow), "impala"])
@pytest.mark.torch_old
def test_the_learning_rate_falls_to_its_final_share(build, name):
    algorithm = build(f"train.algorithm={name}", "train.steps=90", "train.final_lr_share=0")
    weights = [algorithm.snapshot(0).weights["value.bias"]]
    for _ in range(2):  # the first iteration uses up the steps
        algorithm.train()
        weights.append(algorithm.snapshot(0).weights["value.bias"])
    assert weights[0] != weights[1] == weights[2]


@pytest.mark.torch_old
def test_runs_with_neighbouring_seeds_share_no_env_seed(build, monkeypatch):
    reset, seeds = CanonicalEnv.restart, []

    def recording(env, seed=None):
        seeds.append(seed)
        return reset(env, seed)

    def start_recording(config):  # after the survey, which plays one env
        monkeypatch.setattr(CanonicalEnv, "restart", recording)

    for seed in range(3):
        build(f"train.seed={seed}", change=start_recording).train()
        monkeypatch.setattr(CanonicalEnv, "restart", reset)
    given = [seed for seed in seeds if seed is not None]
    assert len(set(given)) == len(given) == 9
