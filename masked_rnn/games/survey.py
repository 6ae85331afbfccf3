"""Random play of a game, which also finds its roles and teams."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from masked_rnn.envs.context import FIRST, Place
from masked_rnn.envs.guarded import DEFAULT_CUT
from masked_rnn.envs.seeds import training_seed
from masked_rnn.envs.survey import PlayedRole, RandomPlay, Survey
from masked_rnn.errors import Report, UserError, raise_fault, some_of
from masked_rnn.settings import Settings
from masked_rnn.settings.auto import Reach
from masked_rnn.settings.questions import Question
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import changed
from masked_rnn.steps.figures import means
from masked_rnn.steps.mask_names import Likeness, likeness, mask_like_attributes

from .payoffs import FEWEST, Step, Verdict, find_teams
from .roles import Cast, Role
from .table import GameSeat, Lineup, Table
from .teams import about_teams, describe_teams, teams_of
from .turn_taking import play_a_turn
from .turns import OpenSpiel

_STEPS = 2048
_MOST_STEPS = 8 * _STEPS  # while the teams are in doubt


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
        self._paid: list[Step] = []
        self._totals: dict[str, float] = {}  # of the episode under way
        self._tick = 0
        self._verdict: Verdict | None = None
        self._movers: set[object] = set()
        self._seatings = 0

    def go_on(self, steps: int = 0, seconds: float = 0.0) -> None:
        """The same steps whatever is asked, so that every command finds the same teams."""
        self._play(_STEPS)
        while self.steps < _MOST_STEPS and self._needs_more():
            if 2 * self.steps >= _MOST_STEPS and self.env.steps == self.steps:
                self._begin(None)  # only a second episode shows what the clock alone pays
            self._play(self.steps + _STEPS)
        self.is_complete = True
        for player in self.env.env.players:
            self._cast.role_of(self.env.env, player)
        self._verdict = None

    def choose(self, seats: Sequence[GameSeat], masks: np.ndarray) -> list[np.ndarray]:
        role, rng = seats[0].cast_as, seats[0].rng
        for seat in seats if role.may_lack_masks else ():
            role.watch_masks(seat, by_any_name=True)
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
        layout = changed(first, others=tuple(others), teams=self._found().teams)
        has_rivals = len(teams_of(layout, self.settings)) > 1
        unended = max(self.steps, DEFAULT_CUT)
        length = means(self.episodes, [])["length_mean"]
        return replace(
            super().survey(),
            layout=layout,
            seats=self.seats,
            reach=Reach(turns=self.length, has_rivals=has_rivals),
            game_steps=length or min(self.settings.env.max_episode_steps or unended, unended),
            pays_late=self._cast.pays_late,
        )

    def notices(self, with_hints: bool = False) -> Iterator[str]:
        if self.is_complete:
            teams, sums = self._found().teams, {sum(returns.values()) for returns in self.returns}
            is_paid = any(any(returns.values()) for returns in self.returns)
            is_duel = len(teams) == 2 and len(sums) == 1 and is_paid
            if self._found().is_firm and not (self.settings.players.teams or is_duel):
                yield (
                    f"Random play suggests these teams: {describe_teams(teams)}. They decide whom "
                    "a policy is judged against, and one team explores less. players.teams "
                    "overrules them."
                )
            if idle := [str(player) for player in self._players() if player not in self._movers]:
                yield f"In {self.steps} steps of random play, {some_of(idle)} never had a turn."
        yield from super().notices(with_hints)

    def questions(self) -> Iterator[Question]:
        yield from super().questions()
        cast = self._cast.roles.values()
        is_unmasked = all(role.masks.source == "none" for role in cast)
        if is_unmasked and any(role.may_lack_masks for role in cast) and (name := self._method()):
            yield Question.of(
                f"The env has {name}, but a game's masks are read only from each player's "
                "observation or info, and none is there. If that is the mask, give it there under "
                f"env.mask_key = {self.settings.env.mask_key!r}.",
                {"Train with no mask": {"env.mask": "none"}},
            )
        if not (self._found().is_firm or self.settings.players.teams):
            teams = self._found().teams
            yield about_teams([player for team in teams for player in team], teams)

    def _method(self) -> str | None:
        """One that seems to give masks, or such an attribute."""
        game, named = self.env.env.env, self.settings.env.mask_attribute
        for env in (game, getattr(game, "unwrapped", game)):
            for name in mask_like_attributes(env) + [named] * hasattr(env, named):
                if name == named or likeness(name) != Likeness.VAGUE:
                    return name
        return None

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

    def _play(self, until: int) -> None:
        table = self.env
        while self.steps < until:
            if not (self.steps and table.due):
                self._begin(None if self.steps else training_seed(self.settings.train.seed))
            self.seats = max(self.seats, len(table.seats))
            before, seated = self._totals, {seat.player for seat in table.seats.values()}
            self.steps += play_a_turn([table])[0]
            self._totals, self._tick = table.totals(), self._tick + 1
            paid = {player: self._totals[player] - total for player, total in before.items()}
            paid = {player: x for player, x in paid.items() if x or player in seated}
            self._paid += [(self._tick if table.due else None, paid)] * (not table.was_dropped)
            for seat in table.left:
                seat.cast_as.final_returns += [seat.discounted] * bool(seat.steps)
            if not (table.due or table.was_dropped):
                self.episodes.append(table.figures())
                self.returns.append(table.returns)
        self._verdict = None

    def _begin(self, seed: int | None) -> None:
        self.env.restart(seed)
        self._totals, self._tick = self.env.totals(), 0

    def _needs_more(self) -> bool:
        return not self.settings.players.teams and self._found().needs_more

    def _found(self) -> Verdict:
        if not self._verdict:
            players = list(map(str, self._players()))
            self._verdict = find_teams(players, self.returns, self._paid)
            if isinstance(game := self.env.env, OpenSpiel):
                self._verdict = _as_declared(self._verdict, game, len(self.returns))
        return self._verdict


def _as_declared(found: Verdict, game: OpenSpiel, episodes: int) -> Verdict:
    """In OpenSpiel a player's return is all that it plays for, so partners have the same."""
    utility, is_duel = game.env.get_type().utility.name, len(game.players) == 2
    if utility == "IDENTICAL":
        return Verdict((tuple(game.players),))
    if is_duel and utility != "GENERAL_SUM":
        return Verdict(tuple((player,) for player in game.players))
    return found if found.is_firm or not (is_duel or episodes >= FEWEST) else Verdict(found.teams)
