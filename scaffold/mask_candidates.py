"""What in an env might be its mask, and each way to read that which play has not ruled out."""

import inspect
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from masked_rnn.errors import FAILURES, EmptyMaskError, UserError
from masked_rnn.settings import EnvSettings
from masked_rnn.spaces.action_order import arranged, may_be_distinct
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.leaves import ABSENT, KeyPath, as_key, path_name
from masked_rnn.spaces.mask_formats import flatten_mask, part_masks
from masked_rnn.steps.mask_names import Likeness, attribute_of, is_collection, likeness_of_path
from masked_rnn.steps.masks import MaskReader

_MOST_AXES = 8  # whose subsets are tried
# Only a method that is named as a query is called.
_QUERY = r"(?i)(?!_*(update|set|reset|apply|clear|init|remove|filter|save|write|load|plot|render|draw|show|print))"
_QUERY += r".*(masks?|actions|moves|legal|valid|fn)$"


class MaskPlace(NamedTuple):
    source: str
    path: KeyPath = ()  # for a method or an attribute, its name
    format: str = "flags"
    axes: tuple[int, ...] = ()
    distinct: bool = False

    @property
    def is_for_all_axes(self) -> bool:
        """With entries of its own for each."""
        return not (self.axes or self.distinct)

    @property
    def name(self) -> str:
        if self.source == "method":
            return f"the env's {self.path[0]}"
        return path_name(self.path, self.source)

    @property
    def as_given(self) -> dict[str, Any]:
        """The settings that say so."""
        where = "env.mask_attribute" if self.source == "method" else "env.mask_key"
        return (
            {
                "env.mask": self.source,
                where: as_key(self.path),
                "env.mask_format": self.format,
            }
            | ({"env.mask_axes": list(self.axes)} if self.axes else {})
            | ({"env.distinct": True} if self.distinct else {})
        )

    @property
    def settings(self) -> EnvSettings:
        """Those that a `MaskReader` needs."""
        values = {name.removeprefix("env."): value for name, value in self.as_given.items()}
        return EnvSettings.model_construct(**values)


class Reading:
    def __init__(self, place: MaskPlace, actions: Actions, first: Any) -> None:
        self.place, settings = place, place.settings
        self.actions = arranged(actions, None if place.format == "indices" else first, settings)
        self._reader = MaskReader(settings, self.actions)
        self.masks: list[np.ndarray] = []
        self.is_empty = False  # the last one

    def see(self, value: Any) -> None:
        faults: list[UserError] = []
        flags = self._reader.copy(value)
        self._reader.check([flags], lambda fault, row: faults.append(fault))
        if faults and not isinstance(faults[0], EmptyMaskError):
            raise faults[0]
        self.masks.append(flags == 1)
        self.is_empty = bool(faults)


class Candidate:
    def __init__(
        self,
        place: MaskPlace,
        first: Any,
        actions: Actions,
        given: Mapping[str, Any],
        is_data: bool,
    ) -> None:
        self.place, self.likeness, self._actions = place, likeness_of_path(place.path), actions
        self.is_data = is_data  # a plain attribute, which may be the env's own business
        self.readings: list[Reading] = []
        self.fault: UserError | None = None  # of the reading that lasted longest
        self.last_resort = place  # that reading's
        # The length of each part's mask, while all hold only 0 and 1.
        self._lists: set[tuple[KeyPath, int]] | None = set()
        self._has_repeats = False
        for way in _ways(place, actions, given):
            try:
                (reading := Reading(way, actions, first)).see(first)
                self.readings.append(reading)
            except UserError as fault:
                if not self.fault:
                    self.fault, self.last_resort = fault, way
        self._note_lists(first)
        self.needs_arguments = first is None
        if self.needs_arguments:
            self.fault = UserError("it needs arguments. Add an action_masks() that needs none.")

    def see(self, value: Any) -> None:
        for reading in self.readings[::-1]:
            try:
                reading.see(value)
            except UserError as fault:
                self.readings.remove(reading)
                self.fault, self.last_resort = fault, reading.place
        self._note_lists(value)

    def best(self) -> list[Reading]:
        """Those of the plainest kind that fits. Several leave the matter open."""
        readings = self.readings
        looks_like_flags = self._lists is not None and len(self._lists) == len(dict(self._lists))
        is_named_so = "mask" in str(self.place.path[-1]).lower()
        if looks_like_flags and (self._has_repeats or is_named_so):
            readings = [r for r in readings if r.place.format != "indices"]
        return [r for r in readings if r.place.is_for_all_axes] or readings

    @property
    def holds_flags(self) -> bool:
        return self._lists is not None

    def _note_lists(self, value: Any) -> None:
        try:
            lists = {p: flatten_mask(x) for p, x in part_masks(value, self._actions).items()}
        except UserError:  # such as a set, which can only be a list
            self._lists = None
            return
        if self._lists is None or not all(np.isin(x, (0, 1)).all() for x in lists.values()):
            self._lists = None
            return
        self._lists |= {(path, x.size) for path, x in lists.items()}
        self._has_repeats |= any(len(set(x)) < len(x) for x in lists.values())


def read_attribute(env: Any, name: str, is_named: bool = True) -> Any:
    """`ABSENT` unless it is an array or the like, or a method that gives one when merely asked.

    None for a method that is clearly named like a mask, but needs arguments.
    """
    with suppress(*FAILURES):
        value = attribute_of(env, name)
        if callable(value) and _needs_arguments(value):
            return None if likeness_of_path((name,)) <= Likeness.CLEAR else ABSENT
        if callable(value) and (is_named or re.match(_QUERY, name)):
            value = value()
        value = list(value) if isinstance(value, Iterator) else value
        if is_collection(value):
            return value
    return ABSENT


def _needs_arguments(method: Any) -> bool:
    try:
        inspect.signature(method).bind()
    except TypeError:
        return True
    except ValueError:  # one in native code has no signature
        pass
    return False


def _ways(place: MaskPlace, actions: Actions, given: Mapping[str, Any]) -> Iterator[MaskPlace]:
    part, subsets = actions.parts[0], [tuple(given.get("env.mask_axes", ()))]
    may_lack_axes = part.kind == "multi_discrete" and not actions.is_composite
    if may_lack_axes and part.axes <= _MOST_AXES and "env.mask_axes" not in given:
        subsets += [
            s for n in range(1, part.axes) for s in itertools.combinations(range(part.axes), n)
        ]
    forms = [given["env.mask_format"]] if "env.mask_format" in given else ["flags", "indices"]
    if not given.get("env.distinct"):
        yield from (place._replace(format=form, axes=axes) for form in forms for axes in subsets)
    if given.get("env.distinct", may_be_distinct(actions) and "env.mask_axes" not in given):
        yield from (place._replace(format=form, distinct=True) for form in forms)
