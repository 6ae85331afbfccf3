"""Work out the answers and settings that an env needs, by playing it as training will."""

import sys
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.context import FIRST
from masked_rnn.envs.copies import close_env
from masked_rnn.envs.loading import env_file, load_for_one, make_as_it_is
from masked_rnn.envs.notices import describe_choices
from masked_rnn.envs.seeds import seed_globals
from masked_rnn.envs.survey import RandomPlay, SinglePlayerPlay, needs_copies
from masked_rnn.errors import (
    BoundsError,
    CopyError,
    EmptyMaskError,
    MaskError,
    SeveralPlayers,
    UserError,
    some_of,
)
from masked_rnn.games.roles import View, first_views
from masked_rnn.games.survey import GamePlay
from masked_rnn.games.teams import describe_teams, teams_of
from masked_rnn.games.turns import OpenSpiel, as_game
from masked_rnn.settings.questions import Question
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.leaves import as_key

from .dead_ends import DeadEnds, are_mere_chance, dead_end_question
from .errors import UsageError
from .findings import Findings
from .info_search import numbers_in, worth_reporting
from .key_search import choose_keys, global_state, keep_state_for_critic
from .mask_candidates import MaskPlace
from .mask_search import find_mask, require_no_mask
from .set_settings import choose_sets

_STEPS, _SECONDS, _MOST_COPIES = 5000, 5.0, 32
_FOR_GAMES = {"players": "multi", "framework": "torch", "api_stack": "new", "algorithm": "ppo"}
_CURES: dict[type[UserError], tuple[str, Any, str]] = {
    EmptyMaskError: ("env.empty_mask", "end_episode", "the mask is sometimes empty"),
    BoundsError: ("env.check_bounds", False, "an observation leaves its declared bounds"),
    CopyError: ("train.envs_per_worker", 1, "a second copy of the env fails"),
}

Ask = Callable[[Question], Mapping[str, Any]]  # gives the settings of the answer


def inspect_env(
    env_id: str, given: Mapping[str, Any], settings: Mapping[str, Any], ask: Ask | None = None
) -> Findings:
    """What the user has `given` as answers, or as `settings`, stands."""
    settings = {"env.id": env_id, **settings}
    if "env.dead_end_reward" in settings:
        settings.setdefault("env.empty_mask", "end_episode")
    seed_globals(0)
    try:
        env = load_for_one(Findings(settings=settings).as_settings())
    except SeveralPlayers:
        env = None
    try:
        settings["env.id"] = _from_anywhere(env_id)
        while True:
            try:
                return _inspect(Findings(settings=dict(settings)), env, given)
            except Question as question:
                answer = ask(question) if ask else {}
                if all(settings.get(name) == value for name, value in answer.items()):
                    raise
                settings |= answer
    finally:
        if env is not None:
            close_env(env)


def _inspect(found: Findings, env: gym.Env | None, given: Mapping[str, Any]) -> Findings:
    if env is None:
        _look_at_game(found, given)
        _tolerate_habits(found, lambda: _play_game(found))
    else:
        _look_at_env(found, env, given)
        _tolerate_habits(found, lambda: _play_env(found, env, given))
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
    if not actions.choices:
        _require_no_mask(found, env)
    elif place := _choose_mask(found, env, given):
        found.propose("env.mask", place.source)
    else:
        found.propose(
            "env.mask",
            "none",
            "no mask was found; if there is one, name it in env.mask_key or env.mask_attribute",
        )
    choose_keys(found, [env.observation_space], given)


def _look_at_game(found: Findings, given: Mapping[str, Any]) -> None:
    """env.mask stays "auto", since each player may have its mask elsewhere, or none."""
    for name, answer in _FOR_GAMES.items():
        if given.get(name, answer) != answer:
            raise UsageError(
                f"This is a multi-agent env, which needs {name}={answer}. Leave that answer out."
            )
    found.answers["players"], found.reasons["players"] = "multi", "it is a multi-agent env"
    with closing(as_game(make_as_it_is(found.as_settings().env, FIRST))) as game:
        views = first_views(game)
        state = global_state(game.env)
    zoo = sys.modules.get("pettingzoo")
    if zoo and isinstance(game.env, zoo.AECEnv | zoo.ParallelEnv):
        found.extras.append("pettingzoo")
    if isinstance(game, OpenSpiel):
        found.extras.append("open-spiel")
    due = [view for view in views if view.first[0] is not None]
    choosing = [view for view in due if Actions.of(view.action_space).choices]
    for view in choosing:
        if _choose_mask(found, view, given):
            break
    if due and not any(Actions.of(view.action_space).choices for view in views):
        _require_no_mask(found, due[0])
    if views:  # or else playing will report it
        keep_state_for_critic(found, due, state, given)
        choose_keys(found, [view.observation_space for view in views], given)


def _require_no_mask(found: Findings, env: gym.Env | View) -> None:
    if (own := found.given("env")).get("env.mask") != "none":
        require_no_mask(env, own)


def _choose_mask(
    found: Findings, env: gym.Env | View, given: Mapping[str, Any]
) -> MaskPlace | None:
    own = ({"env.mask_key": given["mask_key"]} if "mask_key" in given else {}) | found.given("env")
    try:
        place = find_mask(env, Actions.of(env.action_space), own)
    except (Question, MaskError):
        if own.get("env.mask") != "none":
            raise
        return None  # a clear one would still serve to count illegal actions
    for name, value in place.as_given.items() if place else ():
        if name == "env.mask_key" and isinstance(value, str):  # an answer is always text
            found.answers["mask_key"] = value
        elif name != "env.mask" and value not in ("flags", "action_masks"):
            found.propose(name, value)
    return place


def _tolerate_habits(found: Findings, play: Callable[[], None]) -> None:
    """Play. Where a setting cures a fault, take it and play again."""
    while True:
        try:
            return play()
        except UserError as fault:
            if not ((cure := _CURES.get(type(fault))) and found.propose(*cure)):
                raise


def _play_game(found: Findings) -> None:
    if "env.empty_mask" in found.reasons:  # it may mean a loss, a pass or a draw
        raise dead_end_question(0.0, may_go_on=True)
    with closing(GamePlay(found.as_settings())) as play:
        play.go_on()
        play.try_another_copy()
        _take_notes(found, play, with_hints=True)


def _play_env(found: Findings, env: gym.Env, given: Mapping[str, Any]) -> None:
    is_new_stack = given.get("framework", "torch") == "torch" and given.get("api_stack") != "old"
    if is_new_stack:
        choose_sets(found, env)
    if found.as_settings().env.pick_from and "recurrent" not in given:
        found.answers["recurrent"] = "lstm"
        found.reasons["recurrent"] = "rows are picked better without hybrid's long memory"
    play = SinglePlayerPlay(found.as_settings(), env=env)
    actions, copies, endings = play.env.layout.actions, _copies(play), []
    dead_ends = DeadEnds(actions, may_probe="env.empty_mask" in found.reasons)
    try:
        if not is_new_stack and (feature := play.env.layout.new_stack_feature()):
            raise UsageError(
                f"{feature} needs torch on RLlib's new API stack. Leave out the answers framework "
                "and api_stack, whose defaults are that."
            )
        for seed, (copy, steps, seconds) in enumerate(copies):
            for outcome in play.outcomes(copy, steps, seed, seconds):
                if outcome.episodes:
                    endings.append(numbers_in(copy.info))
                dead_ends.see(outcome, copy)
    finally:
        copies.close()
        play.env.release()
    _settle_dead_ends(found, dead_ends, env)
    _take_notes(found, play, with_hints=is_new_stack)
    if len(actions.parts) > 1:
        order = [as_key(part.path) for part in actions.parts]
        found.propose("env.action_order", order, "as the shapes of the masks allow")
    if actions.parts[0].joint and not actions.is_composite:
        found.propose("env.mask_format", "joint")  # at other sizes it may be unclear
    if keys := worth_reporting(endings):
        found.propose("env.info_keys", keys, "the numbers in info at the end of each episode")


def _settle_dead_ends(found: Findings, seen: DeadEnds, env: gym.Env) -> None:
    if "env.empty_mask" not in found.reasons:  # none was met, or the user has said
        if seen.cannot_pay and seen.may_exist():
            why = "the mask may run out, and no reward is negative, so ending early cannot pay"
            found.propose("env.empty_mask", "end_episode", why)
    elif seen.met and not seen.env_goes_on and seen.cannot_pay:
        found.reasons["env.empty_mask"] += ", and ending early cannot pay: no reward is negative"
    elif seen.met and not seen.env_goes_on and are_mere_chance(env, found.as_settings()):
        found.reasons["env.empty_mask"] += ", whatever the actions"
    else:
        raise dead_end_question(seen.worst_cost, may_go_on=seen.env_goes_on or not seen.met)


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
    for question in play.questions():
        raise question
    found.length, found.seats, found.notices = play.length, play.seats, []
    layout = play.survey().layout
    for role in layout.roles:
        found.notices += [f"{some_of(role.players)}: one policy"] if role.players else []
        found.notices += describe_choices(role, play.settings)
    if layout.players:
        found.notices.append(f"teams: {describe_teams(teams_of(layout, play.settings))}")
    found.notices += play.notices(with_hints)
