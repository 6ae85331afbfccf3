"""Say, once, if the env takes most of the time and workers would help."""

import logging
from collections.abc import Sequence
from typing import Any

import ray
from ray._private.utils import get_num_cpus

from .env_batch import Tally

_SECONDS_TO_JUDGE = 10.0
_SLOW_STEP = 2e-4  # seconds. Below it, sending the steps costs about what a worker saves

logger = logging.getLogger(__name__)


class WorkerAdvice:
    def __init__(self, config: Any) -> None:
        self._workers, self._envs = config.num_env_runners, config.num_envs_per_env_runner
        self._seconds = self._env_seconds = self._steps = 0.0

    def add(self, tallies: Sequence[Tally], seconds: float) -> None:
        """Of one iteration."""
        if self._seconds >= _SECONDS_TO_JUDGE:
            return
        self._seconds += seconds
        self._env_seconds += sum(tally.env_seconds for tally in tallies)
        self._steps += sum(tally.steps for tally in tallies)
        if self._seconds >= _SECONDS_TO_JUDGE and self._steps:
            self._judge()

    def _judge(self) -> None:
        samplers = max(self._workers, 1)
        share, step = self._env_seconds / samplers / self._seconds, self._env_seconds / self._steps
        envs = samplers * self._envs
        free = ray.available_resources().get("CPU", 0) if ray.is_initialized() else get_num_cpus()
        workers = min(self._workers + int(free), envs)
        if share > 0.5 and step > _SLOW_STEP and workers > samplers:
            logger.warning(
                f"The env takes {min(share, 1):.0%} of the time, {1000 * step:.1f} ms a step. To step "
                f"its copies in parallel, set train.workers = {workers} and "
                f"train.envs_per_worker = {envs // workers}."
            )
