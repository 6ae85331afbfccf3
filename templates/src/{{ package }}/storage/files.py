"""Atomic writes, and the wording of what goes wrong with a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from ..errors import UserError

Arrays = dict[str, np.ndarray]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Word a failure to write, such as a full disk."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. Free some disk space or choose "
            "another place. What was saved before is intact."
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
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


def damaged(path: Path, reason: object) -> UserError:
    return UserError(f"{path} is missing or damaged: {reason}. Copy it again from its source.")
