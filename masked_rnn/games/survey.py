"""Play a game at random, to learn its roles, teams and scales, and to meet its faults early."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from masked_rnn.envs.context import Place
from masked_rnn.envs.copies import copy_failed
from masked_rnn.envs.notices import notices
from masked_rnn.envs.seeds import training_seed
from masked_rnn.envs.survey import Survey, needs_copies
from masked_rnn.errors import EnvError, Report, UserError, did_you_mean, raise_fault, some_of
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import changed
from masked_rnn.spec import MASK
from masked_rnn.steps.figures import Figures
from masked_rnn.steps.packing import Observation
from masked_rnn.steps.statistics import Moments, Statistics

from .cast import Cast, Role
from .table import GameSeat, Lineup, Table
from .turn_taking import play_a_turn

_STEPS, _KEPT = 2048, 64
_MOST_ABSENCE = 0.9  # as a share of the episodes
_EPISODES_FOR_TEAMS = 10  # in fewer, two losers may have equal returns by chance

logger = logging.getLogger(__name__)


def survey_game(settings: Settings) -> Survey:
    with closing(RandomPlay(settings)) as play:
        play.go_on()
        play.try_another_copy()
        for notice in play.notices():
            logger.warning(notice)
        return play.survey()


class RandomPlay:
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
        self._settings, self.cast = settings, Cast(settings, layout)
        self.table = self._table(report, Place())
        self.steps = 0
        self.episodes: list[Figures] = []
        self.returns: list[dict[str, float]] = []  # of each episode, by player
        self.legal: dict[Role, list[int]] = {}
        self.examples: dict[Role, list[Observation]] = {}  # the first few turns of each
        self._peaks: list[float] = []  # of each episode: the furthest that a total was from 0
        self._movers: set[object] = set()
        self._seats, self._seatings = 1, 0

    @property
    def is_complete(self) -> bool:
        """Or else a fault has cut the play short."""
        return self.steps >= _STEPS

    def go_on(self) -> None:
        """The same steps for every command, so that all find the same teams."""
        table, seed, peak = self.table, training_seed(self._settings.train.seed), 0.0
        while not self.is_complete:
            if not (self.steps and table.due):
                table.restart(None if self.steps else seed)
                peak = 0.0
            self._seats = max(self._seats, len(table.seats))
            self.steps += play_a_turn([table])[0]
            peak = max([peak, *map(abs, table.returns.values())])
            for seat in table.left:
                seat.cast_as.final_returns += [seat.discounted] * bool(seat.steps)
            if not (table.due or table.was_dropped):
                self.episodes.append(table.figures())
                self.returns.append(table.returns)
                self._peaks.append(peak)
        for player in table.env.players:
            self.cast.role_of(table.env, player)

    def choose(self, seats: Sequence[GameSeat], masks: np.ndarray) -> list[np.ndarray]:
        role, rng = seats[0].cast_as, seats[0].rng
        role.record(seats, packed := role.pack(seats, masks))
        self._movers.update(seat.key for seat in seats)
        self._seatings += sum(not seat.steps for seat in seats)
        if len(examples := self.examples.setdefault(role, [])) < _KEPT:
            examples.append(packed)
        if MASK in packed:
            self.legal.setdefault(role, []).extend(masks.sum(axis=1).tolist())
        return [role.layout.actions.random(mask, rng) for mask in masks]

    def try_another_copy(self) -> None:
        if needs_copies(self._settings):
            try:
                with closing(self._table(lambda fault: None, Place(vector_index=1))) as other:
                    other.restart(training_seed(self._settings.train.seed, 1))
            except EnvError as fault:
                raise copy_failed(fault, self._settings) from fault

    def roles(self) -> dict[Role, Layout]:
        """In an order that does not depend on who happened to begin."""
        players: dict[Role, list[str]] = {}
        for player in self._players():
            players.setdefault(self.cast.by_player[player], []).append(str(player))
        knows_seat = self._settings.players.tell_seat
        return {
            role: changed(role.layout, players=tuple(names), knows_seat=knows_seat)
            for role, names in players.items()
        }

    def teams(self) -> tuple[tuple[str, ...], ...]:
        """Players whose returns were equal in every episode, and each of the others alone.

        Equal returns tell nothing if all episodes paid alike, as when nobody won. One who is
        seldom there can take no side. If that is so for all, they count as one team.
        """
        teams: dict[object, list[str]] = {}
        for name in (names := list(map(str, self._players()))):
            record = tuple(returns.get(name) for returns in self.returns)
            if record.count(None) <= _MOST_ABSENCE * len(record):
                varies = len(set(zip(record, self._peaks, strict=True))) > 1
                is_telling = varies and len(record) >= _EPISODES_FOR_TEAMS
                teams.setdefault(record if is_telling else name, []).append(name)
        return tuple(map(tuple, teams.values() or [names]))

    def survey(self) -> Survey:
        roles = self.roles()
        first, *others = roles.values()
        layout = changed(first, others=tuple(others), teams=self.teams())
        teams_of(layout, self._settings)
        unseen = [Statistics(dict.fromkeys(role.layout.measured, Moments())) for role in roles]
        seen = [role.recorder.drain() for role in roles]
        statistics = Statistics.of_roles(list(map(Statistics.__add__, unseen, seen)))
        example = next(iter(self.examples.values()))[0]
        return Survey(layout, statistics, example, self._seats, self.steps / self._seatings)

    def notices(self) -> Iterator[str]:
        if self.is_complete:
            yield from self._notices_of_play()
        for role, layout in self.roles().items():
            who = f"For {some_of(layout.players)}: "
            for notice in notices(layout, role.view.observation_space, role.settings):
                yield who + notice
            is_missing = role.masks.source == "none" and not layout.needs_mask
            if is_missing and layout.actions.choices and role in self.examples:
                yield (
                    f"{who}No action mask was found, so every action counts as legal. If there is "
                    'one, name it in env.mask_key; env.mask = "none" ends this notice.'
                )

    def close(self) -> None:
        self.table.close()

    def _notices_of_play(self) -> Iterator[str]:
        teams, sums = self.teams(), {sum(returns.values()) for returns in self.returns}
        is_duel = len(teams) == 2 and len(sums) == 1 and any(self._peaks)
        if not (self._settings.players.teams or is_duel):
            yield (
                f"Random play suggests these teams: {describe_teams(teams)}. They decide whom a "
                "policy is judged against, and one team explores less. players.teams overrules them."
            )
        if idle := [str(player) for player in self._players() if player not in self._movers]:
            yield f"In {self.steps} steps of random play, {some_of(idle)} never had a turn."

    def _table(self, report: Report, place: Place) -> Table:
        table = Table(self._settings, self.cast, report, place)
        table.lineup, table.rng = Lineup(self), np.random.default_rng(self._settings.train.seed)
        return table

    def _players(self) -> list[object]:
        met = self.cast.by_player
        declared = [player for player in self.table.env.players if player in met]
        return list(dict.fromkeys([*declared, *sorted(met, key=str)]))


def teams_of(layout: Layout, settings: Settings) -> tuple[tuple[str, ...], ...]:
    """As `players.teams` has them, with each other player alone, or else as the survey found them."""
    players = [player for role in layout.roles for player in role.players]
    named = [player for team in settings.players.teams for player in team]
    for player in named:
        if player not in players:
            raise UserError(
                f"players.teams names {player!r}, but the players are {some_of(players)}."
                f"{did_you_mean(player, players)}"
            )
    alone = ((player,) for team in layout.teams for player in team if player not in named)
    return (*settings.players.teams, *alone) if named else layout.teams


def describe_teams(teams: Sequence[Sequence[str]]) -> str:
    sides = some_of((some_of(team, " + ") for team in teams), " against ")
    return sides + ", all on one side" * (len(teams) == 1)
