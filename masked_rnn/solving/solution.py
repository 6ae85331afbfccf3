"""Replay a try, and write it in the env's own terms."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np
import tree

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.group import EnvGroup
from masked_rnn.envs.instances import course
from masked_rnn.errors import warn_once
from masked_rnn.judging.arena import known
from masked_rnn.judging.instances_file import Instance
from masked_rnn.judging.tries import Try
from masked_rnn.settings import EvalSettings, Settings

Solution = dict[str, Any]  # a line of the file

_SECRET = re.compile("key|token|secret|passw|credential|auth|dsn", re.IGNORECASE)
_DEEPEST = 32  # an info may hold itself


class Replay(NamedTuple):
    played: Try
    info: Any  # the last one, as JSON holds it
    actions: list[Any]  # likewise
    course: int  # a digest of all that the env gave

    def agrees_with(self, other: Try, metric: EvalSettings) -> bool:
        pairs = (
            (self.played.figures.get(name), other.figures.get(name))
            for name in ("return", metric.of_an_episode)
        )
        return all(
            math.isclose(a, b, rel_tol=1e-9) if type(a) is type(b) is float else a == b
            for a, b in pairs
        )


def replay(env: CanonicalEnv, seed: int, actions: np.ndarray) -> Replay | None:
    """None unless the mask allows each action, and the episode ends with the last."""
    group, illegal = EnvGroup([env], goes_on=False), 0.0
    outcome, so_far = group.reset([seed]), course(env, 0)
    for action in actions[:, None]:
        if outcome.done[0] or not env.layout.actions.are_legal(action, group.masks)[0]:
            return None
        outcome = group.step(action)
        illegal, so_far = illegal + outcome.illegal_actions, course(env, so_far)
    if not outcome.episodes:
        return None
    figures = outcome.episodes[0] | {"cut": env.was_cut, "illegal_actions": known(illegal)}
    given = env.layout.actions.many_to_env(actions)
    return Replay(Try(actions, figures), as_json(env.info or {}), as_json(given), so_far)


def solution_of(found: Replay, instance: Instance, settings: Settings) -> Solution:
    """`settings` lack the instance's own arguments."""
    figures = found.played.figures
    gap = {} if instance.reference is None else {"gap": instance.gap(figures, settings.eval)}
    flaws = {
        name: figures[name] for name in ("cut", "dead_end", "illegal_actions") if figures[name]
    }
    return {
        "seed": instance.seed,
        "kwargs": as_json(without_secrets(settings.env.kwargs) | instance.kwargs),
        "return": figures["return"],
        **gap,
        **flaws,
        "actions": found.actions,
        "info": found.info,
    }


def as_line(solution: Solution) -> bytes:
    return json.dumps(solution).encode() + b"\n"


def without_secrets(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Solutions are handed on, and an env's arguments may hold a password or a private address."""
    public = {}
    for name, value in kwargs.items():
        texts = [x for x in tree.flatten(as_json(value)) if isinstance(x, str)]
        if texts and _SECRET.search(str(name)):
            _say_it_is_left_out(name)
        elif isinstance(value, Mapping):
            public[name] = without_secrets(value)
        elif any("://" in text for text in texts):
            _say_it_is_left_out(name)
        else:
            public[name] = value
    return public


def _say_it_is_left_out(name: str) -> None:
    warn_once(
        f"Plans leave out the env's argument {name}, which may be a secret. Add it to replay one."
    )


def as_json(value: Any, depth: int = 0) -> Any:
    """NaN and infinity become null, and an object of another kind its text."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "__array__") and not isinstance(value, type):
        value = value.tolist() if hasattr(value, "tolist") else np.asarray(value).tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int | None):
        return value
    if depth < _DEEPEST and isinstance(value, Mapping):
        return {str(key): as_json(inner, depth + 1) for key, inner in value.items()}
    if depth < _DEEPEST and isinstance(value, list | tuple | range | Set):
        return [as_json(inner, depth + 1) for inner in value]
    return str(value)


def actions_in(solution: Solution, env: CanonicalEnv) -> np.ndarray:
    """The network's. JSON has turned the keys of a composite action into text."""
    actions = env.layout.actions

    def as_given(action: Any) -> Any:
        values = {}
        for part in actions.parts:
            values[part.path] = action
            for key in part.path:
                holder = values[part.path]
                values[part.path] = holder[key if isinstance(holder, list) else str(key)]
        return actions.nest(values)

    return np.array([actions.from_env(as_given(action)) for action in solution["actions"]])
