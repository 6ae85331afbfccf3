"""From a model's options and its spaces to the settings and the layout that a project would have."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from masked_rnn.envs.layout import layout_from
from masked_rnn.envs.questions import about_observation
from masked_rnn.errors import UserError, did_you_mean
from masked_rnn.project import Project
from masked_rnn.settings import EnvSettings, ModelSettings, Settings
from masked_rnn.settings.questions import Question
from masked_rnn.settings.reader import build_settings
from masked_rnn.spaces.action_order import arranged, shapes_matter
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import as_path, is_ignored, is_text, is_within, part_at, walk
from masked_rnn.spaces.mask_formats import INDICES_HINT

from .inputs import numbered_mask

_OF_THE_SPACES = (
    *("obs_key", "branch_keys", "critic_keys", "ignore_keys", "channels_first"),
    *("mask", "mask_key", "mask_format", "mask_axes", "empty_mask"),
    *("set_keys", "present_keys", "set_columns", "pick_from", "pick_offset"),
)
_SETTINGS = {name: f"env.{name}" for name in _OF_THE_SPACES}
_SETTINGS |= {name: f"model.{name}" for name in ModelSettings.model_fields} | {"custom": "custom"}
# The others need a hold on the env.
_ONLY = {
    "mask": ("auto", "observation", "none"),
    "mask_format": ("flags", "forbidden", "per_axis", "joint"),
    "empty_mask": ("error", "allow_all"),
}
# Only these make valid settings of a model's alone.
_UNUSED = {"env.id": "none", "train.batch_size": 2**22, "train.minibatch_size": 2**22}
_DEFAULTS = {"model.core": "hybrid", "model.max_seq_len": 32}
_SECTION = re.compile(rf"\b(?:env|model)\.(?=(?:{'|'.join(_SETTINGS)})\b)")
_FOR_PROJECTS = re.compile(rf" {re.escape(INDICES_HINT)}| \(--set [^)]*\)")


def read_options(
    project: Project,
    options: Mapping[str, Any],
    observation_space: gym.Space,
    action_space: gym.Space,
) -> tuple[Settings, Layout]:
    settings = _settings(project, options)
    for key in settings.env.ignore_keys:  # or a typo would let the network read that part
        part_at(observation_space, as_path(key), "ignore_keys")
    if isinstance(observation_space, spaces.Dict) and "obs_key" not in options:
        settings = _settings(project, {**options, **_every_key(observation_space, settings.env)})
    actions = _plain(Actions.of(action_space), action_space)
    mask = numbered_mask(observation_space, actions, settings.env)
    actions = arranged(
        actions, mask if shapes_matter(actions, settings.env) else None, settings.env
    )
    layout = layout_from(observation_space, actions, settings)
    if layout.has_lists:
        raise UserError(
            "It cannot read a Sequence, Repeated or Graph, whose size RLlib must know. Pad that into "
            "a Box and name it in set_keys, add it to ignore_keys, or use a project."
        )
    for question in about_observation(layout, observation_space, settings, settings):
        raise question
    return settings, layout


@contextmanager
def naming_options(model: object) -> Iterator[None]:
    """Faults speak of config.toml's settings, which here are the model's options."""
    try:
        yield
    except UserError as fault:
        text, kind = str(fault), type(fault)
        if isinstance(fault, Question):
            choices = (f"\n  {meaning}: {dict(own)}" for meaning, own in fault.choices.items())
            text, kind = f"{fault.text} Add to the options:{''.join(choices)}", UserError
        raise kind(
            f"{type(model).__name__}: {_SECTION.sub('', _FOR_PROJECTS.sub('', text))}"
        ) from None


def _settings(project: Project, options: Mapping[str, Any]) -> Settings:
    for name in options:
        if name not in _SETTINGS:
            hint = did_you_mean(str(name), _SETTINGS) or f" It has {', '.join(_SETTINGS)}."
            raise UserError(f"There is no option {name!r}.{hint}")
    for name, values in _ONLY.items():
        if (value := options.get(name, values[0])) not in values:
            raise UserError(
                f"{name} is {value!r}, and outside a project it can be only "
                f"{', '.join(map(repr, values))}. A wrapper can put flags into the observation."
            )
    if options.get("mask_key", "") is None:
        raise UserError('mask_key is None. To train with no mask, give "mask": "none".')
    given = {_SETTINGS[name]: value for name, value in options.items()}
    return build_settings(project, {}, _DEFAULTS | given | _UNUSED)


def _every_key(space: spaces.Dict, env: EnvSettings) -> dict[str, Any]:
    """With no `obs_key`, the network reads each part that has no other use."""
    used = [as_path(key) for key in (env.mask_key, *env.critic_keys, *env.branch_keys)]
    free = [
        path[:1]
        for path, part in walk(space, ())
        if not (is_text(part) or is_ignored(path, env) or any(is_within(path, p) for p in used))
    ]
    if not (keys := [*dict.fromkeys(free), *env.branch_keys]):
        raise UserError(f"The observation has only {list(space)}, so there is nothing to read.")
    return {"obs_key": keys[0], "branch_keys": keys[1:]}


def _plain(actions: Actions, space: gym.Space) -> Actions:
    """RLlib hands the network's action to the env as it is."""
    part = actions.parts[0]
    is_odd_box = part.kind == "box" and not (part.shape and part.dtype.startswith("float"))
    if actions.is_composite or any(part.starts) or len(part.shape) > 1 or is_odd_box:
        raise UserError(
            f"It cannot act in {space!s:.80}. It takes a Discrete or MultiDiscrete that starts at "
            "0, a flat MultiBinary, or a Box of floats of the shape (n,). Wrap the env, or use "
            "a project, which takes any."
        )
    return actions
