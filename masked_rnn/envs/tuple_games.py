"""A Gymnasium env with Tuples for spaces and a list of rewards: each place is one player's."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from masked_rnn.errors import FAILURES
from masked_rnn.settings import EnvSettings
from masked_rnn.spaces.actions import Actions
from masked_rnn.steps.masks import MaskReader

from .conventions import modernised
from .seeds import keeping_globals

_ATTEMPTS = 10


def count_places(env: Any) -> int:
    """0 unless both spaces are Tuples of one length."""
    seen, chosen = (getattr(env, f"{name}_space", None) for name in ("observation", "action"))
    are_tuples = isinstance(seen, spaces.Tuple) and isinstance(chosen, spaces.Tuple)
    return len(env.action_space) if are_tuples and len(env.action_space) == len(seen or ()) else 0


def has_one_each(value: Any, count: int) -> bool:
    is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return is_list and len(value) == count


def own_info(info: Any, place: int, count: int) -> Any:
    """Of a list of masks or dicts, a player gets its own. A list of numbers may be a mask for all."""
    if isinstance(info, Mapping):
        return {key: own_info(value, place, count) for key, value in info.items()}
    return info[place] if has_one_each(info, count) and not np.isscalar(info[place]) else info


def pays_each_place(env: Any, settings: EnvSettings) -> bool:
    """One player may have such spaces too, so it takes a step to tell."""
    count, rng = count_places(env), np.random.default_rng(0)
    for seed in range(_ATTEMPTS if count else 0):
        with keeping_globals(), suppress(*FAILURES):  # play will report what is wrong
            seen, info = (modern := modernised(env)).reset(seed=seed)
            action = tuple(
                _legal_action(space, seen[place], own_info(info, place, count), settings, rng)
                for place, space in enumerate(env.action_space)
            )
            reward = modern.step(action)[1]
            return has_one_each(reward, count) and getattr(reward, "size", None) != 1
    return False


def _legal_action(
    space: Space, seen: Any, info: Any, settings: EnvSettings, rng: np.random.Generator
) -> Any:
    actions = Actions.of(space)
    legal = np.ones(actions.mask_size, bool)
    with suppress(*FAILURES):
        masks = MaskReader(settings, actions)
        legal = masks.check([masks.find(seen, info)])[0]
    return actions.to_env(actions.random(legal, rng))
