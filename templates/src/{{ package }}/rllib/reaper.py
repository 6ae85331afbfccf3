"""A tiny process that ends Ray's agents if this one is killed. They would linger for a minute."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

# Its input ends when its parent does, however that happens.
_SCRIPT = """
import contextlib, shutil, signal, sys
sys.stdin.read()
for descriptor in sys.argv[2:]:
    with contextlib.suppress(OSError):
        signal.pidfd_send_signal(int(descriptor), signal.SIGKILL)
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""

_reapers: list[subprocess.Popen] = []  # keeps their pipes open


def reap_after_exit(pids: list[int], scratch: Path) -> None:
    if sys.platform != "linux":
        return  # elsewhere Ray starts a reaper of its own
    descriptors = []  # unlike a pid, one of these can never come to mean another process
    for pid in pids:
        with suppress(OSError, AttributeError):
            descriptors.append(os.pidfd_open(pid))
    _reapers.append(
        subprocess.Popen(
            [sys.executable, "-IS", "-c", _SCRIPT, str(scratch), *map(str, descriptors)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,  # out of reach of Ctrl-C
        )
    )
    for descriptor in descriptors:
        os.close(descriptor)
