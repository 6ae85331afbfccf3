"""Play the env at random before training, whether it has one player or several."""

import logging
from collections.abc import Container
from contextlib import closing
from dataclasses import replace

from .envs.copies import keep_as_spare
from .envs.seeds import seed_globals
from .envs.survey import RandomPlay, SinglePlayerPlay, Survey, needs_copies
from .errors import Report, SeveralPlayers, UserError, raise_fault
from .games.survey import GamePlay
from .settings import Settings
from .spaces.layout import Layout

logger = logging.getLogger(__name__)


def random_play(settings: Settings, report: Report = raise_fault) -> RandomPlay:
    """Makes the env. No step is played yet."""
    seed_globals(settings.train.seed)
    try:
        return SinglePlayerPlay(settings, report)
    except SeveralPlayers:
        return GamePlay(settings, report)


def survey_env(settings: Settings, is_stored: bool = False, fixed: Container[str] = ()) -> Survey:
    """A run that `is_stored` has settled all questions. An answer cannot change a `fixed` setting."""
    survey = _survey_start(settings, is_stored, fixed)
    if not settings.env.curriculum:
        return survey
    stages = survey_stages(settings, survey.layout)
    reaches = (each.reach for each in (survey, *stages))
    longest = max(reaches, key=lambda reach: (reach.turns, reach.delay, not reach.is_paid_at_once))
    return replace(survey, stages=stages, reach=longest)


def survey_stages(settings: Settings, layout: Layout) -> tuple[Survey, ...]:
    """Each of env.curriculum, so that none fails hours into a run."""
    surveys = []
    for number, stage in enumerate(settings.env.curriculum, 1):
        where = f"In env.curriculum, from step {stage.from_step:,}"
        try:
            with closing(random_play(settings.at_stage(number))) as play:
                play.go_on()
                surveys.append(play.survey())
        except UserError as fault:
            raise fault.within(where) from fault
        if change := layout.change_in(surveys[-1].layout):
            raise UserError(
                f"{where}, {change}. Only the number of rows of a set may change: name the table in "
                "env.set_keys, or pad to the largest size."
            )
        if stage.from_step >= settings.train.steps:
            logger.warning(
                f"Training ends at step {settings.train.steps:,}, before the stage from step "
                f"{stage.from_step:,} of env.curriculum."
            )
    return tuple(surveys)


def _survey_start(settings: Settings, is_stored: bool, fixed: Container[str]) -> Survey:
    with closing(random_play(settings)) as play:
        try:
            play.go_on()
            play.try_another_copy()
            for question in () if is_stored else play.questions():
                if open_question := question.without(fixed):
                    raise open_question
        finally:  # a notice may explain a fault
            for notice in play.notices():
                logger.warning(notice)
        survey = play.survey()
        workers = settings.rllib.get("num_env_runners", settings.train.workers)
        plays_here = not workers or settings.eval.every_steps
        if plays_here and not (needs_copies(settings) or survey.layout.players):
            keep_as_spare(play.env.release(), settings)
        return survey
