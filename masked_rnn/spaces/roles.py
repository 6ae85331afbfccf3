"""The arrays of several roles in one table. The first one's keep their plain names."""

from collections.abc import Iterable, Mapping

import numpy as np

_PREFIX = "role "


def join_roles(roles: Iterable[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {
        f"{_PREFIX}{role}/{name}" if role else name: array
        for role, arrays in enumerate(roles)
        for name, array in arrays.items()
    }


def of_role(arrays: Mapping[str, np.ndarray], role: int) -> dict[str, np.ndarray]:
    if not role:
        return {name: array for name, array in arrays.items() if not name.startswith(_PREFIX)}
    return under(arrays, f"{_PREFIX}{role}/")


def under(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}
