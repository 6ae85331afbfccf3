"""Random legal play, as the search for sets needs it."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.group import EnvGroup
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import Leaf
from masked_rnn.spaces.sets import axes_that_can_pick
from masked_rnn.steps.packing import Observation

from .edge_signs import is_square
from .set_signs import Axis

_STEPS, _SECONDS = 1000, 3.0
_FEWEST_ROWS = 3


class Step(NamedTuple):
    arrays: Sequence[np.ndarray]  # one for each leaf of the layout
    mask: np.ndarray
    action: np.ndarray  # the network's, which was taken next
    reward: float  # for that action
    lists: Observation = {}  # packed


class Played:
    """The steps of all episodes, end to end."""

    def __init__(self, layout: Layout, episodes: Sequence[Sequence[Step]]) -> None:
        self.layout, self.steps = layout, [step for episode in episodes for step in episode]
        self.rewards = np.array([step.reward for step in self.steps])
        self.goes_on = np.concatenate([np.arange(len(e)) < len(e) - 1 for e in episodes])[:-1]
        self.axes = list(self._axes())

    def _axes(self) -> Iterator[Axis]:
        """Those that could pick a row. Of distinct choices, the first stands for all."""
        actions, masks = self.layout.actions, np.array([step.mask for step in self.steps])
        legal = actions.ever_legal(masks) if actions.choices else []
        chosen = np.array([np.ravel(step.action) for step in self.steps])
        for part, columns in actions.columns.items():
            names = [()] if part.distinct else axes_that_can_pick(part)
            for axis, name in enumerate(names, columns.start):
                yield Axis(name, legal[axis], chosen[:, axis].astype(int))


def watch(env: CanonicalEnv) -> list[list[Step]]:
    """Its episodes."""
    if not (env.layout.has_lists or any(map(has_rows, env.leaves))):
        return []
    group, rng = EnvGroup([env]), np.random.default_rng(0)
    deadline, outcome = time.monotonic() + _SECONDS, None
    episodes: list[list[Step]] = []
    for _ in range(_STEPS):
        if not outcome or outcome.done[0]:
            outcome = group.reset([None if episodes else 0])
            episodes.append([])
        action = env.layout.actions.random(group.masks[0], rng)
        kept = list(map(_at_most_a_matrix, env.leaves, env.arrays))
        lists = {name: outcome.observation[name] for name in env.layout.ragged}
        mask, outcome = group.masks[0], group.step(action[None])
        episodes[-1].append(Step(kept, mask, action, outcome.rewards[0], lists))
        if time.monotonic() > deadline:
            break
    return episodes


def has_rows(leaf: Leaf) -> bool:
    is_plain = leaf.kind in ("numbers", "bits") and len(leaf.shape) in (1, 2) and not leaf.listed
    return is_plain and leaf.shape[0] >= _FEWEST_ROWS


def _at_most_a_matrix(leaf: Leaf, array: np.ndarray) -> np.ndarray:
    if array.ndim <= 2:
        return array
    return abs(array).sum(axis=2, dtype=np.float32) if is_square(leaf) else np.empty(0)
