"""What the runtime adds to any RLlib algorithm. `new/` and `old/` fill in the rest."""

import math
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from ray.exceptions import RayTaskError
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from masked_rnn.cluster.on_demand import is_on_demand
from masked_rnn.cluster.session import require_cpus, require_gpus, start_private_ray
from masked_rnn.envs.copies import close_spare
from masked_rnn.envs.seeds import keeping_globals, training_seed
from masked_rnn.errors import UserError, diverged, root_cause, warn_once
from masked_rnn.judging.held_out import HeldOut
from masked_rnn.judging.tries import Try
from masked_rnn.project import Project
from masked_rnn.steps.figures import Figures
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.steps.statistics import Statistics
from masked_rnn.storage.arrays import read_arrays
from masked_rnn.storage.checkpoint import Checkpoint
from masked_rnn.storage.files import Arrays
from masked_rnn.storage.policy import StoredPolicy

from .brief import brief_of, unmarked
from .changes import as_changed, rebuilt
from .env_batch import Tally
from .episodes import episode_reader
from .summary import summarise
from .worker_advice import WorkerAdvice

OWN_STATE = "masked_rnn"  # its key in RLlib's
_MAX_STEPS_IN_VAIN = 50  # iterations in a row
_MAX_RESTARTS_IN_VAIN = 5  # per worker, with no iteration done in between


class MaskedAlgorithm(Algorithm):
    """Shares normalisation statistics, reports unscaled returns, and stops at any fault.

    Each result has a `summary`: `steps`, `return_mean`, `illegal_actions`, `loss` and more.
    """

    def __init__(self, config: Any = None, **kwargs: Any) -> None:
        if config is not None:
            config = as_changed(config, type(self))
        self._held_out: HeldOut | None = None
        self._judged: Figures = {}
        self.best_tries: list[Try] = []  # of the latest iteration, if the env may have one instance
        if not is_on_demand():
            start_private_ray()  # before RLlib starts a public one
        super().__init__(config=config, **kwargs)

    @classmethod
    def default_resource_request(cls, config: Any) -> Any:
        config = as_changed(config, cls)
        close_spare()  # Ray Tune asks this, and trains in other processes
        return super().default_resource_request(
            config if isinstance(config, dict) else config.to_dict()
        )

    def setup(self, config: Any) -> None:
        self._brief_envs()
        settings = brief_of(self.config).settings
        self.project: Project = settings.project
        framework = self.project.framework
        if brief_of(self.config).main_uses_gpu and not (
            framework.count_gpus() or self.config._fake_gpus
        ):
            raise UserError(
                "Training is to use a GPU, but the framework sees no GPU. Set train.gpus = 0, and "
                "ask for none under [rllib]."
                + ' TensorFlow sees one only with its CUDA libraries: pip install "tensorflow[and-cuda]".'
                * (self.project.framework_name == "tensorflow")
            )
        if not brief_of(self.config).main_uses_gpu:
            framework.leave_gpus_alone()
        self._require_resources()
        framework.use_threads(settings.train.threads)
        self.statistics: Statistics = brief_of(self.config).survey.statistics
        self.steps = 0
        self._episodes: deque[Figures] = deque(
            maxlen=self.config.metrics_num_episodes_for_smoothing
        )
        self._evaluation: dict[str, Any] = {}
        self._info_names = list(settings.env.info_paths)
        self._restarts_in_vain = self._steps_in_vain = 0
        self._samples_in_step = settings.train.algorithm == "ppo"  # the others sample all the time
        self._advice = WorkerAdvice(self.config)
        super().setup(config)
        self._sync_weights()  # on the old stack, remote runners start with weights of their own
        self._brief_runners(self.env_runner_group)
        self._brief_runners(self.eval_env_runner_group)

    def raise_env_faults(self) -> None:
        """Those of copies that could not be made, which otherwise show at the first iteration."""
        self._collect(self.env_runner_group)
        self._collect(self.eval_env_runner_group)

    def step(self) -> dict[str, Any]:
        self._follow_curriculum()
        self._decay_learning_rate()
        if not self._samples_in_step:
            _doubt_unbriefed(self.env_runner_group)
        self._evaluation, began, before = {}, time.perf_counter(), self.steps
        try:
            result = super().step()
        except Exception as error:
            cause = root_cause(error.cause if isinstance(error, RayTaskError) else error)
            if cause is not error and isinstance(cause, UserError):
                raise type(cause)(str(cause)) from error
            raise
        losses = self._losses(result)
        for name, value in losses.items():
            if not math.isfinite(value):
                raise diverged(f"the {name.replace('_', ' ')}")
        tallies = self._collect(self.env_runner_group)
        self.best_tries = [tally.best for tally in tallies if tally.best]
        for tally in tallies:
            self.statistics += tally.statistics
            self.steps += tally.steps
            self._restarts_in_vain *= not tally.steps
        self._steps_in_vain = 0 if any(t.steps for t in tallies) else self._steps_in_vain + 1
        if self._steps_in_vain > _MAX_STEPS_IN_VAIN:
            raise UserError(
                f"{_MAX_STEPS_IN_VAIN} iterations in a row have taken no step in the env. Look in "
                "the log for workers that fail, and at any callback that replaces a runner's env."
            )
        self._share_statistics()
        self._advice.add(tallies, time.perf_counter() - began)
        evaluation = {f"evaluation/{name}": value for name, value in self._evaluation.items()}
        summary = summarise(tallies, result, self._episodes, self._info_names)
        result["summary"] = (
            {"steps": self.steps} | summary | losses | self._diagnostics() | evaluation
        )
        if (brief := brief_of(self.config)).settings.env.curriculum:
            result["summary"]["stage"] = brief.stage
        if brief.plays_held_out and brief.settings.eval.every_steps:
            result["summary"] |= self._play_held_out(before)
        return result

    def cleanup(self) -> None:
        if self._held_out:
            self._held_out.close()
        self._held_out = None
        super().cleanup()

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        """On envs of its own. Without `evaluation_interval`, RLlib would take those of training."""
        with ExitStack() as stack:
            if not parallel_train_future:  # or training is drawing numbers meanwhile
                stack.enter_context(self.project.framework.keeping_randomness())
                stack.enter_context(keeping_globals())
            if self.eval_env_runner_group is None:
                config = self.evaluation_config.copy(copy_frozen=False)
                config.seed = None  # or RLlib would seed the framework anew
                self.eval_env_runner_group: Any = EnvRunnerGroup(
                    env_creator=self.env_creator,
                    default_policy_class=self.get_default_policy_class(self.config),
                    config=config,
                    logdir=self.logdir,
                )
                self._brief_runners(self.eval_env_runner_group)
            result = super().evaluate(parallel_train_future)
        tallies = self._collect(self.eval_env_runner_group)
        self._evaluation = summarise(tallies, result, deque(), self._info_names)
        return result

    def snapshot(self, seconds: float) -> Checkpoint:
        weights, optimizer = self._get_learner_state()
        if not all(np.isfinite(array).all() for array in (*weights.values(), *optimizer.values())):
            raise diverged("a weight")
        return Checkpoint(weights, optimizer, self.statistics, self.steps, seconds)

    def resume(self, checkpoint: Checkpoint) -> None:
        self.statistics, self.steps = checkpoint.statistics, checkpoint.steps
        self._set_learner_state(checkpoint)
        self._follow_schedules()
        self._sync_weights()
        self._share_statistics()

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """RLlib fails on a relative path."""
        super().save_checkpoint(str(Path(checkpoint_dir).resolve()))

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        super().load_checkpoint(str(Path(checkpoint_dir).resolve()))

    def restore_env_runners(self, env_runner_group: Any) -> list[int]:
        if self._samples_in_step:
            _doubt_unbriefed(env_runner_group)
        restored = super().restore_env_runners(env_runner_group)
        if restored:
            self._restarts_in_vain += len(restored)
            most = _MAX_RESTARTS_IN_VAIN * env_runner_group.num_remote_workers()
            if self._restarts_in_vain > most:
                raise UserError(
                    "The workers die again and again before they finish a batch. Look in the log "
                    "for a crash or a lack of memory, or try train.workers = 0."
                )
            self._brief_runners(env_runner_group)
        return restored

    def _follow_curriculum(self) -> None:
        """A stage may have other spaces, which RLlib fixes at its start. So it starts again."""
        brief = brief_of(self.config)
        if brief.settings.env.stage_at(self.steps) == brief.stage:
            return
        state, callbacks = self.snapshot(0.0), getattr(self, "callbacks", None)
        self.cleanup()
        config = rebuilt(self.config, type(self), brief.settings, brief.survey, self.steps)
        if config.seed is not None:  # or the stage would replay the episodes of the start
            config.seed = training_seed(config.seed, self.steps)
        config.validate()
        config.freeze()
        self.config: Any = config
        self.metrics = MetricsLogger(root=True, stats_cls_lookup=config.stats_cls_lookup)
        self.setup(config)
        self.callbacks = callbacks  # they may hold state
        self.raise_env_faults()
        self.resume(state)

    def _play_held_out(self, before: int) -> Figures:
        """The latest figures. Tune wants its metric in every result, the first one too."""
        brief = brief_of(self.config)
        self._held_out = self._held_out or HeldOut(brief.settings, brief.survey)
        if self._held_out.is_due(before, self.steps) or not self._judged:
            self._judged = self._held_out.judge(self._policy()) | {"eval/steps": self.steps}
            del self._judged["eval/is_best"]  # no best policy is kept here
        return self._judged

    def _policy(self) -> StoredPolicy:
        brief, weights = brief_of(self.config), self._get_learner_state()[0]
        return StoredPolicy(brief.settings, brief.survey.layout, weights, self.statistics)

    def _add_policy(self, checkpoint: Path) -> None:
        """For `Agent`, which opens no pickle."""
        self._policy().save(checkpoint / "policy")

    def _own_state(self) -> dict[str, Any]:
        """What RLlib's checkpoints must hold beside RLlib's own. Arrays, so that it names no class."""
        return {"statistics": self.statistics.to_arrays(), "steps": {"": np.array(self.steps)}}

    def _set_own_state(self, groups: Mapping[str, Arrays]) -> None:
        layout = brief_of(self.config).survey.layout
        self.statistics = Statistics.from_arrays(groups["statistics"], layout)
        self.steps = groups["steps"][""].item()
        self._episodes.clear()
        self._judged = {}
        self._follow_schedules()
        self._share_statistics()

    def _read_side_files(self, folder: Path) -> None:
        """Where a checkpoint from before `OWN_STATE` has the same."""
        layout = brief_of(self.config).survey.layout
        groups: dict[str, Arrays] = {}
        for file in folder.glob("*.safetensors"):
            groups |= read_arrays(file, layout, required=("statistics",))
        if groups:
            self._set_own_state(groups)

    def _brief_runners(self, group: Any) -> None:
        """With all but the weights, which RLlib sends."""
        self._share_statistics()
        if group is not None:
            group.foreach_env_runner(lambda runner: setattr(runner, "is_briefed", True))

    def _setup_logdir(self) -> None:
        if self._storage:  # under Ray Tune
            super()._setup_logdir()
        else:  # RLlib would leave an empty folder in ~/ray_results
            self._scratch = tempfile.TemporaryDirectory()
            self._logdir = self._scratch.name

    def _brief_envs(self) -> None:
        """On what a script or a sweep may have changed since `build_config`."""
        config, brief = self.config, brief_of(self.config)
        settings = brief.settings
        # So that no checkpoint names the classes of those marks.
        vars(config).update({name: unmarked(x) for name, x in vars(config).items()})
        vars(config)["settings"] = {n: unmarked(x) for n, x in config.get("settings", {}).items()}
        if config.gamma != settings.gamma:  # rewards are scaled by their discounted sum
            brief.settings = settings.model_copy(
                update={"rllib": settings.rllib | {"gamma": config.gamma}}
            )
        brief.seed = config.seed or 0
        if settings.train.overlap and not (self._is_batched() and config.num_env_runners):
            raise UserError(
                "train.overlap needs PPO's batched runner, on the new API stack, and train.workers "
                "of 1 or more. Set those, or turn it off. APPO and IMPALA overlap by themselves."
            )
        tries = settings.train.tries
        if tries > 1 and not (self._is_batched() and config.num_envs_per_env_runner % tries == 0):
            raise UserError(
                "train.tries needs one player, PPO's batched runner, with no callback that reads "
                "episodes, and a number of envs that it divides. Change those, or set train.tries = 1."
            )
        if brief.survey.is_vector:
            brief.rows = config.num_envs_per_env_runner * (self._is_batched() and tries == 1)
            if not brief.rows:
                _allow_copies_of_a_vector_env(brief.survey.reach.envs)
        brief.share_info = episode_reader(config) is not None
        brief.runners_use_gpu = bool(config.num_gpus_per_env_runner)
        if config.enable_rl_module_and_learner:
            brief.main_uses_gpu = bool(config.num_gpus_per_learner and not config.num_learners)
        else:
            brief.main_uses_gpu = bool(config.num_gpus)

    def _is_batched(self) -> bool:
        """Whether its runners give finished batches, in place of RLlib's episodes."""
        return False

    def _require_resources(self) -> None:
        config, learners = self.config, self.config.num_learners
        runners = config.num_env_runners + config.evaluation_num_env_runners
        gpus = learners * config.num_gpus_per_learner
        require_gpus(gpus + runners * config.num_gpus_per_env_runner)
        cpus = 0 if gpus else learners  # RLlib reserves none for a learner with a GPU
        require_cpus(cpus + runners * config.num_cpus_per_env_runner)

    def _decay_learning_rate(self) -> None:
        """At a constant rate, a policy that has learned its task still collapses now and then."""
        if isinstance(self.config.lr, list) or self.config.lr_schedule:
            return  # the user has given RLlib a schedule
        train = brief_of(self.config).settings.train
        share = np.interp(self.steps / train.steps, [0.5, 1.0], [1.0, train.final_lr_share])
        self._set_learning_rate(float(self.config.lr * share))

    def _share_statistics(self) -> None:
        settings, survey = brief_of(self.config).for_the_env({})
        self._share_normalizer(Normalizer(survey.layout, settings.env, self.statistics))

    def _share_normalizer(self, normalizer: Normalizer) -> None:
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

    @staticmethod
    def _env_caller(method: str, args: tuple[Any, ...]) -> Callable[[Any], list[Any]]:
        """A function of a runner that calls `method` on each of its `TrainingEnv`s."""
        raise NotImplementedError

    def _losses(self, result: Mapping[str, Any]) -> dict[str, float]:
        raise NotImplementedError

    def _diagnostics(self) -> dict[str, float]:
        """What the learner's `UpdateLog` holds."""
        raise NotImplementedError

    def _get_learner_state(self) -> tuple[Arrays, Arrays]:
        """The weights, and the optimiser's state."""
        raise NotImplementedError

    def _set_learner_state(self, checkpoint: Checkpoint) -> None:
        raise NotImplementedError

    def _follow_schedules(self) -> None:
        """Set them to `self.steps`. RLlib would do so only after the next update."""
        raise NotImplementedError

    def _set_learning_rate(self, rate: float) -> None:
        raise NotImplementedError

    def _sync_weights(self) -> None:
        raise NotImplementedError


def _allow_copies_of_a_vector_env(fixed_rows: int) -> None:
    only = (
        "Only PPO's batched runner, on the new API stack and without train.tries, steps all rows "
        "of a vector env"
    )
    if fixed_rows > 1:
        raise UserError(
            f"{only}. Use that, name a single env, or give this one a parameter num_envs."
        )
    warn_once(f"{only}. This run makes copies of it with one row each.")


def _doubt_unbriefed(group: Any) -> None:
    """Ray restarts a dead worker by itself. If no call met it meanwhile, RLlib never learns of that.

    Marked as unhealthy, it gives no samples until RLlib has restored it.
    """
    answers = group.foreach_env_runner(
        lambda runner: (runner.worker_index, hasattr(runner, "is_briefed")), local_env_runner=False
    )
    for worker, is_briefed in answers:
        if not is_briefed:
            group._worker_manager.set_actor_state(worker, healthy=False)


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
