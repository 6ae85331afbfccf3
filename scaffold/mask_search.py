"""Where an env keeps its mask, and in which format."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from masked_rnn.envs.layout import arranged_for
from masked_rnn.errors import FAILURES, EmptyMaskError, env_failed
from masked_rnn.games.roles import View
from masked_rnn.settings import EnvSettings
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.leaves import KeyPath
from masked_rnn.spaces.mask_formats import flatten_mask, from_flags, part_masks, shape_of
from masked_rnn.steps.masks import UNLIKE_A_MASK, MaskReader, find_method, mask_like_parts

_FORMATS = ("flags", "indices")


class MaskPlace(NamedTuple):
    source: str
    path: KeyPath = ()
    format: str = "flags"
    reason: str = ""

    @property
    def settings(self) -> EnvSettings:
        """Those that a `MaskReader` needs."""
        return EnvSettings.model_construct(
            mask_key=self.path or "-", mask=self.source, mask_format=self.format
        )


def find_mask(env: gym.Env | View, actions: Actions, given: KeyPath | None) -> MaskPlace:
    """`given` is the path that the user has named, if any."""
    try:
        observation, info = env.reset(seed=0)
    except FAILURES as error:
        raise env_failed("The env's reset() failed.", error) from error
    is_dict = isinstance(env.observation_space, spaces.Dict) and isinstance(observation, Mapping)
    holders = {"observation": observation if is_dict else {}, "info": info or {}}
    # By how much their names suggest a mask, and then the least nested first.
    ranked = sorted(
        (
            (rank, MaskPlace(source, path), value)
            for source, holder in holders.items()
            for rank, path, value in mask_like_parts(holder)
        ),
        key=lambda row: (row[0], len(row[1].path)),
    )

    def readable(places: list[MaskPlace], form: str) -> Iterator[MaskPlace]:
        candidates = (place._replace(format=form) for place in places)
        return (place for place in candidates if _acts_as_mask(env, actions, place))

    def in_its_format(place: MaskPlace) -> MaskPlace:
        """Flags unless it is sure to be a list, so that playing reports what is wrong with them."""
        return next((found for form in _FORMATS for found in readable([place], form)), place)

    if given is not None:
        place = next((p for _, p, _ in ranked if p.path == given), None)
        return in_its_format(place) if place else MaskPlace("auto", given)
    named = [place for rank, place, _ in ranked if rank < UNLIKE_A_MASK]
    fitting = [place for _, place, value in ranked if _fits_as_flags(value, actions)]
    for place in named:
        if place in fitting:
            return in_its_format(place)
    if find_method(env):
        return in_its_format(MaskPlace("method", reason="action_masks()"))
    for place in readable(named, "indices"):
        return place
    for source, holder in holders.items():
        for key in holder:  # surely meant as the mask, whatever it holds
            if re.fullmatch(r"(action.?)?masks?", str(key), re.IGNORECASE):
                return MaskPlace(source, (key,))
    outermost = [place for place in fitting if len(place.path) == 1]
    guesses = [] if isinstance(env, View) else list(readable(outermost, "flags"))
    if len(guesses) == 1 and (guesses[0].source == "info" or len(observation) > 1):
        return guesses[0]._replace(
            reason="a guess from its values; --set env.mask=none if it is no mask"
        )
    fix = "nest the parts' masks under one key, and " * actions.is_composite
    return MaskPlace(
        "none", reason=f"no mask found; if there is one, {fix}name it with --data mask_key=KEY"
    )


def mask_after_a_step(env: gym.Env, actions: Actions) -> KeyPath | None:
    """The path of one in the `info` of `step()`, for an env whose `reset()` gives none."""
    try:
        env.reset(seed=0)
        *_, info = env.step(actions.to_env(np.zeros(actions.network_shape, int)))
    except FAILURES:  # playing will report it
        return None
    parts = mask_like_parts(info)
    named = ((path, value) for rank, path, value in parts if rank < UNLIKE_A_MASK)
    return next((path for path, value in named if _fits_as_flags(value, actions)), None)


def may_run_out(packed: list[np.ndarray], actions: Actions) -> bool:
    """In these masks from play, an axis runs down to one choice, and none is always legal."""
    masks = np.unpackbits(np.unique(packed, axis=0), axis=1, count=actions.mask_size)
    if actions.has_dependent_masks:
        axes = [part.reshape(len(masks), -1) for part in actions.by_part(masks).values()]
    else:
        axes = np.split(masks, actions.offsets[1:], axis=1)
    return any(axis.sum(axis=1).min() == 1 and not axis.all(axis=0).any() for axis in axes)


def _fits_as_flags(value: Any, actions: Actions) -> bool:
    try:
        if actions.is_composite:  # playing will report a shape that fits nothing
            return bool(part_masks(value, actions))
        (part,) = actions.parts
        return shape_of(value) == part.choices or from_flags(value, part, True).size > 0
    except ValueError:
        return False


def _acts_as_mask(env: gym.Env | View, actions: Actions, place: MaskPlace) -> bool:
    """It can be read, leaves a choice at times, and the env accepts all that it allows."""
    rng, counts = np.random.default_rng(0), [0]
    lists: list[tuple[KeyPath, np.ndarray]] = []
    try:
        actions = arranged_for(env, actions, place.settings)
        reader = MaskReader(place.settings, actions, env)
        observation, info = env.reset(seed=0)
        if isinstance(env, View):  # one turn of a game, which cannot be played on
            reader.check([reader.find(observation, info)])
            return True
        for _ in range(200):
            try:
                mask = reader.check([reader.find(observation, info)])[0]
            except EmptyMaskError:
                if not counts[-1]:
                    return False
                (observation, info), counts = env.reset(), [*counts, 0]
                continue
            counts.append(mask.sum())
            if place.format == "indices":
                lists += _lists(reader.as_given(observation, info), actions)
            observation, _, *over, info = env.step(actions.to_env(actions.random(mask, rng)))
            if any(over):
                observation, info = env.reset()
    except FAILURES:
        return False
    is_one_length_each = len({(path, x.size) for path, x in lists}) == len(dict(lists))
    if lists and is_one_length_each and all(np.isin(x, (0, 1)).all() for _, x in lists):
        return False  # flags of the wrong shape
    return max(counts) > (1 if actions.has_dependent_masks else len(actions.choices))


def _lists(mask: Any, actions: Actions) -> list[tuple[KeyPath, np.ndarray]]:
    """Each part's path, and the numbers that its mask holds."""
    found = []
    for path, own in part_masks(mask, actions).items():
        try:
            found.append((path, flatten_mask(own)))
        except ValueError:  # a set, which can only be a list
            return []
    return found
