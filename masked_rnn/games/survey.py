"""Random play of a game, which also finds its roles and teams."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from masked_rnn.envs.context import FIRST, Place
from masked_rnn.envs.seeds import training_seed
from masked_rnn.envs.survey import PlayedRole, RandomPlay, Survey
from masked_rnn.errors import Report, UserError, raise_fault, some_of
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import changed

from .roles import Cast, Role
from .table import GameSeat, Lineup, Table
from .teams import Teams, describe_teams, find_teams, teams_of
from .turn_taking import play_a_turn

_STEPS = 2048


class GamePlay(RandomPlay):
    env: Table

    def __init__(
        self, settings: Settings, report: Report = raise_fault, layout: Layout | None = None
    ) -> None:
        if not settings.project.is_new_stack:
            raise UserError(
                f"{settings.env.id!r} is a multi-agent env, which needs torch on RLlib's new API "
                "stack. Move there with `copier update --data players=multi --data framework=torch "
                "--data api_stack=new --data algorithm=ppo`."
            )
        if (settings.train.algorithm, settings.train.runner) != ("ppo", "batched"):
            raise UserError('A game needs train.algorithm = "ppo" and train.runner = "batched".')
        if settings.env.mask == "method":
            raise UserError(
                "In a game, each player's mask is in its observation or its info. Put it there, and "
                'set env.mask = "auto".'
            )
        super().__init__(settings)
        self._cast = Cast(settings, layout)
        self.env = self._table(report, FIRST)
        self._roles: dict[Role, PlayedRole] = {}
        self._peaks: list[float] = []  # of each episode: the furthest that a total was from 0
        self._movers: set[object] = set()
        self._seatings = 0

    def go_on(self, steps: int = 0, seconds: float = 0.0) -> None:
        """The same steps whatever is asked, so that every command finds the same teams."""
        table, seed, peak = self.env, training_seed(self.settings.train.seed), 0.0
        while self.steps < _STEPS:
            if not (self.steps and table.due):
                table.restart(None if self.steps else seed)
                peak = 0.0
            self.seats = max(self.seats, len(table.seats))
            self.steps += play_a_turn([table])[0]
            peak = max([peak, *map(abs, table.returns.values())])
            for seat in table.left:
                seat.cast_as.final_returns += [seat.discounted] * bool(seat.steps)
            if not (table.due or table.was_dropped):
                self.episodes.append(table.figures())
                self.returns.append(table.returns)
                self._peaks.append(peak)
        self.is_complete = True
        for player in table.env.players:
            self._cast.role_of(table.env, player)

    def choose(self, seats: Sequence[GameSeat], masks: np.ndarray) -> list[np.ndarray]:
        role, rng = seats[0].cast_as, seats[0].rng
        role.record(seats, packed := role.pack(seats, masks))
        self._played(role).see(packed)
        self._movers.update(seat.key for seat in seats)
        self._seatings += sum(not seat.steps for seat in seats)
        return [role.layout.actions.random(mask, rng) for mask in masks]

    def roles(self) -> list[PlayedRole]:
        """In an order that does not depend on who happened to begin."""
        players: dict[Role, list[str]] = {}
        for player in self._players():
            players.setdefault(self._cast.by_player[player], []).append(str(player))
        for role, names in players.items():
            self._played(role).layout = changed(
                role.layout, players=tuple(names), knows_seat=self.settings.players.tell_seat
            )
        return list(map(self._played, players))

    @property
    def length(self) -> float:
        return self.steps / self._seatings

    def survey(self) -> Survey:
        first, *others = (role.layout for role in self.roles())
        layout = changed(first, others=tuple(others), teams=self._teams())
        teams_of(layout, self.settings)  # which refuses an unknown name in players.teams
        return replace(super().survey(), layout=layout, seats=self.seats, turns=self.length)

    def notices(self, with_hints: bool = False) -> Iterator[str]:
        if self.is_complete:
            teams, sums = self._teams(), {sum(returns.values()) for returns in self.returns}
            is_duel = len(teams) == 2 and len(sums) == 1 and any(self._peaks)
            if not (self.settings.players.teams or is_duel):
                yield (
                    f"Random play suggests these teams: {describe_teams(teams)}. They decide whom "
                    "a policy is judged against, and one team explores less. players.teams "
                    "overrules them."
                )
            if idle := [str(player) for player in self._players() if player not in self._movers]:
                yield f"In {self.steps} steps of random play, {some_of(idle)} never had a turn."
        yield from super().notices(with_hints)

    def _start_copy(self, report: Report, place: Place, seed: int) -> None:
        with closing(self._table(report, place)) as other:
            other.restart(seed)

    def _table(self, report: Report, place: Place) -> Table:
        table = Table(self.settings, self._cast, report, place)
        table.lineup, table.rng = Lineup(self), np.random.default_rng(self.settings.train.seed)
        return table

    def _played(self, role: Role) -> PlayedRole:
        if role not in self._roles:
            parts = role.layout, role.settings, role.view, role.masks, role.recorder
            self._roles[role] = PlayedRole(*parts)
        return self._roles[role]

    def _players(self) -> list[object]:
        met = self._cast.by_player
        declared = [player for player in self.env.env.players if player in met]
        return list(dict.fromkeys([*declared, *sorted(met, key=str)]))

    def _teams(self) -> Teams:
        return find_teams(list(map(str, self._players())), self.returns, self._peaks)
