"""Environment variables that hold for a moment only."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def environ(**variables: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
