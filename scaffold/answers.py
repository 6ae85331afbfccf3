"""Answers as people type them."""

from typing import Any

import yaml

from masked_rnn.errors import did_you_mean

from .errors import UsageError
from .template import questions

_SYNONYMS = {
    "pytorch": "torch",
    "tf": "tensorflow",
    "tf2": "tensorflow",
    "keras": "tensorflow",
    "rlmodule": "new",
    "modelv2": "old",
    "gtrxl": "attention",
    "transformer": "attention",
    "multidiscrete": "multi_discrete",
    "continuous": "box",
    "yes": "true",
    "y": "true",
    "on": "true",
    "1": "true",
    "no": "false",
    "n": "false",
    "off": "false",
    "0": "false",
}


def choices_of(question: dict[str, Any]) -> list[Any]:
    """Empty for a question that takes free text."""
    if question["type"] == "bool":
        return [False, True]
    choices = question.get("choices", [])
    return list(choices.values() if isinstance(choices, dict) else choices)


def parse_answer(pair: str) -> tuple[str, Any]:
    name, equals, text = pair.partition("=")
    if not equals:
        raise UsageError(f"Write QUESTION=ANSWER, such as recurrent=gru, not {pair!r}.")
    name = name.strip()
    if name not in questions():
        raise UsageError(
            f"There is no question {name!r}.{did_you_mean(name, questions())} The questions are "
            f"{', '.join(questions())}."
        )
    question = questions()[name]
    if question["type"] == "yaml":
        return name, _key_list(name, text)
    choices = {spell(choice): choice for choice in choices_of(question)}
    if not choices:
        return name, text
    word = text.strip().lower().replace("-", "_")
    word = _SYNONYMS.get(word, word)
    if word not in choices:
        raise UsageError(
            f"{name} cannot be {text!r}.{did_you_mean(word, choices)} Choose from {', '.join(choices)}."
        )
    return name, choices[word]


def spell(answer: Any) -> str:
    return str(answer).lower() if isinstance(answer, bool) else str(answer)


def _key_list(name: str, text: str) -> Any:
    if not text.lstrip().startswith("["):
        return [key.strip() for key in text.split(",")]
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise UsageError(f"{name} must be a list such as [tasks, map], not {text!r}.") from None
