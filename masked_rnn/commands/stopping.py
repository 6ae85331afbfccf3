"""The ways in which a command ends early: a signal, or the death of one of RLlib's threads."""

import _thread
import faulthandler
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any, Self

from masked_rnn.envs.watchdog import env_call
from masked_rnn.rllib.thread_guard import thread_died

from .console import Console

_GRACE_SECONDS = 20.0  # for an iteration to end
_LAST_SECONDS = 10.0  # for the main thread to answer an interruption


class Stopper:
    """A signal interrupts the command. Within `patient`, only a second one does, or a deadline.

    Python handles signals on the main thread, which never happens while that is stuck in native
    code. So another thread hears of them too, and at last ends the process.
    """

    def __init__(self, console: Console) -> None:
        self.signal = 0
        self.where = ""  # the env was, if it was interrupted
        self._console = console
        self._signals_to_bear = 0.0
        self._rescue: tuple[Callable[[], None], Callable[[], None]] | None = None
        self._thread_error: BaseException | None = None
        self._over = threading.Event()
        self._numbers: list[int] = []

    def __enter__(self) -> Self:
        self._undo = undo = ExitStack()
        if threading.current_thread() is not threading.main_thread():
            return self
        self._numbers = [signal.SIGINT, signal.SIGTERM]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
            self._numbers.append(signal.SIGHUP)
        receiver, sender = map(undo.enter_context, socket.socketpair())
        sender.setblocking(False)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(sender.fileno()))
        for number in self._numbers:
            undo.callback(signal.signal, number, signal.getsignal(number) or signal.SIG_DFL)
        if faulthandler.is_enabled():
            undo.callback(faulthandler.enable, 2)
        undo.callback(faulthandler.disable)
        self.listen()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._leave_to_parent)
        threading.Thread(target=self._watch, args=(receiver,), daemon=True).start()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._over.set()
        self._undo.close()

    def listen(self) -> None:
        """Call it again after Ray has started, which takes these over."""
        for number in self._numbers:
            signal.signal(number, self._on_signal)
        if self._numbers:  # a crash in native code shows where it was
            faulthandler.disable()
            faulthandler.enable(self._console.native_err, all_threads=False)

    @contextmanager
    def patient(self, save: Callable[[], None], finish: Callable[[], None]) -> Iterator[None]:
        """`save` runs at once after a signal, and `finish` if the main thread stays stuck.

        What follows this context is not interrupted, so that it can save.
        """
        self._signals_to_bear, self._rescue = 1, (save, finish)
        self._previous_hook, threading.excepthook = threading.excepthook, self._on_thread_error
        try:
            yield
        except KeyboardInterrupt:
            self.signal = self.signal or signal.SIGINT
        finally:
            self._signals_to_bear, threading.excepthook = float("inf"), self._previous_hook
        if self._thread_error is not None:
            self.signal = 0
            raise thread_died(self._thread_error) from None

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self.signal = self.signal or number
        self._signals_to_bear -= 1
        if self._signals_to_bear < 0:
            self._note_place(frame)
            raise KeyboardInterrupt

    def _watch(self, receiver: socket.socket) -> None:
        number = 0
        with suppress(OSError, IndexError):  # the command has ended
            while number not in self._numbers or self._thread_error:
                number = receiver.recv(1)[0]
            self.signal = self.signal or number
        if not self.signal:
            return
        if self._rescue:
            with suppress(Exception):  # the main thread tries again, and reports
                self._rescue[0]()
            if self._over.wait(_GRACE_SECONDS):
                return
            self._interrupt()
        # A notebook's kernel holds more than this run.
        may_exit = not (self._console.in_python and self.signal == signal.SIGINT)
        if may_exit and not self._over.wait(_LAST_SECONDS):
            self._abandon()

    def _abandon(self) -> None:
        try:
            self._note_place(sys._current_frames().get(threading.main_thread().ident or 0))
            if self._rescue:
                self._rescue[1]()
            else:
                self._console.note(f"Interrupted{self.where}.")
        finally:
            os._exit(128 + self.signal)

    def _note_place(self, frame: FrameType | None) -> None:
        if call := env_call(frame):
            self.where = f" in the env's {call[1]}, at {call[2]}"

    def _interrupt(self) -> None:
        if self._signals_to_bear > 1:
            return  # it is saving
        self._signals_to_bear = 0
        if hasattr(signal, "pthread_kill"):  # only a real signal ends a wait on a lock
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            _thread.interrupt_main()

    def _on_thread_error(self, details: Any) -> None:
        """Outside a `ThreadGuard`, this would hang the run."""
        self._previous_hook(details)  # the traceback, for the log
        if type(details.thread).__module__.startswith("ray.rllib") and not self._thread_error:
            self._thread_error = details.exc_value
            self._interrupt()

    def _leave_to_parent(self) -> None:
        """A signal to a process that the env has forked is not one to this command."""
        if not self._over.is_set():
            signal.set_wakeup_fd(-1)
            for number in self._numbers[1:]:
                signal.signal(number, signal.SIG_DFL)
