"""The surroundings of the process: its variables, and the folder that it was started in."""

import gc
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


def huge_pages() -> dict[str, str]:
    """For torch to read as it is imported. Large tensors otherwise lose much time to page faults."""
    name, are_there = "THP_MEM_ALLOC_ENABLE", Path("/sys/kernel/mm/transparent_hugepage").exists()
    return {name: os.environ.get(name, "1")} if are_there else {}


@contextmanager
def collecting_later() -> Iterator[None]:
    """For large imports, in which the garbage collector would walk the heap again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def starting_folder() -> Path:
    """Where the user started this. Ray Tune moves each trial to a folder of its own."""
    return Path(os.environ.get("TUNE_ORIG_WORKING_DIR") or Path.cwd())


def locate(path: Path) -> Path:
    """What a relative path of the user's means."""
    moved = starting_folder() / path
    return moved if moved.exists() and not path.exists() else path
