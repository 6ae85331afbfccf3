"""PPO for games: a module for each role, and the earlier copies that self-play needs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.policy.policy import PolicySpec

from masked_rnn.errors import UserError
from masked_rnn.judging.opponents import opponent_in_training
from masked_rnn.rllib.brief import brief_of
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.roles import under
from masked_rnn.steps.statistics import Statistics
from masked_rnn.storage.checkpoint import Checkpoint
from masked_rnn.storage.files import Arrays
from masked_rnn.storage.policy import StoredPolicy

from .algorithms import NewStack, module_spec
from .batched import batched_training_step, needs_stock_runner
from .game_runner import GameRunner
from .magnet import MagnetLearner

_COPY = "copy "  # in a checkpoint, before the step count of each
_MOST_REPORTED = 16  # players, whose returns go into the metrics one by one
_NO_SPACE: Any = spaces.Discrete(1)  # RLlib wants one, but no connector sees an observation


def configure(config: Any, settings: Settings, layout: Layout) -> None:
    brief_of(config).opponent = opponent_in_training(settings, layout)
    roles = {f"role_{index}": role for index, role in enumerate(layout.roles)}
    actions = {name: role.actions.network_space for name, role in roles.items()}
    modules = {
        name: module_spec(settings, role.network_spec(settings)) for name, role in roles.items()
    }
    config.algo_class, config.env = SelfPlay, None
    config.environment(
        observation_space=spaces.Dict(dict.fromkeys(roles, _NO_SPACE)),
        action_space=spaces.Dict(actions),
    )
    config.multi_agent(
        policies={name: PolicySpec(None, _NO_SPACE, actions[name]) for name in roles},
        policy_mapping_fn=lambda name, *_, **__: name,
    )
    config.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
    config.env_runners(env_runner_cls=GameRunner)
    config.learners(learner_class=MagnetLearner)


def refuse_what_cannot_work(config: Any) -> None:
    if config.evaluation_interval:
        raise UserError("In a game, RLlib's evaluation cannot run. Use [eval] in its place.")
    if reason := needs_stock_runner(config):
        raise UserError(f"A game has no RLlib episodes, which {reason} needs. Remove it.")


class SelfPlay(NewStack, PPO):
    def setup(self, config: Any) -> None:
        refuse_what_cannot_work(self.config)
        super().setup(config)
        self._settings: Settings = brief_of(self.config).settings
        self._layout: Layout = brief_of(self.config).survey.layout
        players = [player for role in self._layout.roles for player in role.players]
        self._info_names += [f"return/{p}" for p in players if len(players) <= _MOST_REPORTED]
        # By step count. The latest is the magnet, and all are the pool.
        self.copies: dict[int, StoredPolicy] = {}

    def training_step(self) -> None:
        players, train = self._settings.players, self._settings.train
        if not self.copies or self.steps >= max(self.copies) + players.renew_steps:
            weights = self._get_learner_state()[0]
            copy = StoredPolicy(self._settings, self._layout, weights, self.statistics)
            self._keep(self.copies | {self.steps: copy})
        if players.opponents == "pool":
            pool = list(self.copies.values())
            chosen = np.random.default_rng([train.seed, self.steps]).integers(len(pool))
            self._call_envs(self.env_runner_group, "oppose", pool[chosen])
        share = np.interp(self.steps, [0, train.steps], [1.0, players.final_entropy_share])
        bonus = players.bonus_share * players.extra_entropy * float(share)
        self.learner_group.foreach_learner(lambda learner: setattr(learner, "extra_entropy", bonus))
        batched_training_step(self)

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        raise UserError("In a game, RLlib's evaluation cannot run. Use [eval] or `evaluate`.")

    def snapshot(self, seconds: float) -> Checkpoint:
        state = super().snapshot(seconds)
        return replace(state, optimizer=state.optimizer | self._copies_as_arrays())

    def resume(self, checkpoint: Checkpoint) -> None:
        super().resume(checkpoint)
        self._restore_copies(checkpoint.optimizer)

    def _is_batched(self) -> bool:
        return True

    def _own_state(self) -> dict[str, Any]:
        return super()._own_state() | {"copies": self._copies_as_arrays()}

    def _set_own_state(self, groups: Mapping[str, Arrays]) -> None:
        super()._set_own_state(groups)
        self._restore_copies(groups.get("copies", {}))

    def _brief_runners(self, group: Any) -> None:
        if opponent := brief_of(self.config).opponent:
            self._call_envs(group, "oppose", opponent)
        super()._brief_runners(group)

    def _keep(self, copies: dict[int, StoredPolicy]) -> None:
        players = self._settings.players
        count = players.pool_size if players.opponents == "pool" else 1
        self.copies = {steps: copies[steps] for steps in sorted(copies)[-count:]}
        if self.copies:
            weights = self.copies[max(self.copies)].weights
            for outcome in self.learner_group.foreach_learner(
                lambda each: each.set_magnet(weights)
            ):
                outcome.get()

    def _copies_as_arrays(self) -> Arrays:
        return {
            f"{_COPY}{steps}/{group}/{name}": array
            for steps, copy in self.copies.items()
            for group, arrays in (
                ("weights", copy.weights),
                ("statistics", copy.statistics.to_arrays()),
            )
            for name, array in arrays.items()
        }

    def _restore_copies(self, arrays: Arrays) -> None:
        copies = {}
        for steps in {name.partition("/")[0] for name in under(arrays, _COPY)}:
            weights, statistics = (
                under(arrays, f"{_COPY}{steps}/{g}/") for g in ("weights", "statistics")
            )
            restored = Statistics.from_arrays(statistics, self._layout)
            copies[int(steps)] = StoredPolicy(self._settings, self._layout, weights, restored)
        self._keep(copies)

    def _share_statistics(self) -> None:
        self._call_envs(self.env_runner_group, "supervise", self.statistics)

    @staticmethod
    def _env_caller(method: str, args: tuple[Any, ...]) -> Callable[[Any], list[Any]]:
        return lambda runner: [getattr(runner, method)(*args)]
