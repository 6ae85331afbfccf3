"""Keeps standard output for results, whatever the env or a library prints."""

import errno
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, Self, TextIO

from tqdm import tqdm

from masked_rnn.storage.files import writing

_STDOUT, _STDERR = 1, 2


class Console:
    """While it is open, other output goes to standard error, and notices show."""

    def __init__(self, package: str, in_python: bool = False) -> None:
        """`in_python`, a function returns the result, so standard output stays the caller's."""
        self._loggers = [logging.getLogger(name) for name in ("masked_rnn", package)]
        self.in_python = in_python

    def __enter__(self) -> Self:
        self._stack, self._told = ExitStack(), set[str]()
        self._copies = {descriptor: _copy_of(descriptor) for descriptor in (_STDOUT, _STDERR)}
        self.native_err = self.err = self._copies[_STDERR]
        if self.in_python and not _writes_to(sys.stderr, _STDERR):  # such as a notebook's cell
            self.err = sys.stderr
        self.out = self.err if self.in_python else self._copies[_STDOUT]
        self._log: Path | None = None
        self._stack.enter_context(_redirected(_STDOUT, _STDERR))
        self._stack.enter_context(redirect_stdout(sys.stderr))
        handler = logging.StreamHandler(self.err)
        handler.setFormatter(logging.Formatter("note: %(message)s%(log)s"))
        handler.addFilter(self._is_new)
        handler.addFilter(self._name_log)
        for logger in self._loggers:
            logger.addHandler(handler)
            self._stack.callback(logger.removeHandler, handler)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.close()
        for descriptor, stream in self._copies.items():
            try:
                stream.close()
            except OSError:  # nobody reads it, and Python would fail on that again as it exits
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)

    @staticmethod
    def is_gone(error: OSError) -> bool:
        """Whether that comes of a pipe or terminal that has been closed."""
        return error.errno in (errno.EPIPE, errno.EIO) and error.filename is None

    @property
    def pause(self) -> float:
        """Between two updates of a bar. A log keeps them all."""
        notebook = getattr(sys.modules.get("ipykernel.iostream"), "OutStream", ())
        return 0.5 if isinstance(self.err, notebook) else 0.1 if self.err.isatty() else 10.0

    def result(self, text: str) -> None:
        print(text, file=self.out, flush=True)

    def note(self, text: str) -> None:
        print(text, file=self.err, flush=True)

    def progress(self, title: str, total: float, unit: str, items: Any = None) -> Any:
        """A bar that goes when it is done. In a log it shows only for long work."""
        pace = {"delay": self.pause, "mininterval": self.pause, "miniters": 1}
        return tqdm(items, title, total, leave=False, file=self.err, unit=f" {unit}", **pace)

    @contextmanager
    def noise_to(self, path: Path) -> Iterator[None]:
        """Send all other output to a file: Python's, native code's and that of child processes."""
        with writing(path):
            log, self._log = path.open("ab"), path
        with (
            log,
            _redirected(_STDOUT, log.fileno()),
            _redirected(_STDERR, log.fileno()),
            # A new stream: on Windows, the old ones can write only to a console. It stays open
            # for the loggers that take hold of it.
            redirect_stdout(stream := _lasting_stream(_STDERR)),
            redirect_stderr(stream),
        ):
            yield

    def _is_new(self, record: logging.LogRecord) -> bool:
        """Each stage of a curriculum and each trial of a search would say the same."""
        is_new = record.getMessage() not in self._told
        self._told.add(record.getMessage())
        return is_new

    def _name_log(self, record: logging.LogRecord) -> bool:
        record.log = f" See also {self._log}." if self._log and hasattr(record, "names_log") else ""
        return True


def spell(value: Any) -> str:
    """A figure, or an interval."""
    if isinstance(value, list):
        return " to ".join(map(spell, value))
    return "unknown" if value is None else f"{value:.6g}"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _writes_to(stream: TextIO, descriptor: int) -> bool:
    with suppress(AttributeError, OSError, ValueError):
        return stream.fileno() == descriptor
    return False


def _lasting_stream(descriptor: int) -> TextIO:
    return os.fdopen(descriptor, "w", 1, "utf-8", "backslashreplace", closefd=False)


def _copy_of(descriptor: int) -> TextIO:
    return os.fdopen(os.dup(descriptor), "w", errors="backslashreplace")


@contextmanager
def _redirected(descriptor: int, target: int) -> Iterator[None]:
    _flush()
    saved = os.dup(descriptor)
    os.dup2(target, descriptor)
    try:
        yield
    finally:
        _flush()
        os.dup2(saved, descriptor)
        os.close(saved)


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream is not None:
            with suppress(OSError):  # a full disk is reported by the write that matters
                stream.flush()
