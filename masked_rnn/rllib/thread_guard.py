"""APPO and IMPALA learn on a thread of their own. If it dies, RLlib waits for it for ever."""

import traceback
from collections.abc import Callable
from typing import Any

from masked_rnn.errors import UserError, describe, root_cause


class ThreadGuard:
    """Stands in for the thread's work. After an error it idles, and `check` raises that error."""

    def __init__(self, work: Callable[..., Any]) -> None:
        self._work = work
        self._error: Exception | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._error is None:
            try:
                return self._work(*args, **kwargs)
            except Exception as error:
                traceback.print_exc()  # for the log
                self._error = error
        return {}

    def check(self) -> None:
        if self._error is not None:
            raise thread_died(self._error) from self._error


def thread_died(error: BaseException) -> UserError:
    error = root_cause(error)
    if isinstance(error, UserError):
        return type(error)(str(error))
    return UserError(f"The learner thread died, so training stops. {describe(error)}")
