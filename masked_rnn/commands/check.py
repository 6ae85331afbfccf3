"""`check`: play the env at random, and report what the network will see and every fault."""

import os
import re
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.group import Outcome
from masked_rnn.envs.notices import (
    describe_choices,
    describe_source,
    flattened_tables,
    legal_absent_rows,
    notices,
)
from masked_rnn.envs.seeds import seed_globals
from masked_rnn.envs.survey import Survey, needs_copies, play_randomly, survey_of, try_another_copy
from masked_rnn.errors import MaskError, SeveralPlayers, UserError
from masked_rnn.settings import Settings
from masked_rnn.settings.advice import suggest_memory
from masked_rnn.settings.limits import check_sizes, short_sequences
from masked_rnn.spec import MASK
from masked_rnn.steps.figures import Figures, means

from . import check_game
from .console import Console, spell
from .layers import describe_network
from .options import settings_from

_STEPS, _SECONDS, _KEPT = 5000, 5.0, 32


def run(arguments: Namespace, console: Console) -> int:
    settings = settings_from(arguments)
    seed_globals(settings.train.seed)
    faults: dict[str, UserError] = {}

    def remember(fault: UserError, in_play: bool = False) -> None:
        # After a faulty mask, an env that refuses our guess is right to.
        if in_play and any(isinstance(known, MaskError) for known in faults.values()):
            return
        # The same fault at another step, or with another value, is not news.
        kind = re.sub(r"^At step .*?(?=, for |: )|(?<= )[-\d.]+\b.*", "", str(fault))
        faults.setdefault(kind, fault)

    try:
        _examine(settings, console, remember)
    except SeveralPlayers:
        try:
            if survey := check_game.examine(settings, console, remember):
                _check_training(settings, survey, console)
        except UserError as fault:
            remember(fault)
    for known in faults.values():
        console.note(f"error: {known}")
    console.result(f"\nFaults: {len(faults)}." if faults else "\nNo faults. Next: train.")
    return 2 if faults else 0


def _examine(settings: Settings, console: Console, remember: Callable[..., None]) -> None:
    with closing(CanonicalEnv(settings, report=remember)) as env:
        console.result(f"env           {settings.env.id}")
        console.result(f"observations  {env.env.observation_space}")
        console.result(f"actions       {env.env.action_space}")
        for line in describe_choices(env.layout, settings):
            console.result(f"{'':14}{line}")
        found = notices(env.layout, env.env.observation_space, settings)
        for notice in (*found, *flattened_tables(env.layout, settings)):
            console.note(f"note: {notice}")
        played: list[Outcome] = []  # the first few
        try:
            _play(env, settings, console, played)
            if needs_copies(settings):
                try_another_copy(env)
        except UserError as fault:
            remember(fault, in_play=True)
        try:
            check_sizes(settings, env.layout.network_spec(settings))
            if played:
                survey = survey_of(env.layout, played)
                console.result(describe_network(settings, survey))
                _check_training(settings, survey, console)
        except UserError as fault:
            remember(fault)


def _play(env: CanonicalEnv, settings: Settings, console: Console, played: list[Outcome]) -> None:
    deadline = time.monotonic() + _SECONDS
    legal, steps = [], 0
    episodes: list[Figures] = []
    for outcome in play_randomly(env, _STEPS, settings.train.seed):
        if len(played) < _KEPT:
            played.append(outcome)
        steps += outcome.stepped[0]
        episodes += outcome.episodes.values()
        if MASK in outcome.observation and not outcome.done[0]:
            legal.append(outcome.observation[MASK].sum())
        if time.monotonic() > deadline:
            break

    console.result(f"mask          {describe_source(env.masks, settings)}")
    if env.masks.source != "none":
        console.result(f"legal         {np.mean(legal):.2f} of {env.mask.size} on average")
    found = means(episodes, list(settings.env.info_paths))
    mean = f", mean return {found['return_mean']:.3g}" if episodes else ""
    console.result(f"random play   {steps} steps, {len(episodes)} episodes{mean}")
    for name in settings.env.info_paths:
        console.result(f"{'':14}{name} {spell(found[name])}")
    if episodes:
        console.result(f"memory        {suggest_memory(settings, found['length_mean'])}")
    for notice in legal_absent_rows(env.layout, [o.observation for o in played if not o.done[0]]):
        console.note(f"note: {notice}")
    if not episodes:
        console.note(
            f"note: No episode ended in {steps} steps. Until one does, training has no return to "
            "report. If the env has no end of its own, set env.max_episode_steps."
        )
    if env.restarts:
        console.result(f"env restarts  {env.restarts}")


def _check_training(settings: Settings, survey: Survey, console: Console) -> None:
    if settings.rllib:
        with console.noise_to(Path(os.devnull)):
            from masked_rnn.rllib.config import (
                algorithm_config,  # imports RLlib, which is slow, but starts no Ray
            )

            algorithm_config(settings, survey)
    elif notice := short_sequences(settings, seats=survey.seats):
        console.note(f"note: {notice}")
