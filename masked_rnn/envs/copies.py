"""The copies of the env in this process. No two may be one object, and some envs allow only one."""

import atexit
import weakref
from typing import Any

import gymnasium as gym

from masked_rnn.errors import FAILURES, CopyError, UserError, env_failed, warn_once
from masked_rnn.settings import Settings

from .context import Place
from .conventions import innermost
from .first_row import FirstRow
from .loading import load_for_one, recipe_of, with_own_wrapper
from .watchdog import calls_the_env

_holders: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # by id of the env
_spares: dict[str, gym.Env] = {}


def make_copy(settings: Settings, place: Place) -> gym.Env:
    spare = None if place.stream or place.rows > 1 else _spares.pop(recipe_of(settings), None)
    close_spare()
    return with_own_wrapper(load_for_one(settings, place), settings) if spare is None else spare


def hold(env: gym.Env, holder: Any) -> None:
    if _holders.setdefault(_identity(env), holder) is not holder:
        raise UserError(
            "env.id gives the very same object each time, so its copies would step one another. "
            "Return a new env from each call, or set train.envs_per_worker = 1."
        )


def let_go(env: gym.Env) -> None:
    _holders.pop(_identity(env), None)


def keep_as_spare(env: gym.Env, settings: Settings) -> None:
    """The next copy will be this one, so a process that needs only one never makes a second."""
    close_spare()
    _spares[recipe_of(settings)] = env


@atexit.register
def close_spare() -> None:
    while _spares:
        close_env(_spares.popitem()[1])


@calls_the_env("close()")
def close_env(env: gym.Env) -> None:
    """Its work is done, so a failure here costs nothing."""
    try:
        env.close()
    except FAILURES as error:
        warn_once(str(env_failed("The env's close() failed.", error)))


def copy_failed(
    fault: UserError, settings: Settings, for_rllibs_evaluation: bool = False
) -> CopyError:
    train = settings.train
    fix = (
        f"Training uses {train.envs_per_worker * max(train.workers, 1)} at once. If there can be "
        "only one in a process, set train.envs_per_worker = 1; if only one on a machine, as with a "
        "lock or a port, train.workers = 0 as well."
    )
    if for_rllibs_evaluation:
        fix = (
            "This one is for rllib.evaluation_interval. Remove that, or give it a process of its "
            "own with rllib.evaluation_num_env_runners = 1."
        )
    return CopyError(f"One copy of the env worked, but a further one did not. {fault}\n{fix}")


def _identity(env: gym.Env) -> int:
    return id(env.vector.layers[-1] if isinstance(env, FirstRow) else innermost(env))
