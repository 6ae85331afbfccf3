"""`check`: play the env at random, and report what the network will see and every fault."""

import os
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import numpy as np

from masked_rnn.default.config import configure
from masked_rnn.envs.first_row import FirstRow
from masked_rnn.envs.instances import require_held_out
from masked_rnn.envs.notices import describe_choices, describe_source
from masked_rnn.envs.survey import PlayedRole, RandomPlay, Survey
from masked_rnn.errors import MaskError, UserError, some_of
from masked_rnn.games.teams import describe_teams, teams_of
from masked_rnn.judging.opponents import opponent_in_judging, opponent_in_training
from masked_rnn.settings import Settings
from masked_rnn.settings.advice import suggest_memory
from masked_rnn.settings.auto import describe_auto, resolved
from masked_rnn.settings.limits import check_sizes, short_sequences
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.figures import means
from masked_rnn.survey import random_play, survey_stages

from .console import Console, spell
from .layers import describe_network
from .options import settings_from

_STEPS, _SECONDS, _MOST_PLAYERS = 5000, 5.0, 16


def run(arguments: Namespace, console: Console) -> int:
    settings = settings_from(arguments)
    faults: dict[object, UserError] = {}

    def remember(fault: UserError) -> None:
        faults.setdefault((type(fault), fault.topic), fault)

    try:
        with closing(random_play(settings, remember)) as play:
            console.result(f"env           {settings.env.id}")
            try:
                play.go_on(_STEPS, _SECONDS)
                play.try_another_copy()
                faults |= {question: question for question in play.questions()}
            except UserError as fault:
                # After a faulty mask, an env that refuses our guess is right to.
                if not any(isinstance(known, MaskError) for known in faults.values()):
                    faults[fault] = fault
            survey = _describe(play, console)
        if survey and settings.env.curriculum and not faults:
            survey_stages(settings, survey.layout)
            starts = ", ".join(f"{stage.from_step:,}" for stage in settings.env.curriculum)
            console.result(f"curriculum    new stages from step {starts}; each was played")
        if settings.eval.every_steps and not faults:
            require_held_out(settings, settings.eval.kwargs, play.roles()[0].layout)
    except UserError as fault:
        faults[fault] = fault
    for known in faults.values():
        console.note(f"error: {known}")
    console.result(f"\nFaults: {len(faults)}." if faults else "\nNo faults. Next: train.")
    return 2 if faults else 0


def _describe(play: RandomPlay, console: Console) -> Survey | None:
    roles = play.roles()
    for role in roles:
        _describe_role(role, console)
    for notice in play.notices(with_hints=True):
        console.note(f"note: {notice}")
    survey = play.survey() if any(role.turns for role in roles) else None
    reach = (survey or play).reach
    settings = resolved(play.settings, reach)
    if survey and play.is_complete:
        _describe_play(play, survey.layout, console)
        if values := describe_auto(settings, reach):
            console.result(f"auto          {values}")
    for role in roles:
        check_sizes(settings, role.layout.network_spec(settings))
    if not survey:
        return None
    for role, statistics in zip(roles, survey.statistics.roles, strict=True):
        if role.turns:
            console.result(describe_network(settings, role.layout, statistics, role.example))
    if survey.layout.players:
        opponent_in_training(settings, survey.layout)
        opponent_in_judging(settings, survey.layout)
    _check_training(settings, survey, console)
    return survey


def _describe_role(role: PlayedRole, console: Console) -> None:
    if players := role.layout.players:
        console.result(f"players       {some_of(players)}{' share a policy' * (len(players) > 1)}")
    if isinstance(role.env, FirstRow):
        vector = role.env.vector
        rows = f"{vector.size} rows" if role.env.is_fixed else "any number of rows"
        console.result(f"vector env    {rows}, with the autoreset mode {vector.mode.name}")
    console.result(f"observations  {role.env.observation_space}")
    console.result(f"actions       {role.env.action_space}")
    for line in describe_choices(role.layout, role.settings):
        console.result(f"{'':14}{line}")
    if not role.turns:
        return console.result("mask          unknown: random play never gave it a turn")
    console.result(
        f"mask          {describe_source(role.masks.source, role.layout, role.settings)}"
    )
    if role.masks.source != "none":
        legal, choices = np.mean(role.legal), role.masks.all_legal.size
        console.result(f"legal         {legal:.2f} of {choices} on average")


def _describe_play(play: RandomPlay, layout: Layout, console: Console) -> None:
    settings, players = play.settings, [name for role in layout.roles for name in role.players]
    found = means(play.episodes, list(settings.env.info_paths))
    mean = f", mean return {found['return_mean']:.3g}" if play.episodes and not players else ""
    console.result(f"random play   {play.steps} steps, {len(play.episodes)} episodes{mean}")
    for player in players[:_MOST_PLAYERS]:
        if totals := [returns[player] for returns in play.returns if player in returns]:
            console.result(f"{'':14}{player}: mean return {np.mean(totals):.3g}")
    for name in settings.env.info_paths:
        console.result(f"{'':14}{name} {spell(found[name])}")
    if players:
        console.result(f"teams         {describe_teams(teams_of(layout, settings))}")
    if play.length:
        console.result(f"memory        {suggest_memory(settings, play.length, play.seats)}")
    if play.env.restarts:
        console.result(f"env restarts  {play.env.restarts}")
    if not play.episodes:
        console.note(
            f"note: No episode ended in {play.steps} steps. Until one does, training has no return "
            "to report. If the env has no end of its own, set env.max_episode_steps."
        )


def _check_training(settings: Settings, survey: Survey, console: Console) -> None:
    if settings.rllib or _code_of(settings.project.configure) != _code_of(configure):
        with console.noise_to(Path(os.devnull)):
            # It imports RLlib, which is slow, but starts no Ray.
            from masked_rnn.rllib.config import algorithm_config

            algorithm_config(settings, survey)
    elif notice := short_sequences(settings, seats=survey.seats):
        console.note(f"note: {notice}")


def _code_of(function: object) -> object:
    code = getattr(function, "__code__", None)
    return code and (code.co_code, code.co_consts, code.co_names)
