"""What playing an env has shown that its project needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from masked_rnn.settings.reader import build_settings

from .mask_search import MaskPlace
from .template import WITHOUT_NETWORK


@dataclass
class Findings:
    answers: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # by dotted name
    reasons: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)  # of the project, to install
    length: float | None = None  # of a seat's episodes in random play
    seats: int = 1

    def as_settings(self, answers: Mapping[str, Any] | None = None) -> Any:
        answers = self.answers if answers is None else answers
        keys = {f"env.{k}": v for k, v in answers.items() if k.endswith(("_key", "_keys"))}
        return build_settings(WITHOUT_NETWORK, {}, keys | self.settings)

    def take_mask(self, place: MaskPlace) -> None:
        if len(place.path) == 1 and isinstance(place.path[0], str):
            self.answers["mask_key"] = place.path[0]
        elif place.path:  # an answer is always text
            self.settings.setdefault("env.mask_key", list(place.path))
        if place.format != "flags":
            self.settings.setdefault("env.mask_format", place.format)
