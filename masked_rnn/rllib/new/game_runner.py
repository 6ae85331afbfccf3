"""An env runner for games. RLlib's own crashes on turns with memory, so only its upkeep is used."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.utils import metrics as keys

from masked_rnn.cluster.worker_notes import send_notes
from masked_rnn.envs.context import Place
from masked_rnn.envs.copies import copy_failed
from masked_rnn.envs.seeds import training_seed
from masked_rnn.errors import EnvError, UserError
from masked_rnn.games.roles import Cast
from masked_rnn.games.table import GameSeat, Lineup, Table
from masked_rnn.games.trajectories import RolloutBuffer
from masked_rnn.games.turn_taking import play_a_turn
from masked_rnn.judging.opponents import Opponent, as_player, sides_of
from masked_rnn.judging.players import Player
from masked_rnn.rllib.brief import brief_of
from masked_rnn.rllib.env_batch import Tally
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.steps.statistics import Statistics
from masked_rnn.torch.transfer import to_device, to_host

POOL_SHARE = 0.5  # of the episodes; in the others the policy plays itself


class GameRunner(MultiAgentEnvRunner):
    def __init__(self, config: Any, **kwargs: Any) -> None:
        self._settings, survey = brief_of(config).for_the_env(config.env_config)
        self._layout = survey.layout
        self._cast = Cast(self._settings, self._layout)
        self._cast.pays_late = survey.pays_late
        self._sides = sides_of(self._layout, self._settings)
        self._tables: list[Table] = []
        self._tally = Tally()
        self._opponent: Player | None = None
        self._buffers: list[RolloutBuffer] = []
        self._starts = 0
        whole = config.observation_space, config.action_space
        spaces = {name: (whole[0][name], whole[1][name]) for name in config.policies}
        kwargs["spaces"] = spaces | {INPUT_ENV_SPACES: whole, INPUT_ENV_SINGLE_SPACES: whole}
        super().__init__(config, **kwargs)

    def make_env(self) -> None:
        """A fault waits for `collect`: if it were raised, RLlib would restart the worker and go on."""
        worker = self.worker_index or 0
        if worker:
            send_notes(self._settings.project.package)
        self.stop()  # a callback may call this again
        self._tables, self._buffers = [], []
        try:
            for index in range(self.config.num_envs_per_env_runner):
                place = Place(worker, index, self.config.num_env_runners)
                self._tables.append(Table(self._settings, self._cast, place=place))
        except UserError as fault:
            is_failure = isinstance(fault, EnvError)
            self._tally.fault = copy_failed(fault, self._settings) if is_failure else fault

    def supervise(self, statistics: Statistics) -> None:
        roles = zip(self._layout.roles, statistics.roles, strict=True)
        self._normalizers = [Normalizer(role, self._settings.env, own) for role, own in roles]

    def oppose(self, opponent: Opponent) -> None:
        """In the episodes that begin from now on."""
        if self._tables:
            self._opponent = as_player(opponent, sample=True)

    def collect(self) -> Tally:
        tally, self._tally = self._tally, Tally()
        met = {index: role.recorder.drain() for index, role in self._cast.roles.items()}
        roles = range(len(self._layout.roles))
        tally.statistics = Statistics.of_roles([met.get(index, Statistics()) for index in roles])
        return tally

    def sample_sequences(self, device: torch.device | None = None) -> dict[str, Any] | UserError:
        """By module, as `BatchedRunner` gives them. Seats come and go, so their memory is on the host."""
        self._acts_on = device or self._device
        self._modules = [
            self.module[name].itself_or_copy_on(self._acts_on) for name in self.config.policies
        ]
        try:
            with torch.inference_mode():
                self._play()
        except UserError as fault:
            return fault
        batches = {}
        for name, buffer, scale in zip(
            self.config.policies, self._buffers, self._normalizers, strict=True
        ):
            if buffer.complete:
                batch = buffer.drain(scale.rewards, self.config.gamma, self.config.lambda_)
                batches[name] = tree.map_structure(torch.from_numpy, batch)
        return batches

    def choose(self, seats: Sequence[GameSeat], masks: np.ndarray) -> np.ndarray:
        """For the seats that learn."""
        role, buffer = seats[0].cast_as, self._buffers[seats[0].role]
        for seat in seats:
            seat.mind = seat.mind or buffer.begin()
        role.record(seats, packed := role.pack(seats, masks))
        tick, states = self._forward(seats, packed)
        buffer.add([seat.mind for seat in seats], [seat.reward for seat in seats], tick, states)
        return tick[Columns.ACTIONS]

    def assert_healthy(self) -> None:
        assert self.module

    def stop(self) -> None:
        for table in self._tables:
            table.close()

    def _play(self) -> None:
        if self._tally.fault:
            raise self._tally.fault
        if not self._buffers:
            self._start()
        tables, tally = self._tables, self._tally
        wanted = self.config.get_rollout_fragment_length(self.worker_index) * len(tables)
        steps, restarts = 0, sum(table.restarts for table in tables)
        while sum(buffer.complete for buffer in self._buffers) < wanted:
            decisions, legal = play_a_turn(tables)
            steps, tally.legal_actions = steps + decisions, tally.legal_actions + legal
            self._finish([s for table in tables for s in table.left if s.is_ours and s.mind])
            for table in tables:
                if not table.due:
                    self._count(table)
                    self._begin(table)
        for table in tables:
            tally.illegal_actions += table.illegal_actions
            tally.env_seconds += table.seconds
            table.illegal_actions, table.seconds = 0, 0.0
        tally.steps += steps
        tally.env_restarts += sum(table.restarts for table in tables) - restarts
        self.metrics.log_value(keys.NUM_ENV_STEPS_SAMPLED, steps, reduce="sum")
        self.metrics.log_value(
            keys.NUM_ENV_STEPS_SAMPLED_LIFETIME, steps, reduce="lifetime_sum", with_throughput=True
        )

    def _start(self) -> None:
        longest = self._settings.model.max_seq_len
        self._buffers = [
            RolloutBuffer(module.network.state_size, longest) for module in self._modules
        ]
        self._starts += 1
        for index, table in enumerate(self._tables):
            seed = training_seed(self.config.seed or 0, self.worker_index or 0, index, self._starts)
            table.rng = np.random.default_rng([seed, 1])
            self._begin(table, seed)

    def _begin(self, table: Table, seed: int | None = None) -> None:
        table.lineup = Lineup(self)
        is_pool = self._settings.players.opponents == "pool"
        if self._opponent and (not is_pool or table.rng.random() < POOL_SHARE):
            side = self._sides[table.rng.integers(len(self._sides))]
            table.lineup = Lineup(self, self._opponent, side)
        table.restart(seed)

    def _count(self, table: Table) -> None:
        self._tally.illegal_actions += table.illegal_actions
        if not table.was_dropped:
            ours = {
                f"return/{p}": total for p, total in table.returns.items() if table.lineup.has(p)
            }
            self._tally.episodes.append(table.figures() | ours)

    def _finish(self, seats: Sequence[GameSeat]) -> None:
        """A truncation bootstraps from the value of the seat's last observation."""
        truncated: dict[int, list[GameSeat]] = {}
        for seat in seats:
            seat.cast_as.final_returns.append(seat.discounted)
            if seat.truncated:
                truncated.setdefault(seat.role, []).append(seat)
            else:
                self._buffers[seat.role].finish(seat.mind, seat.reward, 0.0)
        for role, group in truncated.items():
            packed = group[0].cast_as.pack(group, np.array([seat.mask for seat in group]))
            for seat, value in zip(group, self._forward(group, packed)[0]["values"], strict=True):
                self._buffers[role].finish(seat.mind, seat.reward, value)

    def _forward(self, seats: Sequence[GameSeat], packed: Any) -> tuple[dict[str, Any], np.ndarray]:
        """The columns of these decisions, and the states after them."""
        role, device = seats[0].role, self._acts_on
        observation = self._normalizers[role].observation(packed)
        decision = self._modules[role].decide(
            {name: to_device(x, device) for name, x in observation.items()},
            to_device(np.array([seat.mind.memory for seat in seats]), device),
            self.config.explore,
        )
        columns = decision.columns(self.config.use_kl_loss) | {"values": decision.values}
        states, *arrays = to_host([decision.state, *columns.values()])
        return {Columns.OBS: observation, **dict(zip(columns, arrays, strict=True))}, states
