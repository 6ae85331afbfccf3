"""Play the env at random before training, whether it has one player or several."""

import logging
from contextlib import closing

from .envs.canonical import CanonicalEnv
from .envs.copies import keep_as_spare
from .envs.notices import notices
from .envs.seeds import seed_globals
from .envs.survey import Survey, needs_copies, play_randomly, survey_of, try_another_copy
from .errors import SeveralPlayers, UserError
from .games.survey import survey_game
from .settings import Settings
from .settings.schema import GAME_METRICS, PlayerSettings

_STEPS = 256

logger = logging.getLogger(__name__)


def survey_env(settings: Settings) -> Survey:
    seed_globals(settings.train.seed)
    try:
        env = CanonicalEnv(settings)
    except SeveralPlayers:
        return survey_game(settings)
    with closing(env):
        if settings.eval.figure in GAME_METRICS:
            raise UserError(
                f"eval.metric is {settings.eval.metric!r}, which is for games, and the env has one "
                "player. Use return_mean, length_mean or one of env.info_keys."
            )
        if settings.players != PlayerSettings():
            logger.warning("[players] has no effect: the env has one player.")
        for notice in notices(env.layout, env.env.observation_space, settings):
            logger.warning(notice)
        survey = survey_of(env.layout, play_randomly(env, _STEPS, settings.train.seed))
        workers = settings.rllib.get("num_env_runners", settings.train.workers)
        if needs_copies(settings):
            try_another_copy(env)
        elif not workers or settings.eval.every_steps:
            keep_as_spare(env.release(), settings)
        return survey
