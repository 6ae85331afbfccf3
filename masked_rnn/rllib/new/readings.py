"""What the learner measures at each minibatch. It is read once, after the last: a GPU never waits."""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor

from masked_rnn.errors import UserError, diverged
from masked_rnn.rllib.diagnostics import UpdateLog
from masked_rnn.torch.transfer import to_host


class Readings:
    def __init__(self) -> None:
        self.log = UpdateLog()
        self._numbers: list[tuple[str | None, str, Tensor]] = []
        self._minibatches: list[dict[str, Tensor]] = []
        self._last: dict[str, Callable[[], dict[str, Tensor]]] = {}

    def add(self, numbers: dict[str, Tensor], module_id: str | None = None) -> None:
        """Those of a module are for RLlib's metrics, and the others for `log`."""
        self._numbers += [(module_id, name, x.detach()) for name, x in numbers.items()]

    def add_if_last(self, numbers: Callable[[], dict[str, Tensor]], module_id: str) -> None:
        """RLlib's metrics keep only the last minibatch's."""
        self._last[module_id] = numbers

    def add_minibatch(self, columns: dict[str, Tensor]) -> None:
        """As `UpdateLog` takes them."""
        self._minibatches.append({name: x.detach() for name, x in columns.items()})

    def drain(self, config: Any) -> dict[tuple[str, str], float]:
        """The modules' last numbers. It raises at the first loss or gradient that is not finite."""
        for role in list(self._last):
            self.add(self._last.pop(role)(), role)
        numbers, minibatches, last = self._numbers, self._minibatches, {}
        self._numbers, self._minibatches = [], []
        tensors = [x for *_, x in numbers] + [x for each in minibatches for x in each.values()]
        arrays = iter(to_host(tensors))
        for module_id, name, _ in numbers:
            value = float(next(arrays))
            _require_finite(name, value)
            if module_id is None:
                self.log.add(**{name: value})
            else:
                last[module_id, name] = value
        for columns in minibatches:
            self.log.add_minibatch({name: next(arrays) for name in columns}, config)
        return last


def _require_finite(name: str, value: float) -> None:
    if math.isfinite(value):
        return
    if name.startswith("loss/"):
        raise UserError(
            f"LOSSES[{name.removeprefix('loss/')!r}] of custom.py is not finite: {value}."
        )
    if name in ("total_loss", "gradient_norm"):
        raise diverged("the loss" if name == "total_loss" else "the gradient")
