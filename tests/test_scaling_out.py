"""A real cluster of two nodes on loopback, the Ray Tune sweep of the docs, and `tune`."""

import itertools
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from helpers import (
    ENVS,
    ROOT,
    SMALL,
    command,
    environment,
    generate,
    metrics,
    python,
    replace_in,
    sets,
)

pytestmark = pytest.mark.slow


# What a job server and an autoscaler would have told Ray, and then what `train` asks of it.
AS_A_JOB_THAT_MAY_GROW = """
import json, os, sys, ray
from ray.core.generated.autoscaler_pb2 import ClusterConfig
from masked_rnn.cluster.session import join_cluster, require_cpus
from my_agent.config import PROJECT

job = {"runtime_env": {"working_dir": os.getcwd(), "env_vars": {"RLLIB_TEST_NO_TF_IMPORT": "1"}}}
os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"] = json.dumps(job)
join_cluster(sys.argv[1], PROJECT, None)
config = ClusterConfig(node_group_configs=[{"resources": {"CPU": 2}, "max_count": 2}])
ray._private.worker.global_worker.gcs_client.report_cluster_config(config.SerializeToString())
require_cpus(4)
"""
WITH_MLFLOW = """
import json, pathlib, mlflow
from ray.air.integrations.mlflow import MLflowLoggerCallback
folder = pathlib.Path("mlruns").resolve().as_uri()
logger = MLflowLoggerCallback(tracking_uri=folder, experiment_name="sweep")
{script}
client = mlflow.MlflowClient(folder)
runs = [r.data for r in client.search_runs([client.get_experiment_by_name("sweep").experiment_id])]
print(json.dumps([
    [r.params["settings/model.core"], r.params["lr"], r.metrics["summary/eval/return_mean"] + r.metrics["summary/loss"]]
    for r in runs
]))
"""
REPORTS_ITS_PACKAGES = """

def reporting():
    import json, masked_rnn, my_agent

    with open(os.environ["SEEN"], "a") as seen:
        print(json.dumps([os.environ["HOME"], masked_rnn.__file__, my_agent.__file__]), file=seen)
    return Toy()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def node(variables, folder, *options):
    line = [Path(sys.executable).with_name("ray"), "start", "--block", *options]
    with subprocess.Popen(
        line, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            output = list(itertools.takewhile(lambda text: "--block" not in text, process.stdout))
            assert "Ray runtime started" in "".join(output), "".join(output)
            yield
        finally:
            process.terminate()


def test_train_joins_a_cluster_and_ships_both_packages(tmp_path):
    project, address = generate(tmp_path / "project"), f"127.0.0.2:{free_port()}"
    (project / "my_envs.py").write_text(ENVS.read_text() + REPORTS_ITS_PACKAGES)
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # short, for its sockets
        for folder in (home, tmp_path):
            (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        private = {
            "HOME": str(home),
            "RAY_TMPDIR": str(home),
            "RAY_AUTH_TOKEN": "0" * 64,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",  # or `ray start` refuses a second node
            "SEEN": str(tmp_path / "seen"),
        }
        # The nodes can import neither package, and only the second has a CPU.
        variables = environment(project, **private, PYTHONPATH="", PYTHONUNBUFFERED="1")
        head = [
            "--head",
            "--node-ip-address=127.0.0.2",  # Ray would replace 127.0.0.1 with the outward address
            f"--port={address.partition(':')[2]}",
            "--num-cpus=0",
            "--include-dashboard=false",
        ]
        stack.enter_context(node(variables, home, *head))
        second = f"--address={address}", "--node-ip-address=127.0.0.3", "--num-cpus=1"
        stack.enter_context(node(variables | {"HOME": str(tmp_path)}, home, *second))

        def train(out, workers, status):
            options = f"--address={address}", "--env=my_envs.py:reporting", "--steps=300"
            settings = sets(*SMALL, f"train.workers={workers}")
            return command(
                project, "train", "--out", out, *options, *settings, env=driver, status=status
            )

        driver = environment(project, **private)
        job = python(project, "-c", AS_A_JOB_THAT_MAY_GROW, address, env=driver)
        assert "grow from 1 CPUs to 4" in job.stderr
        refusal = train("too-many", 5, status=2).stderr
        assert "need 5 CPUs, and Ray has 1, and can grow to 4" in refusal
        train("run", 1, status=0)
        (tmp_path / "seen").rename(tmp_path / "seen by train")
        options = f"--address={address}", "--env=my_envs.py:reporting", "--steps=200", *sets(*SMALL)
        search = "--vary=train.lr=0,0.01", "--trials=1", "--init-from=run", "--set=eval.episodes=2"
        command(project, "tune", "--out=runs/search", *options, *search, env=driver)
    # Its trial ran on the other node, in a folder of its own.
    assert json.dumps(str(tmp_path)) in (tmp_path / "seen").read_text()
    assert metrics(best := project / "runs/search/best")[-1]["steps"] >= 200
    assert json.loads((best / "origin.json").read_text()) == {"init_from": "run"}
    assert all((best / name).exists() for name in ("policy", "best", "checkpoint", "curve.png"))
    assert metrics(project / "run")[-1]["steps"] >= 300
    seen = map(json.loads, (tmp_path / "seen by train").read_text().splitlines())
    files = {file for its_home, *files in seen if its_home == str(tmp_path) for file in files}
    assert {Path(file).parent.name for file in files} == {"masked_rnn", "my_agent"}
    assert all(Path(file).is_relative_to(home) for file in files), "they are not Ray's copies"


def test_an_address_where_nothing_listens_fails_at_once(project, tmp_path):
    options = "--out", tmp_path, "--address", f"127.0.0.1:{free_port()}"
    assert "Cannot reach a Ray cluster" in command(project, "train", *options, status=2).stderr


@pytest.mark.long
def test_the_tune_sweep_in_the_docs_with_a_relative_env_file_and_mlflow(tmp_path):
    (script,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/scaling.md").read_text(), re.S)
    script = script.replace('name="sweep",', 'name="sweep", callbacks=[logger],')
    (generate(tmp_path) / "sweep.py").write_text(WITH_MLFLOW.format(script=script))
    shutil.copy(ENVS, tmp_path / "my_envs.py")
    replace_in(tmp_path / "config.toml", "my_agent.env:make_env", "my_envs.py:Toy")
    offline = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}
    output = python(tmp_path, "sweep.py", env=environment(tmp_path, **offline)).stdout
    assert re.search(r"best: 0\.00\d+ (lstm|gru)", output)
    logged = json.loads(output.splitlines()[-1])
    assert sorted(run[:2] for run in logged) == [
        [c, r] for c in ("gru", "lstm") for r in ("0.001", "0.003")
    ]
    assert len({run[2] for run in logged}) == 4


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_search_goes_on_after_a_kill(tmp_path, number):
    project, search = generate(tmp_path), tmp_path / "runs/search"
    first, evaluate, resume = (
        shlex.split(line.replace("--trials 8 --steps 100k", "--trials 3 --steps 40k"))[1:]
        for block in re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tuning.md").read_text(), re.S)
        for line in block.splitlines()
    )
    line = [sys.executable, "-m", "my_agent", *first]
    with subprocess.Popen(
        line, cwd=project, env=environment(project), start_new_session=True
    ) as process:
        while not (search / "trial-3/best").exists():
            assert process.poll() is None
            time.sleep(0.1)
        time.sleep(0.5)
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, number) if number == signal.SIGINT else process.kill()
    assert process.returncode in (130, -signal.SIGKILL)
    assert not psutil.wait_procs(children, timeout=60)[1]
    before = {name: metrics(search / name) for name in ("trial-1", "trial-2", "trial-3")}
    assert before["trial-3"][-1]["steps"] < 40_000
    ended = tomllib.loads((search / ".search.toml").read_text())["ended"]

    replace_in(project / "config.toml", "entropy = 0.01", "entropy = 0.5")  # too late to count
    assert "For config.toml" in command(project, *resume).stdout
    assert ended and all(metrics(search / name) == before[name] for name in ended)
    (resumed,) = map(json.loads, (search / "trial-3/resumes.jsonl").read_text().splitlines())
    assert resumed["steps"] >= 5000 and not resumed["changes"]
    rows = metrics(search / "trial-3")
    assert rows[0] == before["trial-3"][0] and rows[-1]["steps"] > resumed["steps"]
    command(project, *evaluate)
