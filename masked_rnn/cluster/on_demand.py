"""Train with no Ray, which takes seconds to start, for as long as nothing needs it."""

import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from unittest import mock

import ray
from ray._private import auto_init_hook
from ray._private.state import state as cluster_state
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env import env_runner_group

from .session import start_private_ray

_STARTER = "starter of Ray"
# Ray's daemons end with the thread that started them, and a caller's may be short-lived.
_starter = ThreadPoolExecutor(1, _STARTER)


def needs_ray(config: Any) -> bool:
    """Only PPO on the new stack is known to do without."""
    remote = config.num_env_runners, config.num_learners, config.evaluation_num_env_runners
    is_new_ppo = config.enable_rl_module_and_learner and isinstance(config, PPOConfig)
    return any(remote) or not is_new_ppo


def is_on_demand() -> bool:
    return isinstance(env_runner_group.ray, _WithNoStore)


@contextmanager
def ray_on_demand(after_start: Callable[[], None]) -> Iterator[None]:
    """If an env or a callback calls Ray, the one that starts is private."""

    @functools.cache
    def start() -> None:
        _starter.submit(start_private_ray).result()
        if threading.current_thread() is threading.main_thread():
            after_start()

    def starting_first(owner: Any, name: str, **options: Any) -> Any:
        own = getattr(owner, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            if not threading.current_thread().name.startswith(_STARTER):
                start()
            return own(*args, **kwargs | options)

        return mock.patch.object(owner, name, call)

    with (
        starting_first(auto_init_hook, "auto_init_ray"),
        starting_first(cluster_state, "_connect_and_get_accessor"),  # for ray.nodes and its like
        starting_first(ray, "init", ignore_reinit_error=True),
        mock.patch.object(env_runner_group, "ray", _WithNoStore()),
    ):
        yield


class _WithNoStore:
    """RLlib stores the config and the weights for its workers, even if it has none."""

    def put(self, value: Any) -> Any:
        return value

    def __getattr__(self, name: str) -> Any:
        return getattr(ray, name)
