import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scaffold.template import render

ROOT = Path(__file__).parents[1]
ENVS = ROOT / "tests" / "envs.py"
TABLES = ROOT / "tests" / "tables.py"
VECTORS = ROOT / "tests" / "vectors.py"
GAMES = ROOT / "tests" / "games.py"
BACK_ENDS = {
    "torch-new": {"framework": "torch", "api_stack": "new"},
    "torch-old": {"framework": "torch", "api_stack": "old"},
    "tensorflow": {"framework": "tensorflow"},
}
SMALL = [
    "model.max_seq_len=5",
    "train.envs_per_worker=3",
    "train.batch_size=96",
    "train.minibatch_size=48",
    "train.epochs=1",
]
_GIVEN = set(os.environ)


def generate(folder, **answers):
    """With an LSTM unless told, which is quicker than the default core."""
    render(folder, {"project_name": "my-agent", "recurrent": "lstm", **answers})
    return folder


def long_but(names, *kept):
    """Parameters that each start Ray for the same path. All but `kept` are left to `make long`."""
    assert set(kept) <= set(names)
    return [pytest.param(name, marks=[pytest.mark.long] * (name not in kept)) for name in names]


def sets(*settings):
    return [f"--set={setting}" for setting in settings]


def environment(project, **more):
    """Less what a Ray in this process has set."""
    inherited = {k: v for k, v in os.environ.items() if k in _GIVEN or not k.startswith("RAY_")}
    return {**inherited, "PYTHONPATH": os.pathsep.join(map(str, [project / "src", ROOT])), **more}


def python(project, *arguments, status=0, timeout=1500, **options):
    """Runs Python in a generated project, as if it were installed."""
    options.setdefault("env", environment(project))
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=project, capture_output=True, text=True, timeout=timeout, **options
    )
    assert status in (None, done.returncode), f"{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    return done


def with_stock_ray(home, *arguments, unused="TF", **options):
    """Runs Python in the repository, such that a stock Ray contacts no other host."""
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    variables = {
        k: v for k, v in environment(ROOT).items() if not k.startswith(("TF_", "RLLIB_"))
    } | {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(ROOT),
        f"RLLIB_TEST_NO_{unused}_IMPORT": "1",  # saves seconds
    }
    return python(ROOT, *arguments, env=variables, **options)


def command(project, *arguments, **options):
    return python(project, "-m", "my_agent", *arguments, **options)


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, "-C", str(folder), *map(str, arguments)]
    return subprocess.check_output(command, text=True).strip()


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Change")


def replace_in(file, old, new):
    text = file.read_text()
    assert old in text, f"{file} has no {old!r}"
    file.write_text(text.replace(old, new, 1))
