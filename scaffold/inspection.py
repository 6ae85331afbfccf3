"""Work out the answers and settings that an env needs, by playing it with a project's own code."""

import sys
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.copies import close_env
from masked_rnn.envs.loading import env_file, load_env
from masked_rnn.envs.notices import describe_choices, flattened_tables, notices
from masked_rnn.envs.seeds import seed_globals
from masked_rnn.envs.survey import needs_copies, play_randomly, try_another_copy
from masked_rnn.errors import CopyError, SeveralPlayers, UserError
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.leaves import as_key, as_path

from .errors import UsageError
from .findings import Findings
from .game_inspection import inspect_game, play_game
from .info_search import numbers_in, worth_reporting
from .key_search import choose_keys
from .mask_search import find_mask, mask_after_a_step
from .set_settings import propose_sets

_STEPS, _SECONDS, _MOST_COPIES = 5000, 5.0, 32
_RATE_FOR_SETS = 1e-3
_COPIES = "train.envs_per_worker"
_OF_SETS = ("env.set_keys", "env.present_keys", "env.set_columns", "env.pick_from")


def inspect_env(env_id: str, given: Mapping[str, Any], settings: Mapping[str, Any]) -> Findings:
    """What the user has `given` as answers, or as `settings`, is not guessed."""
    found = Findings(settings={"env.id": env_id, **settings})
    is_new_stack = given.get("framework", "torch") == "torch" and given.get("api_stack") != "old"
    seed_globals(0)
    try:
        env = load_env(found.as_settings().env)
    except SeveralPlayers:
        found.settings["env.id"] = _from_anywhere(env_id)
        inspect_game(found, given)
        _tolerate_habits(found, lambda: play_game(found))
        return found
    try:
        actions = Actions.of(env.action_space)
        found.settings["env.id"] = _from_anywhere(env_id)
        kind = actions.parts[0].kind.replace("multi_binary", "multi_discrete")
        kind = "composite" if actions.is_composite else kind
        found.answers["action_space"], found.reasons["action_space"] = kind, str(env.action_space)
        if actions.choices:
            _choose_mask(found, env, actions, given)
        choose_keys(found, env.observation_space, given)
        _tolerate_habits(found, lambda: _play(found, env, is_new_stack))
    finally:
        close_env(env)
    return found


def _from_anywhere(env_id: str) -> str:
    """The project runs in its own folder, where the current one is not on the path."""
    source, _, name = env_id.rpartition(":")
    if file := env_file(env_id):
        return f"{file.resolve()}:{name}"
    if source:
        file = Path(getattr(sys.modules.get(source), "__file__", None) or "").resolve()
        local = Path.cwd().resolve().joinpath(*source.split("."))
        if file in (local.with_suffix(".py"), local / "__init__.py"):
            return f"{file}:{name}"
    return env_id


def _choose_mask(found: Findings, env: Any, actions: Any, given: Mapping[str, Any]) -> None:
    key = found.settings.get("env.mask_key", given.get("mask_key"))
    place = find_mask(env, actions, None if key is None else as_path(key))
    is_unmasked = place.source == "none" and found.settings.get("env.mask") != "none"
    if is_unmasked and (path := mask_after_a_step(env, actions)):
        raise UsageError(
            f"step() gives a mask in info under {list(path)}, but reset() does not. Return it from "
            "reset() too, or train unmasked with --set env.mask=none."
        )
    found.take_mask(place)
    found.settings.setdefault("env.mask", place.source)
    if place.reason:
        found.reasons["env.mask"] = place.reason


def _choose_sets(found: Findings, env: Any) -> None:
    """If the user has named the sets, only what goes with those is guessed."""
    named = found.as_settings().env.set_keys if "env.set_keys" in found.settings else None
    if named == ():
        return
    others = {k: value for k, value in found.settings.items() if not k.startswith(_OF_SETS)}
    proposed, reason = propose_sets(env, replace(found, settings=others).as_settings(), named)
    if proposed:
        found.reasons["env.set_keys"] = f"{reason}; --set env.set_keys=[] if their order matters"
    for name, value in proposed.items():
        if not any(given.startswith(name) for given in found.settings):
            found.settings[name] = value
    if found.as_settings().env.set_keys and "train.lr" not in found.settings:
        found.settings["train.lr"] = _RATE_FOR_SETS
        found.reasons["train.lr"] = "rows share their weights, and are steadier at a lower rate"


def _tolerate_habits(found: Findings, play: Callable[[], None]) -> None:
    """Play. Where a fault's message offers a setting as its cure, take it and play again."""
    cures = {
        "env.empty_mask": ("allow_all", "the mask is sometimes empty in mid-episode"),
        "env.check_bounds": (False, "an observation leaves its declared bounds"),
    }
    while True:
        try:
            return play()
        except UserError as fault:
            name = next((n for n in cures if n in str(fault) and n not in found.settings), None)
            guessed = (
                found.settings["env.empty_mask"] if "env.empty_mask" in found.reasons else None
            )
            if isinstance(fault, CopyError) and _COPIES not in found.settings:
                found.settings[_COPIES] = 1
                found.reasons[_COPIES] = "a second copy of the env fails"
            elif name is not None:
                found.settings[name], found.reasons[name] = cures[name]
            elif guessed == "allow_all":
                found.settings["env.empty_mask"] = "end_episode"
                found.reasons["env.empty_mask"] += ", and the env then refuses every action"
            else:
                raise


def _play(found: Findings, env: Any, is_new_stack: bool) -> None:
    """With several copies, as in training: their instances may differ."""
    if is_new_stack:
        _choose_sets(found, env)
    settings, deadline = found.as_settings(), time.monotonic() + _SECONDS
    masks, lengths = [], []
    endings: list[dict[tuple[Any, ...], float]] = []

    def play(copy: Any, steps: int, seed: int) -> None:
        for outcome in play_randomly(copy, steps, seed):
            if "mask" in outcome.observation and not outcome.done[0]:
                masks.append(np.packbits(outcome.observation["mask"][0]))
            if outcome.episodes:
                endings.append(numbers_in(copy.info))
                lengths.append(outcome.episodes[0]["length"])
            if time.monotonic() > deadline:
                break

    first = CanonicalEnv(settings, env=env)
    try:
        if not is_new_stack and (feature := first.layout.new_stack_feature()):
            raise UsageError(
                f"{feature} needs torch on RLlib's new API stack. Leave out the answers framework "
                "and api_stack, whose defaults are that."
            )
        layout = first.layout
        found.notices = [
            *describe_choices(layout, settings),
            *notices(layout, env.observation_space, settings),
        ]
        found.notices += flattened_tables(layout, settings) if is_new_stack else []
        play(first, _STEPS, seed=0)
        if needs_copies(settings):
            try_another_copy(first)
            deadline = time.monotonic() + _SECONDS  # a slow env's first copy has used up its own
            for seed in range(1, min(settings.train.envs_per_worker, _MOST_COPIES)):
                if time.monotonic() < deadline:
                    with closing(CanonicalEnv(settings, like=layout)) as other:
                        play(other, _STEPS // _MOST_COPIES, seed)
    finally:
        first.release()
    found.length = float(np.mean(lengths)) if lengths else None
    if len(layout.actions.parts) > 1 and "env.action_order" not in found.settings:
        found.settings["env.action_order"] = [as_key(part.path) for part in layout.actions.parts]
        found.reasons["env.action_order"] = "as the shapes of the masks allow"
    if layout.actions.parts[0].joint and not layout.actions.is_composite:
        found.settings.setdefault("env.mask_format", "joint")  # at other sizes it may be unclear
    if "env.info_keys" not in found.settings and (keys := worth_reporting(endings)):
        found.settings["env.info_keys"] = keys
        found.reasons["env.info_keys"] = "the numbers in info at the end of each episode"
    if (
        masks
        and "env.empty_mask" not in found.settings
        and _may_run_out(masks, first.layout.actions)
    ):
        found.settings["env.empty_mask"] = "end_episode"
        found.reasons["env.empty_mask"] = (
            "the mask runs down to one action, and none is always legal, so a dead end may exist"
        )


def _may_run_out(packed: list[np.ndarray], actions: Any) -> bool:
    masks = np.unpackbits(np.unique(packed, axis=0), axis=1, count=actions.mask_size)
    if actions.has_dependent_masks:
        axes = [part.reshape(len(masks), -1) for part in actions.by_part(masks).values()]
    else:
        axes = np.split(masks, actions.offsets[1:], axis=1)
    return any(axis.sum(axis=1).min() == 1 and not axis.all(axis=0).any() for axis in axes)
