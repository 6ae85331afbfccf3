"""What playing an env has shown that its project needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from masked_rnn.settings import Settings
from masked_rnn.settings.reader import build_settings

from .template import WITHOUT_NETWORK

_KEYS = ("obs_key", "mask_key", "branch_keys")  # the answers that are settings too


@dataclass
class Findings:
    answers: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # by dotted name
    reasons: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)  # of the project, to install
    length: float | None = None  # of a seat's episodes in random play
    seats: int = 1

    def as_settings(self, answers: Mapping[str, Any] | None = None) -> Settings:
        answers = self.answers if answers is None else answers
        keys = {f"env.{k}": v for k, v in answers.items() if k in _KEYS}
        # Play needs no core. Its options are checked once the answers have chosen one.
        own = {k: v for k, v in self.settings.items() if not k.startswith("model.core_options")}
        return build_settings(WITHOUT_NETWORK, {}, keys | own)

    def given(self, section: str) -> dict[str, Any]:
        """The settings of that section so far, as the schema reads them."""
        values = getattr(self.as_settings({}), section)
        return {f"{section}.{k}": value for k, value in values if f"{section}.{k}" in self.settings}

    def propose(self, name: str, value: Any, reason: str = "") -> bool:
        """Unless that setting has a value already. Gives whether it was taken."""
        if name in self.settings:
            return False
        self.settings[name] = value
        if reason:
            self.reasons[name] = reason
        return True
