"""The process that `matrix` starts for one back end. RLlib and Ray start once for all its jobs.

It prints a line of JSON for each job. All other output goes to a log.
"""

import faulthandler
import gc
import importlib
import json
import math
import os
import subprocess
import sys
import time
import traceback
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import masked_rnn
from masked_rnn.testing.updates import record_updates

from .template import render

_SECONDS_PER_JOB = 900  # a hang ends the process
_SMALL = [
    "train.envs_per_worker=3",
    "train.batch_size=96",
    "train.minibatch_size=48",
    "model.max_seq_len=6",
]


class Trial:
    def __init__(self, scratch: Path, answers: dict[str, Any], gpu: bool, tests: bool) -> None:
        self._answers, self._gpu = answers, gpu
        self._package = answers["project_name"]
        self._project, self._site = scratch / self._package, scratch / "site"
        self.stages = [self.generate, self.lint, self.build, self.train, *[self.test] * tests]

    def generate(self) -> None:
        render(self._project, self._answers)

    def lint(self) -> None:
        self._python("-m", "ruff", "check")
        self._python("-m", "ruff", "format", "--check")

    def build(self) -> None:
        """Training imports the package from its wheel."""
        self._python("-m", "hatchling", "build", "--target", "wheel")
        with zipfile.ZipFile(next(self._project.glob("dist/*.whl"))) as wheel:
            wheel.extractall(self._site)
        importlib.invalidate_caches()

    def train(self) -> None:
        config = importlib.import_module(f"{self._package}.config")
        overrides = [*_SMALL, f"train.gpus={int(self._gpu)}"]
        with config.PROJECT.without_other_frameworks():
            algorithm = config.build_config(self._project / "config.toml", overrides).build_algo()
        try:
            before = algorithm.snapshot(0).weights
            updates = record_updates(algorithm)
            summaries = [algorithm.train()["summary"] for _ in range(2)]
            after = algorithm.snapshot(0).weights
        finally:
            algorithm.stop()
        # The second bias of an LSTM exists only in torch.
        unmoved = [n for n in before if np.array_equal(before[n], after[n]) and "bias_hh" not in n]
        assert not unmoved, f"these weights did not move: {unmoved}"
        assert math.isfinite(summaries[-1]["loss"]), "the loss is not finite"
        assert not any(summary["illegal_actions"] for summary in summaries), "an action was illegal"
        devices = set().union(*(update["devices"] for update in updates))
        assert not self._gpu or devices == {"cuda"}, f"weights and batches were on {devices}"

    def test(self) -> None:
        path, tests = list(sys.path), self._project / "tests"
        try:
            status = pytest.main([str(tests), "-q", "--tb=short", "-p", "no:faulthandler"])
        finally:
            gc.unfreeze()  # undoes the project's conftest.py, so that its garbage is freed
            # The next project's tests have the same module names.
            sys.path[:] = path
            for name, module in list(sys.modules.items()):
                if str(tests) in str(getattr(module, "__dict__", {}).get("__file__")):
                    del sys.modules[name]
        assert status == 0, "the generated tests failed"

    def _python(self, *arguments: str) -> None:
        subprocess.run([sys.executable, *arguments], cwd=self._project, check=True)


def main(scratch: Path, jobs: list[dict[str, Any]]) -> None:
    results, log = os.fdopen(os.dup(1), "w"), (scratch / "log").open("a")
    os.dup2(log.fileno(), 1)
    os.dup2(log.fileno(), 2)
    site = scratch / "site"
    site.mkdir()
    sys.path.insert(0, str(site))
    # For Ray's workers, which start later. The runtime is this one, whatever a wheel asks for.
    path = [str(site), str(Path(masked_rnn.__file__).parents[1]), os.getenv("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, path))

    for job in jobs:
        faulthandler.dump_traceback_later(_SECONDS_PER_JOB, exit=True)
        began, passed, failure = time.monotonic(), [], None
        for stage in Trial(scratch, **job).stages:
            sys.stdout.flush()
            log.truncate(0)
            try:
                stage()
            except Exception as error:
                sys.stdout.flush()
                output = (scratch / "log").read_text(errors="replace")[-4000:]
                failure = f"{stage.__name__}: {error}\n{output}\n{traceback.format_exc(limit=-4)}"
                break
            passed.append(stage.__name__)
        outcome = {"stages": passed, "failure": failure, "seconds": time.monotonic() - began}
        print(json.dumps(outcome), file=results, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
