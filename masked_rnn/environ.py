"""The surroundings of the process: its variables, and the folder that it was started in."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def environ(**variables: str | None) -> Iterator[None]:
    """None unsets one."""
    before = {name: os.environ.get(name) for name in variables}
    _assign(variables)
    try:
        yield
    finally:
        _assign(before)


def _assign(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def starting_folder() -> Path:
    """Where the user started this. Ray Tune moves each trial to a folder of its own."""
    return Path(os.environ.get("TUNE_ORIG_WORKING_DIR") or Path.cwd())


def locate(path: Path) -> Path:
    """What a relative path of the user's means."""
    moved = starting_folder() / path
    return moved if moved.exists() and not path.exists() else path
