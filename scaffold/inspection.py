"""Work out the answers and settings that an env needs, by playing it with a project's own code."""

import re
import sys
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from .errors import UsageError
from .template import project_module, questions

_STEPS, _SECONDS = 5000, 5.0
_MASK_WORDS = ("action.?mask", "mask", "(?<!il)legal", "(?<!in)valid", "(?<!un)avail", "allowed")
_OBSERVATION_NAMES = ("observations", "observation", "obs", "real_obs", "state", "image")


@dataclass
class Findings:
    answers: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # by dotted name
    reasons: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def inspect_env(env_id: str, given: Mapping[str, Any], settings: Mapping[str, Any]) -> Findings:
    """What the user has `given` as answers, or as `settings`, is not guessed."""
    found = Findings(settings={"env.id": env_id, **settings})
    project_module("wrapping.survey").seed_globals(0)
    env = project_module("wrapping.loading").load_env(_settings(found).env)
    actions = project_module("wrapping.actions").Actions.of(env.action_space)
    found.settings["env.id"] = _from_anywhere(env_id)
    kind = "multi_discrete" if actions.kind == "multi_binary" else actions.kind
    found.answers["action_space"], found.reasons["action_space"] = kind, str(env.action_space)

    if actions.choices:
        _find_mask(found, env, actions, given.get("mask_key"))
    _choose_keys(found, env.observation_space, given)
    _tolerate_habits(found)
    return found


def _settings(found: Findings, answers: Mapping[str, Any] | None = None) -> Any:
    answers = found.answers if answers is None else answers
    keys = {f"env.{k}": v for k, v in answers.items() if k.endswith(("_key", "_keys"))}
    return project_module("settings.reader").build_settings({}, keys | found.settings)


def _from_anywhere(env_id: str) -> str:
    """The project runs in its own folder, where the current one is not on the path."""
    source, _, name = env_id.rpartition(":")
    if file := project_module("wrapping.loading").env_file(env_id):
        return f"{file.resolve()}:{name}"
    if source:
        file = Path(getattr(sys.modules.get(source), "__file__", None) or "").resolve()
        local = Path.cwd().resolve().joinpath(*source.split("."))
        if file in (local.with_suffix(".py"), local / "__init__.py"):
            return f"{file}:{name}"
    return env_id


def _find_mask(found: Findings, env: Any, actions: Any, given_key: str | None) -> None:
    try:
        observation, info = env.reset(seed=0)
    except Exception as error:
        raise UsageError(
            f"The env's reset() failed. {project_module('errors').describe(error)}"
        ) from error
    is_dict = isinstance(env.observation_space, spaces.Dict) and isinstance(observation, Mapping)
    holders = {"observation": observation if is_dict else {}, "info": info}
    offered = [
        (source, key, value) for source, held in holders.items() for key, value in held.items()
    ]
    fitting = [(s, key) for s, key, value in offered if _length(value) == sum(actions.choices)]

    def choose(source: str, key: str | None = None, reason: str = "") -> None:
        if key is not None:
            found.answers["mask_key"] = key
        found.settings.setdefault("env.mask", source)
        if reason:
            found.reasons["env.mask"] = reason

    if given_key is not None:
        return choose(next((s for s, key, _ in offered if key == given_key), "auto"), given_key)
    for word in _MASK_WORDS:
        for source, key in fitting:
            if re.search(word, str(key), re.IGNORECASE):
                return choose(source, key)
    if project_module("wrapping.masks").find_method(env):
        return choose("method", reason="action_masks()")
    for source, key, _ in offered:
        # It is surely meant as the mask, so playing must report what is wrong with it.
        if re.fullmatch(r"(action.?)?masks?", str(key), re.IGNORECASE):
            return choose(source, key)
    guesses = [(s, key) for s, key in fitting if _acts_as_mask(env, actions, s, key)]
    if len(guesses) == 1 and (guesses[0][0] == "info" or len(observation) > 1):
        return choose(*guesses[0], "a guess from its values; --set env.mask=none if it is no mask")
    return choose("none", reason="no mask found; if there is one, name it with --data mask_key=KEY")


def _length(value: Any) -> int | None:
    try:
        return int(project_module("wrapping.masks").flatten_mask(value).size)
    except ValueError:
        return None


def _acts_as_mask(env: Any, actions: Any, source: str, key: str) -> bool:
    """Holds only 0 and 1, leaves a choice at times, and the env accepts all that it allows."""
    settings = project_module("settings").EnvSettings(
        id="-", obs_key=f"{key}.", mask_key=key, mask=source
    )
    reader = project_module("wrapping.masks").MaskReader(settings, actions)
    rng, counts = np.random.default_rng(0), []
    try:
        observation, info = env.reset(seed=0)
        for _ in range(200):
            mask = reader.check([reader.find(observation, info)])[0]
            counts.append(mask.sum())
            observation, _, *over, info = env.step(actions.to_env(actions.random(mask, rng)))
            if any(over):
                observation, info = env.reset()
    except Exception:
        return False
    return max(counts) > len(actions.choices)


def _choose_keys(found: Findings, space: spaces.Space, given: Mapping[str, Any]) -> None:
    answers = found.answers
    if not isinstance(space, spaces.Dict):
        answers["branches"] = False
        found.reasons["branches"] = "the observation is taken whole"
        return
    taken = {(answers.get("mask_key"),), *_settings(found, {}).env.critic_keys}
    sizes = {key: _readable_size(part) for key, part in space.items() if (key,) not in taken}
    keys = [key for key, size in sizes.items() if size]
    if not keys:
        raise UsageError(f"The observation has no numbers to read but the mask: it is {space}.")
    usual = [name for name in _OBSERVATION_NAMES if name in keys]
    answers["obs_key"] = given.get(
        "obs_key", usual[0] if usual else max(keys, key=sizes.__getitem__)
    )
    others = given.get("branch_keys", [key for key in keys if key != answers["obs_key"]])
    answers["branches"] = given.get("branches", bool(others))
    if answers["branches"]:
        answers["branch_keys"] = others
    if "mask_key" not in answers and (default := questions()["mask_key"]["default"]) in keys:
        answers["mask_key"] = f"no_{default}"  # here that key is an ordinary part


def _readable_size(space: spaces.Space) -> int:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(map(_readable_size, space.values() if isinstance(space, spaces.Dict) else space))
    readable = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    return int(np.prod(space.shape or ())) if isinstance(space, readable) else 0


def _tolerate_habits(found: Findings) -> None:
    """Play. Where a fault's message offers a setting as its cure, take it and play again."""
    cures = {
        "env.empty_mask": ("allow_all", "the mask is sometimes empty in mid-episode"),
        "env.check_bounds": (False, "an observation leaves its declared bounds"),
    }
    while True:
        try:
            return _play(found)
        except project_module("errors").UserError as fault:
            name = next((n for n in cures if n in str(fault) and n not in found.settings), None)
            guessed = (
                found.settings["env.empty_mask"] if "env.empty_mask" in found.reasons else None
            )
            if name is not None:
                found.settings[name], found.reasons[name] = cures[name]
            elif guessed == "allow_all":
                found.settings["env.empty_mask"] = "end_episode"
                found.reasons["env.empty_mask"] += ", and the env then refuses every action"
            else:
                raise


def _play(found: Findings) -> None:
    settings, deadline = _settings(found), time.monotonic() + _SECONDS
    with closing(project_module("wrapping.canonical").CanonicalEnv(settings)) as env:
        found.notices = list(env.layout.notices(env.env.observation_space, settings))
        for _ in project_module("wrapping.survey").play_randomly(env, _STEPS, seed=0):
            if time.monotonic() > deadline:
                break
