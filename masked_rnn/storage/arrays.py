"""Files of named arrays, each with its format version and a checksum."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.statistics import Statistics

from .files import Arrays, damaged, write_atomically
from .migrations import FORMAT_VERSION, check_version, migrate_arrays

_VERSION, _CHECKSUM = "progress/format_version", "checksum/sha256"


def write_arrays(path: Path, groups: Mapping[str, Arrays]) -> None:
    """The file holds its own version and checksum, so that no kill can part it from them."""
    flat = {
        f"{group}/{name}": np.array(array, order="C")
        for group, arrays in groups.items()
        for name, array in arrays.items()
    }
    flat[_VERSION] = np.array(FORMAT_VERSION)
    write_atomically(path, safetensors.numpy.save(flat | {_CHECKSUM: _checksum(flat)}))


def read_arrays(path: Path, layout: Layout, required: tuple[str, ...]) -> dict[str, Arrays]:
    """In today's format, whichever version wrote them."""
    try:
        flat = safetensors.numpy.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise damaged(path, error) from error
    version = flat[_VERSION].item() if _VERSION in flat else 1
    if version:  # 0 comes of damage
        check_version(path, version)
    checksum: Any = flat.pop(_CHECKSUM, None)
    is_unchecked = version == 1 and checksum is None
    if not (is_unchecked or np.array_equal(checksum, _checksum(flat))):
        raise damaged(path, "its content does not match its checksum")
    groups: dict[str, Arrays] = {}
    for key, array in flat.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = array
    if missing := [group for group in required if group not in groups]:
        raise damaged(path, f"it has no {missing[0]}")
    try:
        migrate_arrays(groups, version, layout)
        Statistics.from_arrays(groups["statistics"], layout)
    except (KeyError, ValueError) as error:
        raise damaged(path, f"its statistics do not fit the spaces ({error!r:.100})") from error
    return groups


def _checksum(flat: Arrays) -> Any:
    digest = hashlib.sha256()
    for name, array in sorted(flat.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
