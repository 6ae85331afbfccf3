"""Seeds for envs. Training has the lower half of those that fit an int32, evaluation the upper."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_HALF = 2**30


def training_seed(first: int, *others: int) -> int:
    return (_mixed(first, *others) if any(others) else first) % _HALF


def evaluation_seed(*keys: int) -> int:
    return _HALF + _mixed(*keys) % _HALF


def another_seed(seed: int, attempt: int) -> int:
    """From the same half."""
    return seed - seed % _HALF + _mixed(seed, attempt) % _HALF


def seed_globals(seed: int) -> None:
    """For envs that draw from the global generators, often in their constructor."""
    random.seed(seed)
    np.random.seed(seed)


@contextmanager
def keeping_globals() -> Iterator[None]:
    of_python, of_numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)


def _mixed(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0] >> 1)
