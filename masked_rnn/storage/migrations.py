"""Bring what an earlier release stored up to today's format, a version at a time, in memory.

For a new format: raise FORMAT_VERSION, and add a step from the old version to both tables.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from masked_rnn.errors import UserError
from masked_rnn.spaces.layout import PREV_REWARD, Layout
from masked_rnn.steps.statistics import Moments, Statistics

FORMAT_VERSION = 3

Groups = dict[str, dict[str, np.ndarray]]


def check_version(path: Path, found: Any) -> None:
    if found not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{path} has format version {found}, and this project reads versions 1 to "
            f"{FORMAT_VERSION}. Bring the project up to date with `copier update`."
        )


def migrate_description(description: dict[str, Any], version: int) -> None:
    for step in range(version, FORMAT_VERSION):
        _DESCRIPTION_STEPS[step](description)


def migrate_arrays(groups: Groups, version: int, layout: Layout) -> None:
    for step in range(version, FORMAT_VERSION):
        _ARRAY_STEPS[step](groups, layout)


def _add_critic_and_encoders(description: dict[str, Any]) -> None:
    description["spaces"] |= {"critic": [], "own_encoders": []}


def _add_sets_and_parts(description: dict[str, Any]) -> None:
    spaces = description["spaces"]
    spaces |= {"sets": [], "actions": {"parts": [spaces["actions"]]}}


def _name_the_statistics(groups: Groups, layout: Layout) -> None:
    """Version 1 had them for one flat vector, in which an image's channels came last."""
    old, end = groups["statistics"], 0

    def take(shape: tuple[int, ...], channels_first: bool = False) -> Moments:
        nonlocal end
        slot = slice(end, end := end + int(np.prod(shape)))
        parts = [old[f"observations.{name}"][slot] for name in ("mean", "variance")]
        if channels_first:
            parts = [part.reshape(*shape[1:], -1).transpose(2, 0, 1) for part in parts]
        return Moments(old["observations.count"].item(), *(part.reshape(shape) for part in parts))

    found = {name: take(a.shape, a.channels_first) for name, a in layout.named_leaves.items()}
    if layout.prev_reward:
        found[PREV_REWARD] = take((1,))
    observations = {name: found[name].pooled(axes) for name, axes in layout.measured.items()}
    returns = Moments(old["returns.count"].item(), old["returns.mean"], old["returns.variance"])
    groups["statistics"] = Statistics(observations, returns, clips=True).to_arrays()


# By the version that each step starts from.
_DESCRIPTION_STEPS: dict[int, Callable[..., None]] = {
    1: _add_critic_and_encoders,
    2: _add_sets_and_parts,
}
_ARRAY_STEPS: dict[int, Callable[..., None]] = {1: _name_the_statistics, 2: lambda *_: None}
