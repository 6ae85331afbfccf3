"""The ways in which training ends early: a signal, or the death of one of RLlib's threads."""

import _thread
import signal
import threading
from contextlib import ExitStack
from typing import Any, Self

from ..rllib.thread_guard import thread_died

_GRACE_SECONDS = 20.0


class Stopper:
    """A first Ctrl-C or SIGTERM asks for a stop after this iteration; a second one interrupts it.

    So does the death of one of RLlib's threads outside a `ThreadGuard`, which would hang the run.
    """

    def __init__(self) -> None:
        self.signal = 0
        self._thread_error: BaseException | None = None
        self._timer = threading.Timer(_GRACE_SECONDS, _interrupt_main_thread)
        self._timer.daemon = True

    def __enter__(self) -> Self:
        self._undo = ExitStack()
        for number in (signal.SIGINT, signal.SIGTERM):
            self._undo.callback(signal.signal, number, signal.signal(number, self._on_signal))
        self._previous_hook, threading.excepthook = threading.excepthook, self._on_thread_error
        self._undo.callback(setattr, threading, "excepthook", self._previous_hook)
        self._undo.callback(self._timer.cancel)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._undo.close()
        if self._thread_error is not None:
            raise thread_died(self._thread_error) from None

    def _on_signal(self, number: int, frame: Any) -> None:
        if self.signal or self._thread_error:
            raise KeyboardInterrupt
        self.signal = number
        self._timer.start()

    def _on_thread_error(self, details: Any) -> None:
        self._previous_hook(details)  # the traceback, for the log
        if type(details.thread).__module__.startswith("ray.rllib") and not self._thread_error:
            self._thread_error = details.exc_value
            _interrupt_main_thread()


def _interrupt_main_thread() -> None:
    if hasattr(signal, "pthread_kill"):  # only a real signal ends a wait on a lock
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()
