"""Work out the answers and settings that an env needs, by playing it as training will."""

import sys
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.context import FIRST
from masked_rnn.envs.copies import close_env
from masked_rnn.envs.loading import env_file, load_env, make_as_it_is
from masked_rnn.envs.notices import describe_choices
from masked_rnn.envs.seeds import seed_globals
from masked_rnn.envs.survey import RandomPlay, SinglePlayerPlay, needs_copies
from masked_rnn.errors import (
    BoundsError,
    CopyError,
    EmptyMaskError,
    SeveralPlayers,
    UserError,
    some_of,
)
from masked_rnn.games.roles import View, first_views
from masked_rnn.games.survey import GamePlay
from masked_rnn.games.teams import describe_teams, teams_of
from masked_rnn.games.turns import OpenSpiel, as_game
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.leaves import as_key, as_path
from masked_rnn.spec import MASK

from .errors import UsageError
from .findings import Findings
from .info_search import numbers_in, worth_reporting
from .key_search import choose_keys
from .mask_search import MaskPlace, find_mask, mask_after_a_step, may_run_out
from .set_settings import choose_sets

_STEPS, _SECONDS, _MOST_COPIES = 5000, 5.0, 32
_FOR_GAMES = {"players": "multi", "framework": "torch", "api_stack": "new", "algorithm": "ppo"}
_CURES: dict[type[UserError], tuple[str, Any, str]] = {
    EmptyMaskError: ("env.empty_mask", "allow_all", "the mask is sometimes empty in mid-episode"),
    BoundsError: ("env.check_bounds", False, "an observation leaves its declared bounds"),
    CopyError: ("train.envs_per_worker", 1, "a second copy of the env fails"),
}


def inspect_env(env_id: str, given: Mapping[str, Any], settings: Mapping[str, Any]) -> Findings:
    """What the user has `given` as answers, or as `settings`, is not guessed."""
    found = Findings(settings={"env.id": env_id, **settings})
    seed_globals(0)
    try:
        env = load_env(found.as_settings())
    except SeveralPlayers:
        found.settings["env.id"] = _from_anywhere(env_id)
        _look_at_game(found, given)
        _tolerate_habits(found, lambda: _play_game(found))
        return found
    try:
        found.settings["env.id"] = _from_anywhere(env_id)
        _look_at_env(found, env, given)
        _tolerate_habits(found, lambda: _play_env(found, env, given))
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


def _look_at_env(found: Findings, env: gym.Env, given: Mapping[str, Any]) -> None:
    actions = Actions.of(env.action_space)
    kind = actions.parts[0].kind.replace("multi_binary", "multi_discrete")
    found.answers["action_space"] = "composite" if actions.is_composite else kind
    found.reasons["action_space"] = str(env.action_space)
    if place := _choose_mask(found, env, given):
        is_unmasked = place.source == "none" and found.settings.get("env.mask") != "none"
        if is_unmasked and (path := mask_after_a_step(env, actions)):
            raise UsageError(
                f"step() gives a mask in info under {list(path)}, but reset() does not. Return it "
                "from reset() too, or train unmasked with --set env.mask=none."
            )
        found.propose("env.mask", place.source, place.reason)
    choose_keys(found, [env.observation_space], given)


def _look_at_game(found: Findings, given: Mapping[str, Any]) -> None:
    """env.mask stays "auto", since each player may have its mask elsewhere, or none."""
    for name, answer in _FOR_GAMES.items():
        if given.get(name, answer) != answer:
            raise UsageError(
                f"This is a multi-agent env, which needs {name}={answer}. Leave that answer out."
            )
    found.answers["players"], found.reasons["players"] = "multi", "it is a multi-agent env"
    with closing(as_game(make_as_it_is(found.as_settings(), FIRST))) as game:
        views = first_views(game)
    zoo = sys.modules.get("pettingzoo")
    if zoo and isinstance(game.env, zoo.AECEnv | zoo.ParallelEnv):
        found.extras.append("pettingzoo")
    if isinstance(game, OpenSpiel):
        found.extras.append("open-spiel")
    for view in views:
        if view.first[0] is not None and (place := _choose_mask(found, view, given)) and place.path:
            break
    if views:  # or else playing will report it
        choose_keys(found, [view.observation_space for view in views], given)


def _choose_mask(
    found: Findings, env: gym.Env | View, given: Mapping[str, Any]
) -> MaskPlace | None:
    """None for actions that cannot have one."""
    if not (actions := Actions.of(env.action_space)).choices:
        return None
    key = found.settings.get("env.mask_key", given.get("mask_key"))
    place = find_mask(env, actions, None if key is None else as_path(key))
    if len(place.path) == 1 and isinstance(place.path[0], str):
        found.answers["mask_key"] = place.path[0]
    elif place.path:  # an answer is always text
        found.propose("env.mask_key", list(place.path))
    if place.format != "flags":
        found.propose("env.mask_format", place.format)
    return place


def _tolerate_habits(found: Findings, play: Callable[[], None]) -> None:
    """Play. Where a setting cures a fault, take it and play again."""
    name, _, _ = _CURES[EmptyMaskError]
    while True:
        try:
            return play()
        except UserError as fault:
            if (cure := _CURES.get(type(fault))) and found.propose(*cure):
                continue
            if name not in found.reasons or found.settings[name] != "allow_all":
                raise
            found.settings[name] = "end_episode"
            found.reasons[name] += ", and the env then refuses every action"


def _play_game(found: Findings) -> None:
    with closing(GamePlay(found.as_settings())) as play:
        play.go_on()
        play.try_another_copy()
        _take_notes(found, play, with_hints=True)


def _play_env(found: Findings, env: gym.Env, given: Mapping[str, Any]) -> None:
    is_new_stack = given.get("framework", "torch") == "torch" and given.get("api_stack") != "old"
    if is_new_stack:
        choose_sets(found, env)
    play = SinglePlayerPlay(found.as_settings(), env=env)
    actions, copies, masks, endings = play.env.layout.actions, _copies(play), [], []
    try:
        if not is_new_stack and (feature := play.env.layout.new_stack_feature()):
            raise UsageError(
                f"{feature} needs torch on RLlib's new API stack. Leave out the answers framework "
                "and api_stack, whose defaults are that."
            )
        for seed, (copy, steps, seconds) in enumerate(copies):
            for outcome in play.outcomes(copy, steps, seed, seconds):
                if MASK in outcome.observation and not outcome.done[0]:
                    masks.append(np.packbits(outcome.observation[MASK][0]))
                if outcome.episodes:
                    endings.append(numbers_in(copy.info))
    finally:
        copies.close()
        play.env.release()
    _take_notes(found, play, with_hints=is_new_stack)
    if len(actions.parts) > 1:
        order = [as_key(part.path) for part in actions.parts]
        found.propose("env.action_order", order, "as the shapes of the masks allow")
    if actions.parts[0].joint and not actions.is_composite:
        found.propose("env.mask_format", "joint")  # at other sizes it may be unclear
    if keys := worth_reporting(endings):
        found.propose("env.info_keys", keys, "the numbers in info at the end of each episode")
    if masks and may_run_out(masks, actions):
        why = "the mask runs down to one action, and none is always legal, so a dead end may exist"
        found.propose("env.empty_mask", "end_episode", why)


def _copies(play: SinglePlayerPlay) -> Generator[tuple[CanonicalEnv, int, float], None, None]:
    """As many as training has, since their instances may differ. Each with its steps and seconds."""
    yield play.env, _STEPS, _SECONDS
    play.try_another_copy()
    settings, deadline = play.settings, time.monotonic() + _SECONDS
    count = min(settings.train.envs_per_worker, _MOST_COPIES) if needs_copies(settings) else 1
    for _ in range(1, count):
        if time.monotonic() < deadline:
            with closing(CanonicalEnv(settings, like=play.env.layout)) as other:
                yield other, _STEPS // _MOST_COPIES, deadline - time.monotonic()


def _take_notes(found: Findings, play: RandomPlay, with_hints: bool) -> None:
    found.length, found.seats, found.notices = play.length, play.seats, []
    layout = play.survey().layout
    for role in layout.roles:
        found.notices += [f"{some_of(role.players)}: one policy"] if role.players else []
        found.notices += describe_choices(role, play.settings)
    if layout.players:
        found.notices.append(f"teams: {describe_teams(teams_of(layout, play.settings))}")
    found.notices += play.notices(with_hints)
