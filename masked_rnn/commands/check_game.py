"""`check` for a game: each role's spaces, mask and network, the teams, and every fault."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from masked_rnn.envs.notices import describe_choices, describe_source, flattened_tables
from masked_rnn.envs.survey import Survey
from masked_rnn.errors import UserError, some_of
from masked_rnn.games.cast import Role
from masked_rnn.games.survey import RandomPlay, describe_teams, teams_of
from masked_rnn.judging.opponents import opponent_in_judging, opponent_in_training
from masked_rnn.settings import Settings
from masked_rnn.settings.advice import suggest_memory
from masked_rnn.settings.limits import check_sizes
from masked_rnn.spaces.layout import Layout
from masked_rnn.spec import SEAT
from masked_rnn.steps.figures import means
from masked_rnn.steps.statistics import Statistics

from .console import Console, spell
from .layers import describe_network

_MOST_SHOWN = 16


def examine(settings: Settings, console: Console, remember: Callable[..., None]) -> Survey | None:
    with closing(RandomPlay(settings, remember)) as play:
        console.result(f"env           {settings.env.id}")
        try:
            play.go_on()
            play.try_another_copy()
        except UserError as fault:
            remember(fault, in_play=True)
        for notice in play.notices():
            console.note(f"note: {notice}")
        if not play.examples:
            return None
        survey = play.survey()
        if play.is_complete:
            _describe_play(play, survey.layout, settings, console)
            console.result(f"memory        {suggest_memory(settings, survey.turns, survey.seats)}")
        roles = zip(play.roles().items(), survey.statistics.roles, strict=True)
        for (role, layout), statistics in roles:
            _describe_role(play, role, layout, settings, console)
            check_sizes(settings, layout.network_spec(settings))
            if role in play.examples:
                console.result(_network(play, role, layout, statistics, settings))
    opponent_in_training(settings, survey.layout)
    opponent_in_judging(settings, survey.layout)
    return survey


def _describe_play(play: RandomPlay, layout: Layout, settings: Settings, console: Console) -> None:
    console.result(f"random play   {play.steps} steps, {len(play.episodes)} episodes")
    for player in [player for role in layout.roles for player in role.players][:_MOST_SHOWN]:
        if totals := [returns[player] for returns in play.returns if player in returns]:
            console.result(f"{'':14}{player}: mean return {np.mean(totals):.3g}")
    found = means(play.episodes, list(settings.env.info_paths))
    for name in settings.env.info_paths:
        console.result(f"{'':14}{name} {spell(found[name])}")
    console.result(f"teams         {describe_teams(teams_of(layout, settings))}")
    if not play.episodes:
        console.note(
            f"note: No episode ended in {play.steps} steps. If the game has no end of its own, "
            "set env.max_episode_steps."
        )


def _describe_role(
    play: RandomPlay, role: Role, layout: Layout, settings: Settings, console: Console
) -> None:
    sharing = " share a policy" * (len(layout.players) > 1)
    console.result(f"\nplayers       {some_of(layout.players)}{sharing}")
    console.result(f"observations  {role.view.observation_space}")
    console.result(f"actions       {role.view.action_space}")
    for line in describe_choices(layout, settings):
        console.result(f"{'':14}{line}")
    for notice in flattened_tables(layout, settings):
        console.note(f"note: For {some_of(layout.players)}: {notice}")
    if role not in play.examples:
        console.result("mask          unknown: random play never gave it a turn")
        return
    console.result(f"mask          {describe_source(role.masks, settings)}")
    if role.masks.source != "none":
        legal = np.mean(play.legal[role])
        console.result(f"legal         {legal:.2f} of {role.masks.all_legal.size} on average")


def _network(
    play: RandomPlay, role: Role, layout: Layout, statistics: Statistics, settings: Settings
) -> str:
    example = {name: array[:1] for name, array in play.examples[role][0].items()}
    example[SEAT] = np.zeros((1, 1), np.int32)
    return describe_network(settings, Survey(layout, statistics, example)).strip()
