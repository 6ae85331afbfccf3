"""Which players are on one side."""

import re
from collections.abc import Sequence

from masked_rnn.errors import UserError, did_you_mean, some_of
from masked_rnn.settings import Settings
from masked_rnn.settings.questions import Question
from masked_rnn.spaces.layout import Layout

Teams = tuple[tuple[str, ...], ...]


def teams_of(layout: Layout, settings: Settings) -> Teams:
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


def describe_teams(teams: Teams) -> str:
    sides = some_of((some_of(team, " + ") for team in teams), " against ")
    return sides + ", all on one side" * (len(teams) == 1)


def by_names(players: Sequence[str]) -> Teams:
    """Those that differ in a last number or letter, as red_0 and red_1 do. It is only a hint."""
    teams: dict[str, list[str]] = {}
    for player in players:
        teams.setdefault(re.sub(r"[\W_]*(\d+|(?<=[\W_])\w)$", "", player), []).append(player)
    return tuple(map(tuple, teams.values()))


def about_teams(players: Sequence[str], paid_alike: Teams) -> Question:
    likely = by_names(players), paid_alike
    choices = {describe_teams(teams): teams for teams in likely if 1 < len(teams) < len(players)}
    choices |= {"All are one team": (tuple(players),), "Each plays for itself": ((players[0],),)}
    return Question.of(
        f"The rewards of random play do not show which of {some_of(players)} are on one side. "
        "That decides whom a policy is judged against. players.teams may name any teams, and a "
        "player whom it does not name is alone.",
        {meaning: {"players.teams": list(map(list, teams))} for meaning, teams in choices.items()},
    )
