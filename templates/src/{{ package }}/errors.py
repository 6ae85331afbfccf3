"""Faults that the user can fix. The commands print them without a traceback and exit with 2."""

import difflib
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

_CUSTOM = str(Path(__file__).with_name("custom.py"))


class UserError(ValueError):
    """A fault in the settings, the env or another input. The message names cause and fix."""


class MaskError(UserError):
    """The action mask is missing or malformed."""


class EmptyMaskError(MaskError):
    """The action mask leaves no legal action."""


class ObservationError(UserError):
    """An observation or a reward is not what the env declares."""


# Takes a fault, and in a batch its row. If it returns, work goes on with a harmless value.
Report = Callable[..., None]


def raise_fault(fault: UserError, row: int = 0) -> NoReturn:
    raise fault


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is most likely a misspelling of."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    match = nearest(word, known)
    return f" Did you mean {match}?" if match else ""


def describe(error: BaseException) -> str:
    """An exception from the user's code on one line, with the places that led to it."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    places = [f"{f.filename}:{f.lineno}" for f in frames if not f.filename.startswith("<")]
    # A framework's own frames would crowd out the line of custom.py.
    places = [place for place in places[:-3] if place.startswith(_CUSTOM)][-1:] + places[-3:]
    where = f" (at {', from '.join(reversed(places))})" if places else ""
    return f"{type(error).__name__}: {error}{where}"


def is_from_custom(error: BaseException) -> bool:
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    # A syntax error, and a name that the file lacks, have no frame in it.
    files += [getattr(error, "filename", ""), getattr(error, "path", "")]
    return _CUSTOM in (*files, getattr(getattr(error, "obj", None), "__file__", ""))


def root_cause(error: BaseException) -> BaseException:
    """What RLlib has wrapped in errors of its own. A `UserError` is as deep as need be."""
    while error.__cause__ is not None and not isinstance(error, UserError):
        error = error.__cause__
    return error


def diverged(what: str) -> UserError:
    """The error for training that has produced NaN or infinity."""
    return UserError(
        f"Training diverged: {what} is not finite (NaN or infinite). Lower train.lr, keep "
        "env.normalize_rewards and env.normalize_observations on, and look at recent edits to "
        "network/."
    )
