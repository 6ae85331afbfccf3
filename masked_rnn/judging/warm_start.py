"""Whether a policy's choices are worth keeping for a new task."""

import itertools
import time
from contextlib import closing, suppress

from masked_rnn.envs.seeds import keeping_globals
from masked_rnn.envs.survey import needs_copies
from masked_rnn.errors import UserError
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.storage.files import Arrays
from masked_rnn.storage.policy import StoredPolicy

from .arena import Arena
from .players import Chance, Trained
from .scores import paired_difference

_SERIES, _EPISODES, _SECONDS = (0, 0, 0), 32, 10.0
_HEADS = ("policy.", "value.")


def is_worse_than_chance(policy: StoredPolicy, settings: Settings, layout: Layout) -> bool:
    """Beyond doubt. It is then sure of wrong actions, and would seldom try the right ones."""
    if layout.players or not needs_copies(settings):  # the only copy is training's
        return False
    deadline = time.monotonic() + _SECONDS
    # Training will name any fault of the env's.
    with suppress(UserError), keeping_globals(), closing(Arena(settings, layout, _SERIES)) as arena:
        episodes = arena.play(Trained(policy, sample=True), _EPISODES)
        ours = [next(episodes)]
        ours += itertools.takewhile(lambda _: time.monotonic() < deadline, episodes)
        gap = paired_difference(ours, list(arena.play(Chance(), len(ours))), [])["return_ci"]
        return gap is not None and gap[1] < 0
    return False


def with_new_heads(weights: Arrays, fresh: Arrays) -> Arrays:
    """What the network sees and remembers stays. What it chooses and expects begins anew."""
    return weights | {name: array for name, array in fresh.items() if name.startswith(_HEADS)}
