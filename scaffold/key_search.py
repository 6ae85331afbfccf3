"""Which parts of an observation the network reads, and which of them is the main one."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from masked_rnn.errors import FAILURES
from masked_rnn.games.roles import View
from masked_rnn.settings.questions import Question
from masked_rnn.spaces.leaves import (
    KeyPath,
    as_key,
    as_path,
    is_list,
    is_readable,
    is_within,
    look_up,
    path_name,
    walk,
)

from .errors import UsageError
from .findings import Findings
from .template import questions

_OBSERVATION_NAMES = ("observations", "observation", "obs", "real_obs", "state", "image")
_SIZE_OF_A_LIST = 100  # as a guess, which only says which key is called the main one
_STATE_NAMES = r"(env|game|full|true)?_?states?|(global|world|share).*"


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
    taken = set(map(as_path, [mask_key, *settings.critic_keys, *settings.ignore_keys]))
    sizes = {key: _readable_size(part, (key,), taken) for key, part in parts.items()}
    keys = [key for key, size in sizes.items() if size]
    if not keys:
        raise UsageError(f"The observation has no numbers to read but the mask: it is {dicts[0]}.")
    usual: list[Any] = [name for name in _OBSERVATION_NAMES if name in keys]
    if "env.obs_key" in found.settings and settings.obs_key in keys:
        usual = [settings.obs_key]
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


def global_state(game: Any) -> np.ndarray | None:
    """PettingZoo's `state()`, which is meant for a critic."""
    try:
        return np.asarray(game.state(), np.float32).ravel()
    except FAILURES:
        return None


def keep_state_for_critic(
    found: Findings, views: Sequence[View], state: np.ndarray | None, given: Mapping[str, Any]
) -> None:
    """A part of a game's observations that shows everything would let the players cheat."""
    if "env.critic_keys" in found.settings or not views:
        return
    env, space = found.as_settings({}).env, views[0].observation_space
    said = [given.get("obs_key"), *given.get("branch_keys", ()), *env.branch_keys, *env.ignore_keys]
    taken = {as_path(key) for key in (found.as_settings().env.mask_key, *env.ignore_keys)}
    for path, part in walk(space, ()) if isinstance(space, spaces.Dict) else ():
        is_all = not _readable_size(space, (), taken | {path})
        if is_all or path in map(as_path, said) or not is_readable(part):
            continue
        is_named_so = re.fullmatch(_STATE_NAMES, str(path[-1]), re.I)
        shown = [np.ravel(look_up(view.first[0], path)) for view in views]
        is_shared = all(np.array_equal(shown[0], other) for other in shown)
        if not is_shared and str(path[-1]).lower() == "state":  # a player's own
            continue
        is_state = is_shared and state is not None and np.array_equal(np.float32(shown[0]), state)
        if is_state and is_named_so:
            found.propose("env.critic_keys", [as_key(path)], "it is the game's state()")
            return
        if is_named_so or (is_state and shown[0].any()):
            raise Question.of(
                f"{path_name(path)} may be the game's whole state.",
                {
                    "Only the critic reads it": {"env.critic_keys": [as_key(path)]},
                    "The players may see it": {"env.critic_keys": []},
                },
            )


def _readable_size(space: spaces.Space, root: KeyPath, taken: set[KeyPath]) -> int:
    return sum(
        _SIZE_OF_A_LIST if is_list(part) else math.prod(part.shape or ())
        for path, part in walk(space, root)
        if is_readable(part) and not any(is_within(path, t) for t in taken)
    )
