"""Play the env at random before training, whether it has one player or several."""

import logging
from collections.abc import Container
from contextlib import closing

from .envs.copies import keep_as_spare
from .envs.seeds import seed_globals
from .envs.survey import RandomPlay, SinglePlayerPlay, Survey, needs_copies
from .errors import Report, SeveralPlayers, raise_fault
from .games.survey import GamePlay
from .settings import Settings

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
