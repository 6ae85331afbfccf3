"""A real cluster of two nodes on loopback, and the Ray Tune sweeps of the docs."""

import itertools
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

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
    assert metrics(project / "run")[-1]["steps"] >= 300
    seen = map(json.loads, (tmp_path / "seen").read_text().splitlines())
    files = {file for its_home, *files in seen if its_home == str(tmp_path) for file in files}
    assert {Path(file).parent.name for file in files} == {"masked_rnn", "my_agent"}
    assert all(Path(file).is_relative_to(home) for file in files), "they are not Ray's copies"


def test_an_address_where_nothing_listens_fails_at_once(project, tmp_path):
    options = "--out", tmp_path, "--address", f"127.0.0.1:{free_port()}"
    assert "Cannot reach a Ray cluster" in command(project, "train", *options, status=2).stderr


@pytest.mark.long
def test_the_tune_sweeps_in_the_docs_with_a_relative_env_file(tmp_path):
    scripts = re.findall(r"```python\n(.*?)```", (ROOT / "docs/scaling.md").read_text(), re.S)
    (generate(tmp_path) / "sweeps.py").write_text("".join(scripts))
    shutil.copy(ENVS, tmp_path / "my_envs.py")
    replace_in(tmp_path / "config.toml", "my_agent.env:make_env", "my_envs.py:Toy")
    output = python(tmp_path, "sweeps.py").stdout
    assert re.search(r"best lr: 0\.00\d+", output) and re.search("best core: (lstm|gru)", output)
    results = list(tmp_path.glob("runs/*/*/result.json"))
    assert len(results) == 4 and all(file.read_text() for file in results)
