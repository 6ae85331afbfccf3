"""Atomic writes, and files of named arrays."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import safetensors.numpy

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


def write_arrays(path: Path, groups: Mapping[str, Arrays]) -> None:
    flat = {
        f"{group}/{name}": np.array(array, order="C")
        for group, arrays in groups.items()
        for name, array in arrays.items()
    }
    write_atomically(path, safetensors.numpy.save(flat))


def read_arrays(path: Path, required: tuple[str, ...]) -> dict[str, Arrays]:
    try:
        flat = safetensors.numpy.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise damaged(path, error) from error
    groups: dict[str, Arrays] = {}
    for key, array in flat.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = array
    if missing := [group for group in required if group not in groups]:
        raise damaged(path, f"it has no {missing[0]}")
    return groups


def damaged(path: Path, reason: object) -> UserError:
    return UserError(f"{path} is missing or damaged: {reason}. Copy it again from its source.")


def check_version(path: Path, found: object, supported: int) -> None:
    if found != supported:
        raise UserError(
            f"{path} has format version {found}, and this project reads version {supported}. "
            "Bring the project up to date with `copier update`."
        )
