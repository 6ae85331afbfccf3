"""Judge a policy in a game: against a fixed opponent, on each side in turn."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np

from masked_rnn.envs.context import Place
from masked_rnn.envs.seeds import evaluation_seed
from masked_rnn.errors import warn_once
from masked_rnn.games.roles import Cast
from masked_rnn.games.table import Lineup, Table
from masked_rnn.games.teams import teams_of
from masked_rnn.games.turn_taking import play_a_turn
from masked_rnn.games.turns import OpenSpiel
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.figures import Figures, numbers
from masked_rnn.storage.policy import StoredPolicy

from .arena import Arena, Keys, digest, known
from .exploitability import exploitability
from .opponents import as_player, opponent_in_judging, sides_of
from .players import Player
from .scores import interval


class Match(Arena):
    def __init__(
        self, settings: Settings, layout: Layout, series: Keys, max_steps: int | None = None
    ) -> None:
        self._cast, self._sides = Cast(settings, layout), sides_of(layout, settings)
        self._has_rivals = len(teams_of(layout, settings)) > 1
        self._opponents: dict[bool, Player] = {}  # by whether they draw their actions
        self._judged: Player | None = None  # the first to play; a baseline meets its opponent
        if found := opponent_in_judging(settings, layout):
            self._opponents = {draws: as_player(found, draws) for draws in (False, True)}
        super().__init__(settings, layout, series, max_steps)

    def score(self, episodes: Sequence[Figures]) -> Figures:
        distinct = len({(e["player"], e["course"]) for e in episodes})
        if self._has_rivals and distinct <= len(self._sides) < len(episodes) / 2:
            warn_once(
                "Each side played the same game every time, so the intervals mean nothing. With "
                "evaluate --sample, the games differ."
            )
        by_side: dict[str, list[Figures]] = {}
        for episode in episodes:
            by_side.setdefault(episode["player"], []).append(episode)
        players = {side: _returns(own) | self._rates(own) for side, own in by_side.items()}
        return super().score(episodes) | self._rates(episodes) | {"players": players}

    def examine(self, policy: StoredPolicy) -> Figures:
        game = self.envs[0].env
        found = exploitability(game, policy) if isinstance(game, OpenSpiel) else None
        return {} if found is None else {"exploitability": found}

    def caption(self) -> str:
        return ", ".join(f"{name} has {total:g}" for name, total in self.envs[0].returns.items())

    def _plays_many(self, player: Player) -> bool:
        return player.plays_many and self._opponent(player).plays_many

    def _opponent(self, player: Player) -> Player:
        """A stored one draws its actions if the policy does, so that neither has an edge."""
        self._judged = self._judged or player
        return self._opponents.get(self._judged.draws, self._judged)

    def _new_env(self, place: Place) -> Table:
        return Table(self._settings, self._cast, place=place)

    def _play_once(
        self, player: Player, instances: Sequence[Keys], watch: Callable[[], None]
    ) -> list[Figures]:
        tables: list[Table] = self.envs[: len(instances)]
        them = self._opponent(player)
        for table, keys in zip(tables, instances, strict=True):
            side = self._sides[(keys[len(self._series)] - 1) % len(self._sides)]
            is_alone = not (self._opponents or self._has_rivals)
            table.lineup = Lineup(player) if is_alone else Lineup(player, them, side)
            table.restart(evaluation_seed(*keys))
        starts = [digest(table.due[0]) for table in tables]
        courses = dict.fromkeys(tables, 0)
        watch()
        while playing := [table for table in tables if table.due]:
            for table in playing:
                courses[table] = zlib.crc32(b"%d" % digest(table.due[0]), courses[table])
            play_a_turn(playing)
            watch()
        return [
            self._figures(table) | {"start": start, "course": courses[table]}
            for table, start in zip(tables, starts, strict=True)
        ]

    def _figures(self, table: Table) -> Figures:
        figures = {} if table.was_dropped else table.figures()
        figures["player"] = " + ".join(table.lineup.ours or ["everyone"])
        figures["illegal_actions"] = known(table.illegal_actions)
        sides = {player: side for side in self._sides for player in side}
        rivals: dict[object, list[float]] = {}
        for player, total in table.returns.items():
            if not table.lineup.has(player):
                rivals.setdefault(sides.get(player, player), []).append(total)
        if self._has_rivals and rivals and figures.get("return") is not None:
            best = max(sum(totals) / len(totals) for totals in rivals.values())
            is_even = np.isclose(figures["return"], best, rtol=1e-6, atol=0)
            figures["outcome"] = (
                "draw" if is_even else "win" if figures["return"] > best else "loss"
            )
        return figures

    def _rates(self, episodes: Sequence[Figures]) -> Figures:
        """With Wilson's 95% intervals, which hold at a rate of 0 or 1 too."""
        from scipy.stats import binomtest  # slow to import

        outcomes = [episode["outcome"] for episode in episodes if "outcome" in episode]
        rates: Figures = {}
        for outcome in ("win", "draw", "loss") if outcomes else ():
            test = binomtest(outcomes.count(outcome), len(outcomes))
            rates[f"{outcome}_rate"] = float(test.statistic)
            rates[f"{outcome}_rate_ci"] = list(map(float, test.proportion_ci(method="wilson")))
        return rates


def arena_for(
    settings: Settings, layout: Layout, series: Keys, max_steps: int | None = None
) -> Arena:
    return (Match if layout.players else Arena)(settings, layout, series, max_steps)


def _returns(episodes: Sequence[Figures]) -> Figures:
    returns = numbers(episodes, "return")
    mean = float(np.mean(returns)) if returns else None
    return {"episodes": len(episodes), "return_mean": mean, "return_ci": interval(returns)}
