import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """A fault in the user's input. It is printed without a traceback, and the exit status is 2."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    matches = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""
