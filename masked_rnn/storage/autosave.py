"""The last good state of a run, held in memory so that it can be saved whatever happens next."""

import threading
from collections import deque

from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout

from .checkpoint import Checkpoint
from .policy import StoredPolicy
from .run import Run


class Autosave:
    """Any thread may save: the main one may be stuck in the env."""

    def __init__(self, run: Run, settings: Settings, layout: Layout) -> None:
        self._run, self._settings, self._layout = run, settings, layout
        self._states: deque[Checkpoint] = deque(maxlen=2)
        self._saved: Checkpoint | None = None
        self._lock = threading.Lock()

    @property
    def steps(self) -> int:
        return self._states[-1].steps

    def keep(self, checkpoint: Checkpoint) -> None:
        self._states.append(checkpoint)

    def distrust_latest(self) -> None:
        """Its weights are finite, but training diverged from them."""
        if len(self._states) > 1:
            self._states.pop()

    def policy_of(self, state: Checkpoint) -> StoredPolicy:
        return StoredPolicy(self._settings, self._layout, state.weights, state.statistics)

    def save(self) -> None:
        with self._lock:
            state = self._states[-1]
            if state is self._saved:
                return
            # In this order, no kill leaves a policy without its checkpoint.
            state.save(self._run.checkpoint)
            self.policy_of(state).save(self._run.policy)
            if self._saved is None:
                self._run.write_config(self._settings, self._run.last_config)
            self._saved = state
