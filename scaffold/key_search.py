"""Which parts of an observation the network reads, and which of them is the main one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import spaces

from masked_rnn.spaces.leaves import KeyPath, as_path, is_within, walk

from .errors import UsageError
from .findings import Findings
from .template import questions

_OBSERVATION_NAMES = ("observations", "observation", "obs", "real_obs", "state", "image")


def choose_keys(found: Findings, seen: Sequence[spaces.Space], given: Mapping[str, Any]) -> None:
    """`seen` has the observation space of each player."""
    answers, dicts = found.answers, [space for space in seen if isinstance(space, spaces.Dict)]
    if not dicts:
        answers["branches"] = False
        found.reasons["branches"] = "the observation is taken whole"
        return
    parts = {key: part for space in dicts for key, part in space.items()}
    settings = found.as_settings({}).env
    mask_key = found.settings.get("env.mask_key", answers.get("mask_key"))
    taken = set(map(as_path, [mask_key, *settings.critic_keys]))
    sizes = {key: _readable_size(part, (key,), taken) for key, part in parts.items()}
    keys = [key for key, size in sizes.items() if size]
    if not keys:
        raise UsageError(f"The observation has no numbers to read but the mask: it is {dicts[0]}.")
    usual = [name for name in _OBSERVATION_NAMES if name in keys]
    main = given.get("obs_key", usual[0] if usual else max(keys, key=sizes.__getitem__))
    others = given.get("branch_keys", [key for key in keys if key != main])
    others = others if given.get("branches", True) else []
    if all(isinstance(key, str) for key in (main, *others)):
        answers["obs_key"], answers["branches"] = main, given.get("branches", bool(others))
        if answers["branches"]:
            answers["branch_keys"] = others
    else:  # an answer is always text
        found.propose("env.obs_key", [main])
        found.propose("env.branch_keys", [[key] for key in others])
    if "mask_key" not in answers and (default := questions()["mask_key"]["default"]) in keys:
        answers["mask_key"] = f"no_{default}"  # here that key is an ordinary part


def _readable_size(space: spaces.Space, root: KeyPath, taken: set[KeyPath]) -> int:
    readable = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    return sum(
        math.prod(part.shape or ())
        for path, part in walk(space, root)
        if isinstance(part, readable) and not any(is_within(path, t) for t in taken)
    )
