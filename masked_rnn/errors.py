"""Faults that the user can fix. The commands print them without a traceback and exit with 2."""

import difflib
import functools
import logging
import os
import re
import signal
import sysconfig
import traceback
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn, Self

_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib")), f"{Path(__file__).parent}{os.sep}")
_SHORTEST_SECRET = 6  # shorter text is hidden only beside its key, or it would garble messages
_concealed: dict[str, str] = {}  # by a pattern, what is shown in its place


class UserError(ValueError):
    """A fault in the settings, the env or another input. The message names cause and fix."""

    def __init__(self, *args: object, topic: Hashable = None) -> None:
        """Faults of one type and `topic` are the same one, at another step or with another value."""
        super().__init__(*args)
        self.topic = topic

    def within(self, place: str, topic: Hashable = None) -> Self:
        """The same fault, with `place` before its message."""
        return type(self)(f"{place}: {self}", topic=(topic, self.topic))


class MaskError(UserError):
    """The action mask is missing or malformed."""


class EmptyMaskError(MaskError):
    """The action mask leaves no legal action."""


class ObservationError(UserError):
    """An observation or a reward is not what the env declares."""


class BoundsError(ObservationError):
    """An observation lies outside the bounds of its Box."""


class EnvError(UserError):
    """The env's own code raised an exception, or called sys.exit."""


class CopyError(UserError):
    """The env works alone, but not beside another copy of itself."""


class SeveralPlayers(UserError):
    """The env is a game, where one with a single player was asked for."""


class DivergedError(UserError):
    """Training has produced NaN or infinity."""


# Some simulators give up with sys.exit(), which would end a command with status 0.
FAILURES = (Exception, SystemExit)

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


def some_of(names: Iterable[str], joint: str = ", ") -> str:
    """A game may have hundreds of players."""
    first, rest = (every := list(names))[:8], every[8:]
    return joint.join(first) + f" and {len(rest)} more" * bool(rest)


def describe(error: BaseException) -> str:
    """An exception from the user's code on one line, with the places that led to it."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    places = [f"{f.filename}:{f.lineno}" for f in frames if not f.filename.startswith("<")]
    # A framework's own frames would crowd out the user's line.
    places = [place for place in places[:-3] if not place.startswith(_LIBRARIES)][-1:] + places[-3:]
    where = f" (at {', from '.join(reversed(places))})" if places else ""
    if isinstance(error, SystemExit):
        return f"It called sys.exit({'' if error.code is None else repr(error.code)}){where}"
    text = str(error)
    for pattern in sorted(_concealed, key=len, reverse=True):
        text = re.sub(pattern, _concealed[pattern].replace("\\", r"\\"), text)
    return f"{type(error).__name__}: {text}{where}"


def conceal(value: Any, name: str = "env.kwargs") -> None:
    """From now on `describe` hides these arguments of an env. An API key may be among them."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            # As a dict prints them, which is how gym.make adds them to an error.
            _concealed[re.escape(f"{key!r}: {inner!r}") + r"(?=[,}])"] = f"{key!r}: ..."
            conceal(inner, f"{name}.{key}")
    elif isinstance(value, list | tuple):
        for inner in value:
            conceal(inner, name)
    elif isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
        for spelling in (value, repr(value)[1:-1]):
            _concealed[rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])"] = f"<{name}>"


def env_failed(what: str, error: BaseException) -> EnvError:
    on_sigterm = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    frames = traceback.walk_tb(error.__traceback__)
    if isinstance(error, SystemExit) and any(frame.f_code is on_sigterm for frame, _ in frames):
        raise error  # Ray's answer to SIGTERM, which happened to find the env at work
    return EnvError(f"{what} {describe(error)}")


@functools.cache
def warn_once(notice: str) -> None:
    """For what each copy of the env would otherwise say."""
    logging.getLogger(__name__).warning(notice)


def root_cause(error: BaseException) -> BaseException:
    """What RLlib has wrapped in errors of its own. A `UserError` is as deep as need be."""
    while error.__cause__ is not None and not isinstance(error, UserError):
        error = error.__cause__
    return error


def diverged(what: str) -> DivergedError:
    return DivergedError(
        f"Training diverged: {what} is not finite (NaN or infinite). Lower train.lr, keep "
        "env.normalize_rewards and env.normalize_observations on, and look at recent edits to "
        "network/."
    )
