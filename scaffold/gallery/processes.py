"""Run Python in an example's project, as its user would."""

import os
import subprocess
import sys
from pathlib import Path

import masked_rnn

from ..errors import UsageError

# Runs a module, and then prints the CPU time of the whole process.
_TIMED = """
import atexit, runpy, sys, time
atexit.register(lambda: print(time.process_time(), file=sys.__stdout__, flush=True))
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
"""


def python(project: Path, *arguments: str) -> str:
    packages = project / "src", Path(masked_rnn.__file__).parents[1]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, packages))}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=project, env=variables, capture_output=True, text=True
    )
    if done.returncode:
        raise UsageError(f"`python {' '.join(arguments)}` failed:\n{done.stderr[-4000:]}")
    return done.stdout


def cpu_seconds(project: Path, module: str, *arguments: str) -> float:
    return round(float(python(project, "-c", _TIMED, module, *arguments).split()[-1]), 1)
