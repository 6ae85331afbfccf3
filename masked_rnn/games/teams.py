"""Which players are on one side."""

from collections.abc import Mapping, Sequence

from masked_rnn.errors import UserError, did_you_mean, some_of
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout

_MOST_ABSENCE = 0.9  # as a share of the episodes
_FEWEST_EPISODES = 10  # in fewer, two losers may have equal returns by chance

Teams = tuple[tuple[str, ...], ...]


def find_teams(
    players: Sequence[str], returns: Sequence[Mapping[str, float]], peaks: Sequence[float]
) -> Teams:
    """Players whose returns were equal in every episode, and each of the others alone.

    Equal returns tell nothing if all episodes paid alike, as when nobody won. One who is seldom
    there can take no side. If that is so for all, they count as one team.
    """
    teams: dict[object, list[str]] = {}
    for name in players:
        record = tuple(by_player.get(name) for by_player in returns)
        if record.count(None) <= _MOST_ABSENCE * len(record):
            varies = len(set(zip(record, peaks, strict=True))) > 1
            is_telling = varies and len(record) >= _FEWEST_EPISODES
            teams.setdefault(record if is_telling else name, []).append(name)
    return tuple(map(tuple, teams.values() or [players]))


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
