"""RLlib, the network and `Agent` agree, on the configured env, core and algorithm."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytest

from masked_rnn.rllib.brief import brief_of
from masked_rnn.settings import Settings
from masked_rnn.settings.reader import as_table, build_settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.roles import join_roles
from masked_rnn.storage.policy import StoredPolicy
from masked_rnn.survey import survey_env

from .episodes import Episode, paying, recording_episodes, replay
from .examples import assert_close, scrambled_network
from .updates import Update, record_updates

_ENVS = 7  # like no other size, so that a mask that broadcasts shows
_SMALL = {
    "model.max_seq_len": 4,  # so that most sequences start in mid-episode
    "train.batch_size": 14 * _ENVS,
    "train.minibatch_size": 14 * _ENVS,
    "train.epochs": 1,
    "train.workers": 0,
    "train.gpus": 0,
    "train.precision": "fp32",
    "env.normalize_rewards": False,
    # These come after config.py. Nothing but an action's own reward moves the policy.
    "rllib.num_env_runners": 0,
    "rllib.lr": 0.0,
    "rllib.gamma": 0.0,
    "rllib.entropy_coeff": 0.0,
    "rllib.vf_loss_coeff": 0.0,
}
_LEARNING_RATE, _UPDATES = 1e-3, 3
_PAY = 10.0  # far more than the value function's error
_LEAST_VARIANCE = 0.1  # as from an even choice between paid and unpaid at one step in ten


class Frozen(NamedTuple):
    """Iterations with scrambled weights and a learning rate of 0."""

    policy: StoredPolicy
    updates: list[Update]
    first_updates: list[Update]
    first_episodes: list[Episode]


class _Wages(NamedTuple):
    pay: Callable[[np.ndarray], float]  # for an action
    expected: Callable[[np.ndarray], np.ndarray]  # by rows of logits, in terms that add up to it


class TrainingInvariants:
    """It takes the fixture `settings`, with the scope of the class or a wider one."""

    @pytest.fixture(scope="class")
    def algorithm(self, settings: Settings) -> Iterator[Any]:
        survey = survey_env(small := _small(settings))
        # Episodes are recorded from copies, so of a vector env each plays its first row.
        survey = replace(survey, is_vector=False, reach=survey.reach._replace(envs=0))
        if survey.layout.players:  # each seat's memory must also be safe from earlier copies
            small = _small(settings, {"players.opponents": "pool", "players.renew_steps": 100})
        with settings.project.without_other_frameworks():
            from masked_rnn.cluster.session import ray_session
            from masked_rnn.rllib.config import algorithm_config

            with ray_session():
                algorithm = algorithm_config(small, survey).build_algo()
                if settings.project.framework_name == "tensorflow":
                    from .tensorflow import trace_single_steps

                    trace_single_steps(algorithm.get_policy().model.network)
                yield algorithm
                algorithm.stop()

    @pytest.fixture(scope="class")
    def updates(self, algorithm: Any) -> list[Update]:
        return record_updates(algorithm)

    @pytest.fixture(scope="class")
    def frozen(self, algorithm: Any, updates: list[Update]) -> Frozen:
        brief, fresh = brief_of(algorithm.config), algorithm.snapshot(seconds=0)
        settings, layout, project = brief.settings, brief.survey.layout, algorithm.project
        networks = (scrambled_network(project, r.network_spec(settings)) for r in layout.roles)
        weights = join_roles(map(project.framework.get_weights, networks))
        algorithm.resume(replace(fresh, weights=weights))
        with recording_episodes() as episodes:
            _train(algorithm)
        first = len(updates) or 1  # APPO and IMPALA may not have made theirs yet
        while len(updates) <= first:
            _train(algorithm)
        policy = StoredPolicy(settings, layout, weights, fresh.statistics)
        return Frozen(policy, list(updates), updates[:first], episodes)

    @pytest.fixture(scope="class")
    def agents_logits(
        self, frozen: Frozen, tmp_path_factory: pytest.TempPathFactory
    ) -> dict[int, np.ndarray]:
        frozen.policy.save(folder := tmp_path_factory.mktemp("run"))
        stored = StoredPolicy.load(frozen.policy.settings.project, folder)
        return replay(stored, frozen.first_episodes)

    def test_the_learner_replays_what_the_sampler_did(self, frozen: Frozen) -> None:
        for update in frozen.updates:
            assert_close(update["learner_logp"], update["sampler_logp"])

    def test_agent_gives_the_logits_that_training_acted_on(
        self, frozen: Frozen, agents_logits: dict[int, np.ndarray]
    ) -> None:
        """From the env's own observations, and in a game from one seat's turns alone."""
        for update in frozen.first_updates:
            agents = agents_logits[update["role"]]
            # Minibatches are shuffled, so look for the step.
            for logits in update["sampler_logits"]:
                assert_close(agents[np.abs(agents - logits).max(axis=1).argmin()], logits)

    def test_a_short_run_learns_something_and_takes_no_illegal_action(
        self,
        algorithm: Any,
        updates: list[Update],
        frozen: Frozen,
        agents_logits: dict[int, np.ndarray],
    ) -> None:
        """No real task is learned so soon, so some actions are paid."""
        before = frozen.policy
        wages = None if before.layout.players else _wages(before.layout, agents_logits[0])
        if wages:  # or the optimiser's momentum would go on chasing the env's own rewards
            state = algorithm.snapshot(seconds=0)
            at_rest = {name: np.zeros_like(array) for name, array in state.optimizer.items()}
            algorithm.resume(replace(state, optimizer=at_rest))
        algorithm._decay_learning_rate = partial(algorithm._set_learning_rate, _LEARNING_RATE)
        wanted = len(updates) + _UPDATES
        with paying(wages.pay) if wages else nullcontext():
            while len(updates) < wanted:
                _train(algorithm)
        after = replace(before, weights=algorithm.snapshot(seconds=0).weights)
        moved = [name for name, w in before.weights.items() if (after.weights[name] != w).any()]
        assert moved, "training changed no weight"
        if wages:
            later = replay(after, frozen.first_episodes)[0]
            gain = wages.expected(later) - wages.expected(agents_logits[0])
            assert gain.sum() > 0.2 * np.abs(gain).sum(), "the policy did not move to what is paid"


def _small(settings: Settings, more: dict[str, Any] | None = None) -> Settings:
    """Without `[rllib]`, which could undo these. `check` tries that table."""
    changes = _SMALL | {"train.envs_per_worker": min(settings.train.envs_per_worker, _ENVS)}
    if settings.project.framework_name == "tensorflow":  # RLlib's traces outlast such a run
        changes["rllib.eager_tracing"] = False
    table: dict[str, Any] = as_table(settings) | {"rllib": {}}
    return build_settings(settings.project, table, changes | (more or {}))


def _train(algorithm: Any) -> None:
    """One iteration. The algorithm itself raises at a loss that is not finite."""
    summary = algorithm.train()["summary"]
    if brief_of(algorithm.config).settings.env.mask != "none":
        assert not summary["illegal_actions"]


def _wages(layout: Layout, logits: np.ndarray) -> _Wages | None:
    """On one axis, for even choices or high values. None if the masks left too little to choose.

    A row's place means nothing to the network, so of a pick, the further actions are paid.
    """
    actions = layout.actions
    if not actions.choices:
        return _Wages(lambda action: _PAY * np.clip(action[0], -1, 1), lambda rows: rows[:, 0])
    worth = [(-1.0) ** np.arange(size) for size in actions.choices]
    for part, columns in actions.columns.items():
        for axis, name in enumerate(part.picks, columns.start):
            if name:
                worth[axis] = np.ones(len(worth[axis]))
                worth[axis][part.offset : part.offset + layout.named_sets[name].shape[0]] = -1

    def by_choice(axis: int, rows: np.ndarray) -> np.ndarray:
        by_axis = np.split(actions.probabilities(rows), actions.offsets[1:], axis=1)
        return by_axis[axis] * worth[axis]

    variances = [1 - np.mean(by_choice(a, logits).sum(axis=1) ** 2) for a in range(len(worth))]
    if variances[axis := int(np.argmax(variances))] < _LEAST_VARIANCE:
        return None
    return _Wages(lambda action: _PAY * worth[axis][int(action[axis])], partial(by_choice, axis))
