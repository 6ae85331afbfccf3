"""Atomic writes, and the wording of what goes wrong with a file."""

import errno
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from masked_rnn.errors import UserError
from masked_rnn.settings.reader import TOO_DEEP, is_too_deep

Arrays = dict[str, np.ndarray]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Word a failure to write, such as a full disk."""
    try:
        yield
    except OSError as error:
        fix = "Choose another place"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            fix = "Free some disk space"
        elif isinstance(error, PermissionError):
            fix = "Close any program that has it open, and check its permissions"
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. {fix}. What was saved before is intact."
        ) from error


def write_atomically(path: Path, data: bytes) -> None:
    """Whenever the process dies, `path` holds either its old content or all of `data`."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            _replace(partial, path)
        finally:
            with suppress(OSError):
                partial.unlink()


def _replace(source: Path, target: Path) -> None:
    """Windows refuses for as long as anyone reads the target, such as an Agent that is loading."""
    for _ in range(10):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.1)
    source.replace(target)


def parse_json(data: bytes) -> Any:
    with suppress(RecursionError):
        value = json.loads(data)
        if not is_too_deep(value):
            return value
    raise ValueError(f"it {TOO_DEEP}")


def damaged(path: Path, reason: object) -> UserError:
    return UserError(f"{path} is missing or damaged: {reason}. Copy it again from its source.")
