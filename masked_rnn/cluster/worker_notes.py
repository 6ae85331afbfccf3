"""Show the notices of workers, and where one crashed. All else that they print is for the log."""

import functools
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray._private.ray_logging import global_worker_stdstream_dispatcher

_PREFIX = "notice: "
_CRASH = "Stack (most recent call first):"  # faulthandler's heading

logger = logging.getLogger(__name__)


@functools.cache
def send_notes(package: str) -> None:
    """Those of the runtime, and of the project's `package`."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{_PREFIX}%(message)s"))
    for name in ("masked_rnn", package):
        logging.getLogger(name).addHandler(handler)


@contextmanager
def relaying_notes() -> Iterator[None]:
    told = set()

    def relay(batch: dict[str, Any]) -> None:
        lines = batch.get("lines", [])
        for after, line in enumerate(lines, start=1):
            if line.strip() == _CRASH:
                places = re.findall(r'File "(.*)", line (\d+)', "\n".join(lines[after : after + 3]))
                line = f"{_PREFIX}It crashed at {', from '.join(map(':'.join, places))}."
            if line.startswith(_PREFIX) and line not in told:
                told.add(line)
                logger.warning(f"On a worker: {line[len(_PREFIX) :]}", extra={"names_log": True})

    global_worker_stdstream_dispatcher.add_handler(__name__, relay)
    try:
        yield
    finally:
        global_worker_stdstream_dispatcher.remove_handler(__name__)
