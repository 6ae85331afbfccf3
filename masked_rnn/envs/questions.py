"""What the settings leave open about an env's observation and mask."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from masked_rnn.errors import some_of
from masked_rnn.settings import Settings
from masked_rnn.settings.questions import Question
from masked_rnn.spaces.channels import doubts
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import (
    KeyPath,
    as_key,
    as_path,
    is_ignored,
    is_readable,
    is_text,
    is_within,
    part_at,
    path_name,
    walk,
)

from .notices import describe_source

BOX_HAS_NO_MASK = (
    "is named like an action mask, but a Box action has none, so it forbids nothing. To mask "
    "choices, declare them as Discrete or MultiDiscrete."
)


def about_observation(
    layout: Layout, space: gym.Space, settings: Settings, own: Settings
) -> Iterator[Question]:
    """In a game, a role's `own` settings lack the keys that only other roles have."""
    env, unread = settings.env, _unread(layout, space, own)

    def adding(name: str, paths: list[KeyPath]) -> dict[str, Any]:
        return {f"env.{name}": [*getattr(env, name), *map(as_key, paths)]}

    if (mask := as_path(env.mask_key)) in unread:
        unread.remove(mask)
        as_input = {"env.mask_key": f"no_{mask[-1]}", "env.mask": "none"}
        yield Question.of(
            f"{path_name(mask)} {BOX_HAS_NO_MASK}",
            {
                "The policy reads it": as_input | adding("branch_keys", [mask] * (len(mask) == 1)),
                "Leave it out": adding("ignore_keys", [mask]),
            },
        )
    parts = {path: [p for _, p in walk(part_at(space, path, ""), ())] for path in unread}
    if strange := [path for path in unread if not any(map(is_readable, parts[path]))]:
        names = (f"{path_name(path)}, a {type(parts[path][0]).__name__}" for path in strange)
        yield Question.of(
            f"The network cannot read {some_of(names, '; ')}. If the task needs that, give it as "
            "a Box.",
            {"Leave it out": adding("ignore_keys", strange)},
        )
    if unread := [path for path in unread if path not in strange]:
        yield Question.of(
            f"No setting names {some_of(map(path_name, unread))}, so the network would not see it.",
            {
                "The policy reads it": adding("branch_keys", unread),
                "Only the critic reads it": adding("critic_keys", unread),
                "Leave it out": adding("ignore_keys", unread),
            },
        )
    yield from doubts(layout.built_in("image", own), own.env)


def about_rivals(sources: tuple[str, str], layout: Layout, settings: Settings) -> Question:
    places = {source: describe_source(source, layout, settings) for source in sources}
    return Question.of(
        f"There are two action masks, and they differ: one {' and one '.join(places.values())}.",
        {f"The one {place} is right": {"env.mask": source} for source, place in places.items()},
    )


def _unread(layout: Layout, space: gym.Space, settings: Settings) -> list[KeyPath]:
    """By their outermost keys, where nothing else under those is read."""
    read, mask = [leaf.path for leaf in layout.leaves], as_path(settings.env.mask_key)
    read += [table.path for table in layout.sets]
    found: dict[KeyPath, None] = {}
    for path, part in walk(space, ()):
        is_empty = not all(part.shape or ())
        if path in read or is_ignored(path, settings.env) or is_text(part) or is_empty:
            continue
        if not is_within(path, mask):
            is_shared = any(known[:1] == path[:1] for known in (*read, mask))
            found[path if is_shared else path[:1]] = None
        elif not layout.actions.choices and settings.env.mask != "none":
            found[mask] = None
    return list(found)
