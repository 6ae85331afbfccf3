"""Find the action mask wherever the env keeps it, and check it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import EmptyMaskError, MaskError, Report, raise_fault
from ..settings import EnvSettings
from .actions import Actions

_METHOD = "action_masks"
_MAPPINGS = (dict, Mapping)  # dict first: it is the faster test


class MaskReader:
    def __init__(self, settings: EnvSettings, actions: Actions, env: Any = None) -> None:
        self._settings, self._actions = settings, actions
        self._key = settings.mask_key
        self._has_env, self._method = env is not None, find_method(env)
        self.all_legal = np.ones(sum(actions.choices), bool)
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

    def find(self, observation: Any, info: Any) -> np.ndarray:
        """A flat copy of the mask. Its values are not yet checked."""
        if not self._sources:
            return self.all_legal
        for source in self._sources:
            holder = observation if source == "observation" else info
            if source == "method" and self._method is not None:
                self.source = source
                return self.copy(self._method())
            if source != "method" and isinstance(holder, _MAPPINGS) and self._key in holder:
                self.source = source
                return self.copy(holder[self._key])
        raise MaskError(self._not_found(observation, info))

    def copy(self, mask: Any) -> np.ndarray:
        flat = flatten_mask(mask)
        if flat.size != self.all_legal.size:
            raise MaskError(self._wrong_length(flat.size))
        return flat

    def check(self, copies: Sequence[np.ndarray], report: Report = raise_fault) -> np.ndarray:
        """A row of bools for each copy."""
        masks = np.array(copies)
        legal = masks == 1
        if not legal.size:
            return legal
        if np.count_nonzero(legal) != np.count_nonzero(masks):
            strange = ~legal & (masks != 0)
            for row in np.flatnonzero(strange.any(axis=1)).tolist():
                report(_neither_0_nor_1(copies[row][strange[row]][0]), row)
                legal[row] = True
        has_choice = np.logical_or.reduceat(legal, self._actions.offsets, axis=1)
        if has_choice.all():
            return legal
        if self._settings.empty_mask != "allow_all":
            for row in np.flatnonzero(~has_choice.all(axis=1)).tolist():
                report(_empty(has_choice[row]), row)
        return legal | np.repeat(~has_choice, self._actions.choices, axis=1)

    def _not_found(self, observation: Any, info: Any) -> str:
        looked = {
            "observation": f"the observation {_keys_of(observation)}",
            "info": f"info {_keys_of(info)}",
            "method": f"there is no {_METHOD}() method to call",
        }
        fix = (
            'Set env.mask_key and env.mask to where it is, or env.mask = "none" to train unmasked.'
            if self._has_env
            else f"Pass info=info, or mask=... (such as mask=env.unwrapped.{_METHOD}())."
        )
        return (
            f"No action mask found under env.mask_key = {self._key!r}: "
            f"{'; '.join(looked[source] for source in self._sources)}. {fix}"
        )

    def _wrong_length(self, length: int) -> str:
        layout = {
            "multi_discrete": f"the axes {list(self._actions.choices)}, one after the other",
            "multi_binary": "two per bit: whether 0 is legal, then whether 1 is",
        }.get(self._actions.kind, "one per action")
        return (
            f"The action mask has length {length}, but the action space needs "
            f"{self.all_legal.size} ({layout}). Fix the mask or the env's action_space."
        )


def _neither_0_nor_1(value: float) -> MaskError:
    return MaskError(
        f"The action mask holds {value}, but only 0 and 1 are allowed: 1 for legal and 0 for "
        "illegal. For a mask of 0 and -inf that was meant to be added to logits, give `mask == 0`."
    )


def _empty(has_choice: np.ndarray) -> MaskError:
    axis = f" on axis {has_choice.argmin()}" if len(has_choice) > 1 else ""
    return EmptyMaskError(
        f"The action mask is empty in mid-episode: no action is legal{axis}. Keep a no-op legal, "
        'or set env.empty_mask to "allow_all" or "end_episode".'
    )


def find_method(env: Any) -> Callable[[], Any] | None:
    """Gymnasium's wrappers do not pass attributes on, so look at each, from the outside in."""
    while env is not None:
        if callable(method := getattr(env, _METHOD, None)):
            return method
        env = vars(env).get("env")
    return None


def flatten_mask(mask: Any) -> np.ndarray:
    try:
        if isinstance(mask, (list, tuple)) and mask and np.ndim(mask[0]):
            mask = np.concatenate([np.ravel(axis) for axis in mask])
        flat = np.asarray(mask).flatten()
    except (TypeError, ValueError):
        flat = np.empty(0, object)
    if flat.dtype.kind not in "biuf":
        raise MaskError(f"The action mask must be an array or list of 0 and 1, not {mask!r:.80}.")
    return flat


def _keys_of(holder: Any) -> str:
    if not isinstance(holder, Mapping):
        return "is not a Dict" if holder is not None else "was not given"
    return f"has the keys {list(holder)}" if holder else "is empty"
