"""What the search has found of one set."""

from collections.abc import Sequence
from typing import NamedTuple

from masked_rnn.spaces.leaves import KeyPath, Leaf


class Pick(NamedTuple):
    axis: tuple[str, ...]  # as env.pick_from names it
    offsets: Sequence[int] = (0,)  # several, if the evidence leaves that open
    is_firm: bool = True  # or else only its size suggests that it picks
    is_relative: bool = False  # the reward depends on the row picked before


class FoundSet(NamedTuple):
    path: KeyPath
    reason: str  # none for a list, which needs no setting to be a set
    columns: Sequence[Leaf] = ()
    flags: Leaf | None = None
    picks: Sequence[Pick] = ()
    edges: Leaf | None = None
    squares: Sequence[Leaf] = ()  # that may be its edges
