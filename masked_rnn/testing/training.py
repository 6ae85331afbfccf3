"""RLlib, the network and `Agent` agree, on the configured env, core and algorithm."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

from masked_rnn.settings import Settings
from masked_rnn.settings.reader import as_table, build_settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.roles import join_roles
from masked_rnn.storage.policy import StoredPolicy
from masked_rnn.survey import survey_env

from .episodes import Episode, recording_episodes, replay
from .examples import assert_close, scrambled_network
from .updates import Update, record_updates

# Sequences this short mostly start in mid-episode, and three envs show a mask that broadcasts.
SMALL = [
    "model.max_seq_len=4",
    "train.workers=0",
    "train.envs_per_worker=3",
    "train.batch_size=96",
    "train.minibatch_size=48",
    "train.epochs=1",
]
_STEPS = 600


class Frozen(NamedTuple):
    """Iterations with scrambled weights and a learning rate of 0."""

    policy: StoredPolicy
    updates: list[Update]
    first_updates: list[Update]
    first_episodes: list[Episode]


class TrainingInvariants:
    """It takes the fixture `settings`, with the scope of the class or a wider one."""

    @pytest.fixture(scope="class")
    def frozen(self, settings: Settings) -> Frozen:
        with _algorithm(settings, "train.lr=0", "players.opponents=self") as algorithm:
            policy, project = _policy_of(algorithm), settings.project
            specs = (role.network_spec(policy.settings) for role in policy.layout.roles)
            networks = (scrambled_network(project, spec) for spec in specs)
            weights = join_roles(map(project.framework.get_weights, networks))
            algorithm.resume(replace(algorithm.snapshot(seconds=0), weights=weights))
            updates = record_updates(algorithm)
            with recording_episodes() as episodes:
                algorithm.train()
            first = len(updates) or 1  # APPO and IMPALA may not have made theirs yet
            while len(updates) <= first:
                algorithm.train()
        return Frozen(replace(policy, weights=weights), updates, updates[:first], episodes)

    def test_the_learner_replays_what_the_sampler_did(self, frozen: Frozen) -> None:
        assert frozen.updates
        for update in frozen.updates:
            assert_close(update["learner_logp"], update["sampler_logp"])

    def test_agent_gives_the_logits_that_training_acted_on(
        self, frozen: Frozen, tmp_path: Path
    ) -> None:
        """From the env's own observations, and in a game from one seat's turns alone."""
        frozen.policy.save(tmp_path)
        stored = StoredPolicy.load(frozen.policy.settings.project, tmp_path)
        by_role = replay(stored, frozen.first_episodes)
        for update in frozen.first_updates:
            agents = by_role[update["role"]]
            for logits in update[
                "sampler_logits"
            ]:  # minibatches are shuffled, so look for the step
                assert_close(agents[np.abs(agents - logits).max(axis=1).argmin()], logits)

    def test_a_short_run_learns_something_and_takes_no_illegal_action(
        self, settings: Settings, frozen: Frozen
    ) -> None:
        """No real task is learned so soon, so some actions are paid. A game plays its own pool."""
        layout = frozen.policy.layout
        if layout.players:
            with _algorithm(
                settings, "players.opponents=pool", "players.renew_steps=100"
            ) as algorithm:
                _train_legally(algorithm)
            return
        pay, expected_pay = _wages(layout, frozen.first_episodes)
        greedy = "train.gamma=0", "train.entropy=0", "train.lr=3e-3", "train.epochs=4"
        with _algorithm(settings, *greedy) as algorithm, recording_episodes(pay) as episodes:
            fresh = _policy_of(algorithm).weights
            _train_legally(algorithm)
            trained = _policy_of(algorithm)
        before, after = (
            np.array(list(map(expected_pay, replay(policy, episodes)[0])))
            for policy in (replace(trained, weights=fresh), trained)
        )
        gain = after - before
        assert gain.sum() > 0.2 * np.abs(gain).sum(), "the policy did not move to what is paid"


@contextmanager
def _algorithm(settings: Settings, *overrides: str) -> Iterator[Any]:
    project = settings.project
    if project.framework_name == "tensorflow":  # to trace takes longer than so short a run
        overrides += ("rllib.eager_tracing=false",)
    small = build_settings(
        project, as_table(settings), [*SMALL, f"train.steps={_STEPS}", *overrides]
    )
    with project.without_other_frameworks():
        from masked_rnn.rllib.config import algorithm_config

        algorithm = algorithm_config(small, survey_env(small)).build_algo()
    try:
        yield algorithm
    finally:
        algorithm.stop()


def _policy_of(algorithm: Any) -> StoredPolicy:
    brief, state = algorithm.config.env_config, algorithm.snapshot(seconds=0)
    return StoredPolicy(brief["settings"], brief["survey"].layout, state.weights, state.statistics)


def _train_legally(algorithm: Any) -> None:
    while algorithm.steps < _STEPS:
        summary = algorithm.train()["summary"]
        assert not summary["illegal_actions"]
    assert np.isfinite(summary["loss"])


def _wages(
    layout: Layout, episodes: list[Episode]
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The pay for an action, and what logits can expect: on one axis, for even choices or high values.

    A row's place means nothing to the network, so of a pick, the further actions are paid.
    """
    actions = layout.actions
    if not actions.choices:
        return lambda action: float(np.clip(action[0], -1, 1)), lambda logits: logits[0]
    worth = [(-1.0) ** np.arange(size) for size in actions.choices]
    for part, columns in actions.columns.items():
        for axis, name in enumerate(part.picks, columns.start):
            if name:
                rows = layout.named_sets[name].shape[0]
                worth[axis] = np.sign(np.arange(len(worth[axis])) + 0.5 - rows)
    taken = np.array([action for episode in episodes for _, action in episode.steps])
    spreads = [own[taken[:, axis].astype(int)].std() for axis, own in enumerate(worth)]
    axis = int(np.argmax(spreads))  # where the mask leaves a choice
    if not spreads[axis]:
        pytest.skip("every action that was legal picks a row")

    def expected(logits: np.ndarray) -> np.ndarray:
        return np.split(actions.probabilities(logits), actions.offsets[1:])[axis] * worth[axis]

    return lambda action: float(worth[axis][int(action[axis])]), expected
