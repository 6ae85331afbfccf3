"""What this project adds to any RLlib algorithm. `backend.py` fills in the rest per API stack."""

import math
import tempfile
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm

from ..errors import UserError, diverged, root_cause
from ..network.runtime import count_gpus, use_threads
from ..storage.arrays import read_arrays, write_arrays
from ..storage.checkpoint import Checkpoint
from ..storage.files import Arrays
from ..wrapping.normalizing import Normalizer
from ..wrapping.statistics import Statistics
from .cluster import require_cpus, start_private_ray
from .env_batch import Tally

_STATISTICS_FILE = "statistics.safetensors"
_MAX_RESTARTS_IN_VAIN = 5  # per worker, with no iteration done in between


class MaskedAlgorithm(Algorithm):
    """Shares normalisation statistics, reports unscaled returns, and stops at any fault.

    Each result has a `summary`: `steps`, `return_mean`, `illegal_actions`, `loss` and more.
    """

    def __init__(self, config: Any = None, **kwargs: Any) -> None:
        start_private_ray()  # before RLlib starts a public one
        super().__init__(config=config, **kwargs)

    def setup(self, config: Any) -> None:
        settings = self.config.env_config["settings"]
        if settings.train.gpus > count_gpus():
            raise UserError("train.gpus is 1, but the framework sees no GPU. Set train.gpus = 0.")
        require_cpus(self._remote_cpus())
        use_threads(settings.train.threads)
        self.statistics: Statistics = self.config.env_config["survey"].statistics
        self.steps = 0
        self._episodes: deque[tuple[float, int]] = deque(maxlen=100)
        self._restarts_in_vain = 0
        super().setup(config)
        self._sync_weights()  # on the old stack, remote runners start with weights of their own
        self._share_statistics()

    def step(self) -> dict[str, Any]:
        self._decay_learning_rate()
        try:
            result = super().step()
        except Exception as error:
            cause = root_cause(error)
            if cause is not error and isinstance(cause, UserError):
                raise UserError(str(cause)) from error
            raise
        losses = self._losses(result)
        for name, value in losses.items():
            if not math.isfinite(value):
                raise diverged(f"the {name.replace('_', ' ')}")
        tallies = self._collect(self.env_runner_group)
        self._collect(self.eval_env_runner_group)
        for tally in tallies:
            self.statistics += tally.statistics
            self.steps += tally.steps
            self._restarts_in_vain *= not tally.steps
        self._share_statistics()
        result["summary"] = self._summarise(tallies, result) | losses
        return result

    def snapshot(self, seconds: float) -> Checkpoint:
        weights, optimizer = self._get_learner_state()
        if not all(np.isfinite(array).all() for array in (*weights.values(), *optimizer.values())):
            raise diverged("a weight")
        return Checkpoint(weights, optimizer, self.statistics, self.steps, seconds)

    def resume(self, checkpoint: Checkpoint) -> None:
        self.statistics, self.steps = checkpoint.statistics, checkpoint.steps
        self._set_learner_state(checkpoint)
        self._sync_weights()
        self._share_statistics()

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """RLlib's own checkpoint, as Ray Tune takes it, with the statistics added."""
        folder = Path(checkpoint_dir).resolve()  # RLlib fails on a relative path
        super().save_checkpoint(str(folder))
        groups = {"statistics": self.statistics.to_arrays(), "steps": {"": np.array(self.steps)}}
        write_arrays(folder / _STATISTICS_FILE, groups)

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        folder = Path(checkpoint_dir).resolve()
        super().load_checkpoint(str(folder))
        layout = self.config.env_config["survey"].layout
        groups = read_arrays(folder / _STATISTICS_FILE, layout, required=("statistics", "steps"))
        self.statistics = Statistics.from_arrays(groups["statistics"], layout)
        self.steps = groups["steps"][""].item()
        self._share_statistics()

    def restore_env_runners(self, env_runner_group: Any) -> list[int]:
        restored = super().restore_env_runners(env_runner_group)
        if restored:
            self._restarts_in_vain += len(restored)
            if (
                self._restarts_in_vain
                > _MAX_RESTARTS_IN_VAIN * env_runner_group.num_remote_workers()
            ):
                raise UserError(
                    "The workers die again and again before they finish a batch. Look in the log "
                    "for a crash or a lack of memory, or try train.workers = 0."
                )
            self._share_statistics()
        return restored

    def _setup_logdir(self) -> None:
        if self._storage:  # under Ray Tune
            super()._setup_logdir()
        else:  # RLlib would leave an empty folder in ~/ray_results
            self._scratch = tempfile.TemporaryDirectory()
            self._logdir = self._scratch.name

    def _remote_cpus(self) -> float:
        runners = self.config.num_env_runners + self.config.evaluation_num_env_runners
        return runners * self.config.num_cpus_per_env_runner + self.config.num_learners

    def _decay_learning_rate(self) -> None:
        """At a constant rate, a policy that has learned its task still collapses now and then."""
        if isinstance(self.config.lr, list) or self.config.lr_schedule:
            return  # the user has given RLlib a schedule
        train = self.config.env_config["settings"].train
        share = np.interp(self.steps / train.steps, [0.5, 1.0], [1.0, train.final_lr_share])
        self._set_learning_rate(float(self.config.lr * share))

    def _share_statistics(self) -> None:
        env_config = self.config.env_config
        normalizer = Normalizer(
            env_config["survey"].layout, env_config["settings"].env, self.statistics
        )
        self._call_envs(self.env_runner_group, "supervise", normalizer, True)
        self._call_envs(self.eval_env_runner_group, "supervise", normalizer, False)

    def _collect(self, group: Any) -> list[Tally]:
        tallies = self._call_envs(group, "collect")
        for tally in tallies:
            if tally.fault is not None:
                raise tally.fault
        return tallies

    def _call_envs(self, group: Any, method: str, *args: Any) -> list[Any]:
        if group is None:
            return []
        call = self._env_caller(method, args)
        return [answer for answers in group.foreach_env_runner(call) for answer in answers]

    def _summarise(self, tallies: list[Tally], result: dict[str, Any]) -> dict[str, Any]:
        """Means are over this iteration's episodes, or the last 100 if those are more."""
        new = [episode for tally in tallies for episode in tally.episodes]
        self._episodes.extend(new)
        summary: dict[str, Any] = {
            "steps": self.steps,
            "return_mean": None,
            "length_mean": None,
            "episodes": len(new),
            "illegal_actions": sum(tally.illegal_actions for tally in tallies),
        }
        if self._episodes:
            returns, lengths = np.array(max(new, list(self._episodes), key=len)).T
            summary |= {"return_mean": float(returns.mean()), "length_mean": float(lengths.mean())}
            # RLlib saw scaled rewards, or with the batched runner no episodes at all.
            result.setdefault("env_runners", {}).update(
                episode_len_mean=summary["length_mean"],
                episode_return_mean=summary["return_mean"],
                episode_return_min=float(returns.min()),
                episode_return_max=float(returns.max()),
            )
        return summary

    @staticmethod
    def _env_caller(method: str, args: tuple[Any, ...]) -> Callable[[Any], list[Any]]:
        """A function of a runner that calls `method` on each of its `TrainingEnv`s."""
        raise NotImplementedError

    def _losses(self, result: Mapping[str, Any]) -> dict[str, float]:
        raise NotImplementedError

    def _get_learner_state(self) -> tuple[Arrays, Arrays]:
        """The weights, and the optimiser's state."""
        raise NotImplementedError

    def _set_learner_state(self, checkpoint: Checkpoint) -> None:
        raise NotImplementedError

    def _set_learning_rate(self, rate: float) -> None:
        raise NotImplementedError

    def _sync_weights(self) -> None:
        raise NotImplementedError


def pick_losses(stats: Mapping[str, Any]) -> dict[str, float]:
    """The same few names, whichever algorithm's `stats` these are."""
    names = {
        "total_loss": "loss",
        "policy_loss": "policy_loss",
        "pi_loss": "policy_loss",
        "vf_loss": "value_loss",
        "entropy": "entropy",
    }
    names |= {name: name for name in stats if name.startswith("loss/")}  # from custom.py
    return {ours: float(stats[theirs]) for theirs, ours in names.items() if theirs in stats}
