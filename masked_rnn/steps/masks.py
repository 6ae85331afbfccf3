"""Find the action mask wherever the env keeps it, and check it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from masked_rnn.common.legality import axes_with_a_choice
from masked_rnn.errors import FAILURES, EmptyMaskError, MaskError, Report, raise_fault
from masked_rnn.settings import EnvSettings
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.leaves import ABSENT, as_path, look_up
from masked_rnn.spaces.mask_formats import INDICES_HINT, flat_mask

from .mask_names import Likeness, attribute_of, likeness, mask_like_attributes, suggests_a_mask

_ATTEMPTS = 10


class ReadMask(NamedTuple):
    """One that a `MaskReader` has copied already, and that env.mask_format no longer describes."""

    flags: np.ndarray


class MaskReader:
    def __init__(
        self, settings: EnvSettings, actions: Actions, env: Any = None, is_needed: bool = True
    ) -> None:
        self._settings, self._actions, self._is_needed = settings, actions, is_needed
        self._path, self._format = as_path(settings.mask_key), settings.mask_format
        self._env = env
        self.all_legal = np.ones(actions.mask_size, bool)
        is_plain = not (
            actions.is_staged or settings.mask_axes or self._format in ("indices", "forbidden")
        )
        self._plain = self.all_legal.shape if is_plain else None  # the shape that needs no reading
        self.source = "none"  # where the last mask was found
        if not actions.choices and settings.mask not in ("auto", "none"):
            raise MaskError(
                f'env.mask is "{settings.mask}", but a Box action space has no mask. Use "auto".'
            )
        self._sources: tuple[str, ...] = (settings.mask,)
        if settings.mask == "none" or not actions.choices:
            self._sources = ()
        elif settings.mask == "auto":
            self._sources = ("observation", "info", "method")
        is_usual = self._sources[:1] == ("observation",) and len(self._path) == 1
        self._usual_key = self._path[0] if is_usual else ABSENT

    def find(self, observation: Any, info: Any) -> np.ndarray:
        """A flat copy of the mask. Its values are not yet checked."""
        if type(observation) is dict:  # the usual case, which is met at each step of each copy
            mask = observation.get(self._usual_key)
            if type(mask) is np.ndarray and mask.shape == self._plain and mask.dtype.kind in "biuf":
                self.source = "observation"
                return mask.copy()
        mask = self.as_given(observation, info) if self._sources else ABSENT
        return self.all_legal if mask is ABSENT else self.copy(mask)

    def as_given(self, observation: Any, info: Any) -> Any:
        for source in self._sources:
            if (mask := self._at(source, observation, info)) is not ABSENT:
                self.source = source
                return mask
        if self._is_needed:
            raise MaskError(self._not_found(observation, info), topic="missing")
        return ABSENT

    def rival(self, used: np.ndarray, observation: Any, info: Any) -> str | None:
        """A further source, whose mask differs from the one that was found."""
        for source in self._sources:
            with suppress(*FAILURES):  # what cannot be read is no rival
                mask = ABSENT if source == self.source else self._at(source, observation, info)
                if mask is not ABSENT and (self.copy(mask) != used).any():
                    return source
        return None

    def copy(self, mask: Any) -> np.ndarray:
        if type(mask) is np.ndarray and mask.shape == self._plain and mask.dtype.kind in "biuf":
            return mask.copy()
        if type(mask) is ReadMask:
            return mask.flags
        return flat_mask(mask, self._actions, self._format, self._settings.mask_axes)

    def check(
        self, copies: Sequence[np.ndarray] | np.ndarray, report: Report = raise_fault
    ) -> np.ndarray:
        """A row of bools for each copy."""
        masks = np.asarray(copies)
        legal = masks.astype(bool) if masks.dtype == bool else masks == 1
        if not legal.size:
            return legal
        if masks.dtype != bool and np.count_nonzero(legal) != np.count_nonzero(masks):
            strange = ~legal & (masks != 0)
            for row in np.flatnonzero(strange.any(axis=1)).tolist():
                report(_neither_0_nor_1(copies[row][strange[row]][0]), row)
                legal[row] = True
        has_choice, owners = self._axes_with_a_choice(legal)
        if has_choice.all():
            return legal
        if self._settings.empty_mask != "allow_all":
            for row in np.flatnonzero(~has_choice.all(axis=1)).tolist():
                report(_empty(self._axis_name(int(has_choice[row].argmin()))), row)
        return legal | np.repeat(~has_choice, owners, axis=1)

    def _at(self, source: str, observation: Any, info: Any) -> Any:
        if source != "method":
            return look_up(observation if source == "observation" else info, self._path)
        found = attribute_of(self._env, self._settings.mask_attribute)
        return found() if callable(found) else found

    def _axes_with_a_choice(self, legal: np.ndarray) -> tuple[np.ndarray, Sequence[int]]:
        """[N,axes], and how many entries of the mask each axis owns."""
        actions = self._actions
        if not actions.has_dependent_masks:
            return np.logical_or.reduceat(legal, actions.offsets, axis=1), actions.choices
        has_choice, owners = axes_with_a_choice(legal, actions.stages)
        return np.stack(has_choice, axis=1), owners

    def _axis_name(self, axis: int) -> str:
        part, columns = next((p, c) for p, c in self._actions.columns.items() if axis < c.stop)
        if part.distinct:
            return f", which takes {part.axes} distinct choices"
        of_part = f" for {part.name}" * self._actions.is_composite
        return of_part + f" on axis {axis - columns.start}" * (part.axes > 1 and not part.joint)

    def _not_found(self, observation: Any, info: Any) -> str:
        name = self._settings.mask_attribute
        looked = {
            "observation": f"the observation {_keys_of(observation)}",
            "info": f"info {_keys_of(info)}",
            "method": f"there is no {name}() method to call",
        }
        fix = (
            'Set env.mask_key and env.mask to where it is, or env.mask = "none" to train unmasked.'
            if self._env is not None
            else f"Pass info=info, or mask=... (such as mask=env.unwrapped.{name}())."
        )
        for other in mask_like_attributes(self._env)[:1]:
            fix = f'If the env\'s {other} is the mask, set env.mask_attribute = "{other}". {fix}'
        key = list(self._path) if len(self._path) > 1 else self._path[0]
        return (
            f"No action mask found under env.mask_key = {key!r}: "
            f"{'; '.join(looked[source] for source in self._sources)}. {fix}"
        )


class MaskJudge:
    """Reads the env's own mask while training goes without it, to count the illegal actions."""

    def __init__(self, settings: EnvSettings, actions: Actions, env: Any) -> None:
        self.settings = settings.model_copy(update={"mask": "auto", "empty_mask": "allow_all"})
        self._reader, self._misses, self._env = MaskReader(self.settings, actions, env), 0, env
        self.legal: np.ndarray | None = self._reader.all_legal  # None if that cannot be known

    @property
    def has_found_one(self) -> bool:
        return self._reader.source != "none"

    def read(self, observation: Any, info: Any) -> None:
        if self.legal is None or self._misses == 2:  # neither reset() nor step() gives one
            return
        try:
            legal = self._reader.check([self._reader.find(observation, info)])[0]
            self.legal = None if self._misses else legal
        except Exception:  # a broken mask may be the very reason why it is turned off
            has_one = self.has_found_one or suggests_a_mask(observation, info)
            has_one = has_one or any(
                likeness(name) != Likeness.VAGUE for name in mask_like_attributes(self._env)
            )
            self.legal, self._misses = None if has_one else self.legal, self._misses + 1


def _neither_0_nor_1(value: float) -> MaskError:
    hint = f" {INDICES_HINT}" if value > 1 else ""
    return MaskError(
        f"The action mask holds {value}, but only 0 and 1 are allowed: 1 for legal and 0 for "
        "illegal. For a mask of 0 and -inf that was meant to be added to logits, give `mask == 0`."
        + hint,
        topic="values",
    )


def _empty(axis: str) -> MaskError:
    return EmptyMaskError(
        f"The action mask is empty in mid-episode: no action is legal{axis}. Keep a no-op legal, "
        'or set env.empty_mask to "end_episode", with the price of that in env.dead_end_reward. '
        'If an empty mask means that all is legal, set it to "allow_all".',
        topic=axis,
    )


def _keys_of(holder: Any) -> str:
    if not isinstance(holder, Mapping):
        return "is not a Dict" if holder is not None else "was not given"
    return f"has the keys {list(holder)}" if holder else "is empty"


def first_mask(env: Any, actions: Actions, settings: EnvSettings) -> Any:
    """As the env gives it after a reset, or None. Whatever is wrong will show in play."""
    source = "auto" if settings.mask == "none" else settings.mask  # to count illegal actions
    reader = MaskReader(settings.model_copy(update={"mask": source}), actions, env)
    for _ in range(_ATTEMPTS if settings.on_error == "restart" else 1):
        with suppress(*FAILURES):
            return reader.as_given(*env.reset(seed=0))
    return None
