"""A tiny process that ends Ray's agents if this one is killed. They would linger for a minute."""

import subprocess
import sys
from pathlib import Path

# Its input ends when its parent does, however that happens. psutil spares a pid that has come to
# mean another process; os.pidfd_open would too, but conda's Python lacks it.
_SCRIPT = """
import contextlib, psutil, shutil, sys
daemons = [process for process in psutil.process_iter() if str(process.pid) in sys.argv[2:]]
sys.stdin.read()
for daemon in daemons:
    with contextlib.suppress(psutil.Error):
        daemon.kill()
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""

_reapers: list[subprocess.Popen] = []  # keeps their pipes open


def reap_after_exit(pids: list[int], scratch: Path) -> None:
    if sys.platform != "linux":
        return  # elsewhere Ray starts a reaper of its own
    _reapers.append(
        subprocess.Popen(
            [sys.executable, "-P", "-c", _SCRIPT, str(scratch), *map(str, pids)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of Ctrl-C
        )
    )
