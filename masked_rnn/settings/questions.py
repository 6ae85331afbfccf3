"""What the evidence leaves open about the user's problem, with the settings that would settle it."""

import json
import shlex
from collections.abc import Container, Mapping
from typing import Any, Self

from masked_rnn.errors import UserError

from .reader import parse_override

Choices = Mapping[str, Mapping[str, Any]]  # by what each means: its settings, by dotted name


class Question(UserError):
    """`scaffold new` asks it on a terminal. Anywhere else it is a fault that lists the choices."""

    text: str
    choices: Choices

    @classmethod
    def of(cls, text: str, choices: Choices) -> Self:
        lines = (f"\n  {meaning}:\n      {as_options(own)}" for meaning, own in choices.items())
        question = cls(f"{text} Choose{' one' * (len(choices) > 1)}:{''.join(lines)}", topic=text)
        question.text, question.choices = text, choices
        return question

    def without(self, fixed: Container[str]) -> Self | None:
        """Less the choices that would change those settings. None if no other is left."""
        choices = {
            meaning: own
            for meaning, own in self.choices.items()
            if not any(name in fixed for name in own)
        }
        return self.of(self.text, choices) if choices else None

    def within(self, place: str, topic: Any = None) -> Self:
        return self.of(f"{place}: {self.text}", self.choices)


def as_options(settings: Mapping[str, Any]) -> str:
    """As a shell takes them."""

    def spelt(name: str, value: Any) -> str:
        bare = f"{name}={value}"
        is_plain = isinstance(value, str) and parse_override(bare) == (name, value)
        return bare if is_plain else f"{name}={as_toml(value)}"

    return " ".join(f"--set {shlex.quote(spelt(*pair))}" for pair in settings.items())


def as_toml(value: Any) -> str:
    """On one line."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{as_toml(str(k))} = {as_toml(x)}' for k, x in value.items())}}}"
    return json.dumps(value, ensure_ascii=False, default=int)
