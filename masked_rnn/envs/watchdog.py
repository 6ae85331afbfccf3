"""Say where an env is when a call to it does not return. It only looks, so a step costs no more."""

import functools
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import CodeType, FrameType
from typing import TypeVar

PATIENCE_SECONDS = 15.0

_Function = TypeVar("_Function", bound=Callable)
_RUNTIME = __name__.partition(".")[0]
_calls: dict[CodeType, str] = {}

logger = logging.getLogger(__name__)


def calls_the_env(name: str) -> Callable[[_Function], _Function]:
    """Marks a function, and leaves it as it is. `name` is what it calls, for the message."""

    def mark(function: _Function) -> _Function:
        _calls[function.__code__] = name
        return function

    return mark


def env_call(frame: FrameType | None) -> tuple[FrameType, str, str] | None:
    """If `frame` lies within a call to an env: the call's frame, its name, and the place."""
    places: list[str] = []
    for outer, line in traceback.walk_stack(frame) if frame else ():
        if outer.f_code in _calls and places:
            return outer, _calls[outer.f_code], ", from ".join(places[:3])
        if outer.f_globals.get("__name__", "").partition(".")[0] != _RUNTIME:
            places.append(f"{outer.f_code.co_filename}:{line}")
    return None


@functools.cache
def watch_envs() -> None:
    threading.Thread(target=_watch, name="env watchdog", daemon=True).start()


def _watch() -> None:
    began: dict[FrameType, float] = {}
    told = set()  # an env that is merely slow is named once for each place
    while True:
        time.sleep(1.0)
        now = time.monotonic()
        calls = [*filter(None, map(env_call, sys._current_frames().values()))]
        began = {frame: began.get(frame, now) for frame, _, _ in calls}
        for frame, name, place in calls:
            if now - began[frame] >= PATIENCE_SECONDS and (name, place) not in told:
                told.add((name, place))
                logger.warning(
                    f"The env's {name} has not returned for {PATIENCE_SECONDS:g} s. It is at "
                    f"{place}. Ctrl-C ends the wait.",
                    extra={"names_log": True},
                )
                began[frame] = float("inf")
