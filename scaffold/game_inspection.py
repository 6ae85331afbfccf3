"""The answers and settings that a game needs, from its players' first turns and from random play."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from gymnasium import spaces

from masked_rnn.envs.context import FIRST
from masked_rnn.envs.loading import make_as_it_is
from masked_rnn.errors import FAILURES, UserError, env_failed, some_of
from masked_rnn.games.survey import RandomPlay, describe_teams, teams_of
from masked_rnn.games.turns import as_game
from masked_rnn.spaces.actions import Actions

from .errors import UsageError
from .findings import Findings
from .key_search import choose_keys
from .mask_search import find_mask_at_a_glance


def inspect_game(found: Findings, given: Mapping[str, Any]) -> None:
    needed = {"players": "multi", "framework": "torch", "api_stack": "new", "algorithm": "ppo"}
    for name, answer in needed.items():
        if given.get(name, answer) != answer:
            raise UsageError(
                f"This is a multi-agent env, which needs {name}={answer}. Leave that answer out."
            )
    found.answers["players"], found.reasons["players"] = "multi", "it is a multi-agent env"
    env = make_as_it_is(found.as_settings().env, FIRST)
    libraries = {kind.__module__.partition(".")[0] for kind in type(env).__mro__}
    found.extras += ["pettingzoo"] * ("pettingzoo" in libraries)
    found.extras += ["open-spiel"] * ("pyspiel" in libraries)
    with closing(as_game(env)) as game:
        try:
            due = [turn for turn in game.reset(0) if not (turn.terminated or turn.truncated)]
            by_player = {p: game.spaces(p) for p in [*(turn.player for turn in due), *game.players]}
        except UserError:
            raise
        except FAILURES as error:
            raise env_failed("The env's reset() or its spaces failed.", error) from error
    if not due:
        return  # playing will report it
    key = found.settings.get("env.mask_key", given.get("mask_key"))
    for turn in due:
        actions = Actions.of(by_player[turn.player][1])
        if place := find_mask_at_a_glance(turn.observation, turn.info, actions, key):
            found.take_mask(place)
            break
    dicts = [space for space, _ in by_player.values() if isinstance(space, spaces.Dict)]
    parts = {key: part for space in dicts for key, part in space.items()}
    choose_keys(found, spaces.Dict(parts) if dicts else by_player[due[0].player][0], given)


def play_game(found: Findings) -> None:
    settings = found.as_settings()
    with closing(RandomPlay(settings)) as play:
        play.go_on()
        play.try_another_copy()
        played = play.survey()
        layout, found.length, found.seats = played.layout, played.turns, played.seats
        found.notices = [
            *(f"{some_of(role.players)}: one policy" for role in layout.roles),
            f"teams: {describe_teams(teams_of(layout, settings))}",
            *play.notices(),
        ]
