"""Every combination of answers, read from copier.yml so that a new choice cannot go untested."""

import itertools
from dataclasses import dataclass
from typing import Any

import jinja2

from .answers import choices_of, spell
from .template import questions

_ROTATED = "algorithm"  # it changes only a setting, so each combination takes one in turn
_BACK_END = ("framework", "api_stack", "players")  # the answers that choose the trainer


@dataclass(frozen=True)
class Combination:
    number: int
    answers: dict[str, Any]
    represents_its_core: bool  # true for one combination of each back end and core

    @property
    def back_end(self) -> tuple[str, ...]:
        return tuple(self.answers[name] for name in _BACK_END)

    @property
    def is_possible(self) -> bool:
        return self.answers[_ROTATED] in _possible(_ROTATED, questions()[_ROTATED], self.answers)

    @property
    def pairs(self) -> set[tuple[Any, Any]]:
        """The back end counts as an answer too, or one old stack could stand in for the other."""
        return set(itertools.combinations([*self.answers.items(), self.back_end], 2))

    def __str__(self) -> str:
        return " ".join(f"{name}={spell(value)}" for name, value in self.answers.items())


def all_combinations() -> list[Combination]:
    rows: list[dict[str, Any]] = [{}]
    for name, question in questions().items():
        if name != _ROTATED and choices_of(question):
            rows = [
                {**row, name: value} for row in rows for value in _possible(name, question, row)
            ]

    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in (*_BACK_END, "recurrent")), []).append(row)
    combinations: list[Combination] = []
    for turn, group in enumerate(groups.values()):
        tested = (turn + len(group) // 2 - 2) % len(group)  # four in a row, across the middle
        algorithms = _possible(_ROTATED, questions()[_ROTATED], group[0])
        for place, row in enumerate(group):
            # Shifted in each group, so that each algorithm meets each action space.
            answers = {**row, _ROTATED: algorithms[(place + turn) % len(algorithms)]}
            combinations.append(Combination(len(combinations) + 1, answers, place == tested))
    return combinations


def covering_pairs(combinations: list[Combination]) -> list[Combination]:
    """A few of them, in which any two answers meet that meet in one of them."""
    unmet = set().union(*(combination.pairs for combination in combinations))
    chosen = []
    while unmet:
        chosen.append(max(combinations, key=lambda combination: len(combination.pairs & unmet)))
        unmet -= chosen[-1].pairs
    return sorted(chosen, key=lambda combination: combination.number)


def _possible(name: str, question: dict[str, Any], earlier: dict[str, Any]) -> list[Any]:
    def rendered(text: Any, **more: Any) -> str:
        return jinja2.Template(str(text)).render(earlier | more)

    def refuses(choice: Any) -> bool:
        return bool(rendered(question.get("validator", ""), **{name: choice}))

    is_asked = rendered(question.get("when", True)) == "True"
    choices = [c for c in choices_of(question) if not refuses(c)]
    return choices if is_asked else [c for c in choices if str(c) == rendered(question["default"])]
