"""Start a private local Ray, or join a cluster."""

import atexit
import functools
import json
import logging
import os
import shlex
import shutil
import signal
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
import ray
from ray._common.utils import get_default_system_temp_dir
from ray._private import ray_constants
from ray._private.state import state as cluster_state
from ray.tune.registry import _global_registry

from masked_rnn.environ import environ
from masked_rnn.errors import UserError
from masked_rnn.project import Project

from .reaper import reap_after_exit

_RUNTIME = Path(__file__).parents[1]
_INHERITED = ("TF_USE_LEGACY_KERAS", "RLLIB_TEST_NO_TF_IMPORT", "RLLIB_TEST_NO_TORCH_IMPORT")
# Ray's sockets lie 68 characters deeper, and the path of a socket is limited.
_LONGEST_TEMP_FOLDER = 35 if sys.platform == "darwin" else 39

logger = logging.getLogger(__name__)


def start_private_ray() -> None:
    """Start a Ray that listens on loopback only and contacts no other host, unless one is running.

    Even with usage statistics off, Ray's daemons ask cloud metadata addresses where they run,
    unless they find ~/ray_bootstrap_config.yaml. So they, and only they, get a scratch home.
    """
    if ray.is_initialized():
        return
    home = _scratch_home()
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # By default workers run at low priority, and starve on a busy machine.
    os.environ.setdefault("RAY_worker_niceness", "0")  # noqa: SIM112
    # Ray read this variable when it was imported; its daemons read it anew.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
    # Under `uv run`, Ray would pack the project and build a new environment for its workers.
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    if address := os.environ.get("RAY_ADDRESS"):
        logger.warning(
            f"RAY_ADDRESS names the cluster {address}, but this starts a private Ray. To use the "
            "cluster, give train --address auto; in a script, call ray.init() first."
        )

    home_variable = "USERPROFILE" if os.name == "nt" else "HOME"
    for_workers = {home_variable: str(Path.home())}
    if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & set(os.environ):
        for_workers["RAY_AUTH_TOKEN_PATH"] = str(home / ".ray" / "auth_token")
    others = set(psutil.Process().children(recursive=True))
    # PYTHONUSERBASE keeps what `pip install --user` installed in reach of the daemons.
    for_daemons = {home_variable: str(home), "PYTHONUSERBASE": site.getuserbase()}
    if os.name != "nt" and len(os.fsencode(get_default_system_temp_dir())) > _LONGEST_TEMP_FOLDER:
        for_daemons["RAY_TMPDIR"] = "/tmp"
    runtime_env: dict[str, Any] = {"env_vars": for_workers}
    # Ray gives this path to a shell unquoted, and waits for ever if it has a space.
    if os.name != "nt" and shlex.quote(sys.executable) != sys.executable:
        runtime_env["py_executable"] = shlex.quote(sys.executable)
    try:
        with environ(**for_daemons), _deaf_to_hangups():
            ray.init(
                address="local",
                include_dashboard=False,
                logging_level=logging.WARNING,
                runtime_env=runtime_env,
            )
    except OSError as error:
        raise UserError(
            f"Cannot start Ray: {error}. If its temporary folder is at fault, set RAY_TMPDIR to a "
            f"writable one of at most {_LONGEST_TEMP_FOLDER} characters."
        ) from error
    reap_after_exit(
        [p.pid for p in psutil.Process().children(recursive=True) if p not in others], home
    )


@functools.cache
def _scratch_home() -> Path:
    """One for the process: Ray writes its token there once, and a later start needs it again."""
    home = Path(tempfile.mkdtemp(prefix="ray-home-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return home


def join_cluster(address: str, project: Project, env_file: Path | None) -> None:
    """Connect, and ship the runtime, the project's package and its folder, less .gitignore's files."""
    _require_listener(address)
    if env_file is not None and not env_file.resolve().is_relative_to(Path.cwd()):
        raise UserError(
            f"{env_file} is outside the project's folder, so it cannot be shipped to the cluster. "
            "Move it into the project."
        )
    runtime_env: dict[str, Any] = {
        "working_dir": str(Path.cwd()),
        "py_modules": [str(_RUNTIME), str(project.folder)],
        "excludes": ["/runs", ".venv", ".git", "__pycache__"],
    }
    # Under `ray job submit`, Ray refuses whatever the job has set already.
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")).get("runtime_env") or {}
    runtime_env = {key: value for key, value in runtime_env.items() if key not in job}
    inherited = (set(_INHERITED) & set(os.environ)) - set(job.get("env_vars", ()))
    runtime_env["env_vars"] = {name: os.environ[name] for name in inherited}
    try:
        ray.init(address=address, logging_level=logging.WARNING, runtime_env=runtime_env)
    except Exception as error:
        raise UserError(f"Cannot join the Ray cluster at {address}: {error}") from error


@contextmanager
def ray_session() -> Iterator[None]:
    """Ends a Ray that is started or joined inside, and leaves one that was running before."""
    was_running = ray.is_initialized()
    # Ray moves what tune.register_env holds into its own store, which ends with it.
    registered = dict(_global_registry._to_flush)
    try:
        yield
    finally:
        if not was_running:
            ray.shutdown()
            _global_registry._to_flush.update(registered)


def require_cpus(needed: float, who: str = "The workers and learners") -> None:
    _require(needed, "CPU", "train.workers", who)


def require_gpus(needed: float, who: str = "The workers and learners") -> None:
    _require(needed, "GPU", "train.gpus", who)


def _require(needed: float, resource: str, setting: str, who: str) -> None:
    """Ray would wait for ever for a CPU or GPU that it does not have."""
    available = ray.cluster_resources().get(resource, 0) if needed else 0
    if needed <= available:
        return
    most = (cluster_state.get_max_resources_from_cluster_config() or {}).get(resource, 0)
    if needed > most:
        growth = f", and can grow to {most:g}" if most > available else ""
        raise UserError(
            f"{who} need {needed:g} {resource}s, and Ray has "
            f"{available:g}{growth}. Lower {setting}, or join a larger cluster with --address."
        )
    logger.warning(f"Waiting for the cluster to grow from {available:g} {resource}s to {needed:g}.")


@contextmanager
def _deaf_to_hangups() -> Iterator[None]:
    """For daemons to inherit. If a closed terminal ended them, Ray would end this process at once."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _require_listener(address: str) -> None:
    """Ray retries a dead address for minutes."""
    if address == "auto":
        return
    try:
        url = urlsplit(f"//{address}")
        if "://" in address or not (url.hostname and url.port):
            raise ValueError("give host:port, as `ray start --head` prints it, or auto")
        socket.create_connection((url.hostname, url.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot reach a Ray cluster at --address {address}: {error}.") from error
