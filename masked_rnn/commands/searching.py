"""Run the trials that a search has left, and stop the poor ones early."""

from argparse import Namespace
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from masked_rnn.cluster.mirror import this_node
from masked_rnn.cluster.session import (
    join_cluster,
    ray_session,
    require_cpus,
    require_gpus,
    start_private_ray,
)
from masked_rnn.envs.loading import env_file
from masked_rnn.errors import describe
from masked_rnn.judging.median_rule import MedianRule
from masked_rnn.rllib.config import algorithm_config
from masked_rnn.settings import Settings
from masked_rnn.storage.metrics import Row, read_rows
from masked_rnn.storage.search import Plan, Search

from .console import Console, spell
from .train import Start
from .trials import Job, run_trials

_GRACE = 0.25  # of the steps


def resources_for(start: Start) -> Any:
    """It also meets whatever RLlib refuses."""
    config = algorithm_config(start.settings, start.survey)
    threads = max(config.num_cpus_for_main_process, start.settings.train.threads)
    return config.algo_class.default_resource_request(
        config.resources(num_cpus_for_main_process=threads)
    )


class Referee:
    """Hears each row of each trial. Its state follows from their metrics, so a kill loses none."""

    def __init__(
        self, search: Search, plan: Plan, settings: Mapping[str, Settings], console: Console
    ) -> None:
        self._search, self._plan, self._settings, self._console = search, plan, settings, console
        self._rule = MedianRule(_GRACE * min(each.train.steps for each in settings.values()))
        self._latest: dict[str, str] = {}
        self._steps = dict.fromkeys(settings, 0)
        for name in settings:
            for row in read_rows(search.run_of(name).folder):
                self._is_poor(name, row)

    def run(self, resources: Mapping[str, Any], arguments: Namespace) -> None:
        project, stopper, plan = arguments.project, arguments.stopper, self._plan
        total = sum(self._settings[name].train.steps - self._steps[name] for name in resources)
        with ExitStack() as stack:
            stack.enter_context(ray_session())
            if arguments.address:
                join_cluster(arguments.address, project, env_file(plan.config["env"]["id"]))
            else:
                start_private_ray()
            stopper.listen()
            for needs in (each.required_resources for each in resources.values()):
                require_cpus(needs.get("CPU", 0), "A trial's processes")
                require_gpus(needs.get("GPU", 0), "A trial's processes")
            source = Path(plan.init_from).resolve() if plan.init_from else None
            job = Job(project, plan, Search(self._search.folder.resolve()), source, this_node())
            self._bar = stack.enter_context(self._console.progress("search", total, "steps"))
            with stopper.patient(lambda: None, lambda: None):
                crashes = run_trials(job, resources, self._hear, lambda: bool(stopper.signal))
                for name, error in crashes.items():
                    if not stopper.signal:  # which may have ended Ray too
                        self._say(f"{name} failed: {describe(getattr(error, 'cause', error))}")

    def _hear(self, name: str, row: Row) -> bool:
        """Whether to stop that trial. Its last row is empty."""
        if "fault" in row:
            self._say(f"{name} failed: {row['fault']}")
        elif not row:
            self._end(name, "finished")
        else:
            self._bar.update(max(row["steps"] - self._steps[name], 0))
            is_unfinished = row["steps"] < self._settings[name].train.steps
            if self._is_poor(name, row) and is_unfinished and self._plan.stops_early:
                self._end(name, "stopped")
        return name in self._plan.ended

    def _is_poor(self, name: str, row: Row) -> bool:
        self._steps[name] = row["steps"]
        metric = self._settings[name].eval.settled("eval/exploitability" in row)
        if (figure := row.get(f"eval/{metric.figure}")) is None:
            return False
        self._latest[name] = f", with a held-out {metric.figure} of {spell(figure)}"
        return self._rule.is_poor(name, row["steps"], metric.sign * figure)

    def _end(self, name: str, how: Any) -> None:
        self._plan.ended[name] = how
        self._search.write(self._plan)
        self._bar.total -= max(self._settings[name].train.steps - self._steps[name], 0)
        self._say(f"{name} {how} after {self._steps[name]:,} steps{self._latest.get(name, '')}.")

    def _say(self, text: str) -> None:
        self._bar.clear()
        self._console.note(text)
