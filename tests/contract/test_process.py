"""`train` as a process: signals, kills, a full disk, and what its Ray may touch."""

import ipaddress
import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from helpers import ENVS, ROOT, SMALL, environment, long_but, metrics, python, sets
from policies import load_checkpoint, load_policy

pytestmark = pytest.mark.slow

TOY = sets(f"env.id={ENVS}:Toy", *SMALL)
OFTEN = TOY + sets("train.checkpoint_seconds=0")


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def rows_in(run):
    file = run / "metrics.jsonl"
    return file.read_text().count("\n") if file.exists() else 0


def saved_steps(run):
    if not (run / "policy/weights.safetensors").exists():  # which is saved last
        return 0
    return load_checkpoint(run).steps


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def training(project, run, *arguments, env=None):
    """A `train` that never ends by itself."""
    line = [sys.executable, "-m", "my_agent", "train", "--out", run, "--steps", "1e9", *arguments]
    process = psutil.Popen(
        line,
        cwd=project,
        env=env or environment(project),
        start_new_session=True,
        # Under nohup it would inherit that SIGHUP is ignored, and rightly go on training.
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            process.kill()
        process.wait()
        process.stdout.close()


def assert_resumes(cli, run):
    saved = saved_steps(run)
    load_policy(run)
    again = "--resume", "--trust"  # another project has trained it
    cli("train", "--out", run, *again, "--steps", saved + 200, *sets("train.workers=0"))
    assert_in_order(run)
    assert metrics(run)[-1]["steps"] >= saved + 200


def assert_all_is_saved(run):
    assert saved_steps(run) == metrics(run)[-1]["steps"] and (run / "curve.png").exists()


def assert_in_order(run):
    for key in ("steps", "seconds"):
        values = [row[key] for row in metrics(run)]
        assert values == sorted(set(values))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_loses_nothing_and_leaves_no_ray_behind(project, cli, tmp_path, name):
    number = signal.Signals[name]
    options = OFTEN if number == signal.SIGKILL else TOY
    with training(project, tmp_path, *options, *sets("train.workers=1")) as process:
        wait_until(lambda: rows_in(tmp_path) >= 3)
        if number == signal.SIGINT:
            assert "Another train" in cli("train", "--out", tmp_path, "--resume", status=2).err
        children = process.children(recursive=True)
        from_terminal = number in (signal.SIGINT, signal.SIGHUP)  # these reach the whole group
        (os.killpg if from_terminal else os.kill)(process.pid, number)
        status = process.wait(60)
        wait_until(lambda: not any(map(is_alive, children)), seconds=30)
        output = process.stdout.read()
    assert len(children) > 3 and "Traceback" not in output
    if number != signal.SIGKILL:
        assert status == 128 + number and "--resume" in output
        assert_all_is_saved(tmp_path)
    assert_resumes(cli, tmp_path)


def failing(project, tmp_path, how, *settings, steps="1e9"):
    """A `train` whose env fails after some iterations, none of which a timer has saved."""
    path = os.pathsep.join(map(str, [project / "src", ROOT, ENVS.parent]))
    variables = environment(project, PYTHONPATH=path, HUNG=str(tmp_path / "hung"))
    options = sets(*SMALL, "env.id=habits:Fails", f"env.kwargs.how={how}", *settings)
    return training(project, tmp_path / "run", *options, "--steps", str(steps), env=variables)


@pytest.mark.parametrize("how", long_but(["hangs", "is deaf"], "hangs"))
def test_a_signal_to_a_hung_env_saves_and_says_where_it_was(project, tmp_path, how):
    with failing(project, tmp_path, how) as process:
        wait_until((tmp_path / "hung").exists)
        sleepers = [child for child in process.children() if child.name() == "sleep"]
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
        for sleeper in sleepers:  # the env's own child
            sleeper.kill()
        output = process.stdout.read()
    assert "in the env's step(), at " in output and "habits.py:" in output and "train.log" in output
    assert_all_is_saved(tmp_path / "run")


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, 1])
def test_a_crash_in_native_code_is_reported_with_its_place(project, tmp_path, workers):
    with failing(project, tmp_path, "crashes", f"train.workers={workers}", steps=1200) as process:
        output = process.stdout.read()
    assert "habits.py" in output and "train.log" in output, output


def test_a_closed_pipe_ends_a_command_quietly_and_loses_nothing(project, tmp_path):
    def unread(*arguments):
        line = [sys.executable, "-m", "my_agent", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(line, cwd=project, env=environment(project), **pipes)

    with unread("check") as process:
        process.stdout.close()
        assert process.stderr.read() == "" and process.wait() == 128 + signal.SIGPIPE
    with unread("train", "--out", tmp_path, "--steps", "1e9", *sets(*SMALL)) as process:
        try:
            wait_until(lambda: rows_in(tmp_path) >= 3)
            process.stderr.close()
            assert process.wait(60) == 128 + signal.SIGPIPE
        finally:
            process.kill()
    assert_all_is_saved(tmp_path)


@pytest.mark.long
def test_twenty_kills_at_random_moments(project, cli, tmp_path):
    rng, saved = random.Random(0), 0
    for kill in range(20):
        with training(project, tmp_path, *(["--resume"] if kill else OFTEN)) as process:
            if kill % 4 == 3:  # while it starts
                time.sleep(rng.uniform(0, 12))
            else:  # while it trains, which with these settings is mostly saving
                wait_until(lambda floor=saved: saved_steps(tmp_path) > floor)
                time.sleep(rng.uniform(0, 1))
            assert process.poll() is None, process.stdout.read()
            children = process.children(recursive=True)
        wait_until(lambda gone=children: not any(map(is_alive, gone)), seconds=90)
        load_policy(tmp_path)
        assert saved_steps(tmp_path) >= saved
        saved = saved_steps(tmp_path)
    assert_resumes(cli, tmp_path)
    steps = [row["steps"] for row in metrics(tmp_path)]
    assert max(b - a for a, b in zip(steps, steps[1:], strict=False)) < 110, "a row is missing"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_stops_the_run_and_keeps_the_last_save(project, cli, tmp_path):
    def fill():
        with suppress(FileExistsError):
            (tmp_path / "policy/.weights.safetensors.partial").symlink_to("/dev/full")
            return True

    with training(project, tmp_path, *OFTEN) as process:
        wait_until(lambda: rows_in(tmp_path) >= 3 and fill())
        wait_until(lambda: process.poll() is not None)
        output = process.stdout.read()
    assert process.returncode == 2 and "No space left" in output and "Traceback" not in output
    (tmp_path / "policy/.weights.safetensors.partial").unlink(missing_ok=True)
    assert_resumes(cli, tmp_path)


KILLED_WITH_TWO_CHILDREN = """
import os, subprocess, sys
vars(os).pop("pidfd_open", None)  # as in conda's Python
from masked_rnn.cluster.reaper import reap_after_exit

quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
daemon, other = (subprocess.Popen(["sleep", "60"], **quiet).pid for _ in range(2))
reap_after_exit([daemon], sys.argv[1])
print(daemon, other, flush=True)
os.kill(os.getpid(), 9)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Ray has a reaper of its own")
def test_a_kill_ends_the_daemons_and_no_other_process(project, tmp_path):
    done = python(project, "-c", KILLED_WITH_TWO_CHILDREN, tmp_path, status=-signal.SIGKILL)
    daemon, other = map(int, done.stdout.split())
    wait_until(lambda: not tmp_path.exists(), seconds=30)
    with suppress(psutil.NoSuchProcess):
        wait_until(lambda: not is_alive(psutil.Process(daemon)), seconds=30)
    assert is_alive(psutil.Process(other))
    os.kill(other, signal.SIGKILL)


TWICE = """
import masked_rnn, ray

for number in range(2):
    masked_rnn.start_private_ray()
    print("got", ray.get(ray.remote(lambda: number).remote(), timeout=60))
    ray.shutdown()
"""


def test_a_second_ray_starts_and_workers_do_despite_a_space(project, tmp_path, monkeypatch):
    (spaced := tmp_path / "my venv").symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", spaced / Path(sys.executable).relative_to(sys.prefix))
    assert "got 1" in python(project, "-c", TWICE).stdout


ON_DEMAND = """
import sys, masked_rnn, ray
from concurrent.futures import ThreadPoolExecutor
from ray.rllib.callbacks.callbacks import RLlibCallback
from masked_rnn.rllib import worker_advice

worker_advice._SECONDS_TO_JUDGE = 1e-9
running = []

class Caller(RLlibCallback):
    def on_train_result(self, **_):
        running.append(ray.is_initialized())
        if len(running) == 2:
            with ThreadPoolExecutor() as pool:
                eval(sys.argv[1])
            Caller.is_private = "HOME" in ray.get_runtime_context().runtime_env["env_vars"]

settings = {"rllib.callbacks_class": "__main__.Caller", "train.batch_size": 256}
masked_rnn.train("Taxi-v3", 700, sys.argv[2], settings)
print(running, Caller.is_private, ray.is_initialized())
"""


CALLS = ["pool.submit(ray.nodes).result()", "ray.put(1)", "ray.init()"]


@pytest.mark.parametrize("call", long_but(CALLS, CALLS[0]))
def test_ray_starts_only_once_something_calls_it_and_is_then_private(project, tmp_path, call):
    printed = python(project, "-c", ON_DEMAND, call, tmp_path).stdout
    assert "[False, False, True] True False" in printed


INTERCEPT_INIT = """
import json, os, ray
from ray._common.usage import usage_lib
from masked_rnn import start_private_ray

def instead_of_starting(**options):
    # Ray's own test of whether to ask, with the question itself replaced.
    usage_lib.get_cloud_from_metadata_requests = lambda: "would have asked"
    report = usage_lib.get_cluster_config_to_report(os.path.expanduser("~/ray_bootstrap_config.yaml"))
    print(json.dumps([report.cloud_provider, usage_lib.usage_stats_enabled(), options["include_dashboard"], ray.util.get_node_ip_address()]))

ray.init = instead_of_starting
start_private_ray()
print(json.dumps(os.environ["HOME"]))
"""


def stock_environment(project, home, **more):
    """As on a user's machine: an empty home, and none of Ray's variables."""
    home.mkdir()
    variables = environment(project, HOME=str(home), **more)
    return {k: v for k, v in variables.items() if not k.startswith(("RAY_", "XDG_"))}


def test_ray_would_not_ask_for_cloud_metadata(project, tmp_path):
    variables = stock_environment(project, tmp_path / "home")
    done = python(project, "-c", INTERCEPT_INIT, env=variables | {"RAY_ADDRESS": "auto"})
    during, after = map(json.loads, done.stdout.splitlines())
    assert "RAY_ADDRESS names the cluster" in done.stderr
    assert during == ["local", False, False, "127.0.0.1"]
    assert after == variables["HOME"]


def test_ray_is_private_and_the_home_is_untouched(project, tmp_path):
    home, run, seen = tmp_path / "home", tmp_path / "run", tmp_path / "seen"
    deep = tmp_path / ("too long for a socket " * 3)
    deep.mkdir()
    variables = stock_environment(project, home, HOMES_SEEN=str(seen), TMPDIR=str(deep))
    # Should the scratch home fail, this keeps Ray from asking, and the test still sees it.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    options = ["--env", f"{ENVS}:homely", *sets(*SMALL, "train.workers=1")]
    with training(project, run, *options, env=variables) as process:
        wait_until(lambda: rows_in(run) >= 1)
        family = [process, *process.children(recursive=True)]
        listening = [
            c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"
        ]
        (daemon,) = [p for p in family if "dashboard.py" in " ".join(p.cmdline())]
        scratch = Path(daemon.environ()["HOME"])
        assert scratch != home and (scratch / "ray_bootstrap_config.yaml").exists()
        process.terminate()
        process.wait(60)
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in listening]
    assert addresses and all(address.is_loopback for address in addresses), addresses
    homes = dict(line.split() for line in seen.read_text().splitlines())
    assert len(homes) == 2 and set(homes.values()) == {str(home)}
    assert [path.name for path in home.iterdir()] == ["ray_bootstrap_config.yaml"]
    assert not scratch.exists()
