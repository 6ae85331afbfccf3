"""results.json: what an example's runs measured, and what they were measured with."""

import ast
import hashlib
import json
import re
import statistics
from typing import Any, Self

from pydantic import BaseModel

from ..errors import UsageError
from .example import Example, Variant


class Solved(BaseModel):
    """Means over the instances, and the CPU time of them all."""

    cost: float
    gap: float
    cpu_seconds: float


class Run(BaseModel):
    seed: int
    score: float  # the example's figure, for the trained policy
    baseline: float | None = None  # on the same instances
    lead: tuple[float, float] | None = None  # over the baseline: its 95% interval
    episodes: int
    illegal_actions: int  # in those episodes
    cpu_seconds: float | None = None  # of training
    solved: dict[str, Solved] | None = None  # by search
    solution: dict[str, Any] | None = None  # of the first instance, by the last search
    # The curve.
    steps: list[int]
    seconds: list[float]
    figures: list[float]


class Measured(BaseModel):
    inputs: dict[str, Any]
    runs: list[Run]

    @property
    def baseline(self) -> float | None:
        scores = [run.baseline for run in self.runs if run.baseline is not None]
        return statistics.mean(scores) if scores else None


class Results(BaseModel):
    hardware: str
    versions: dict[str, str]
    variants: dict[str, Measured]
    rules: dict[str, Solved] | None = None

    @classmethod
    def load(cls, example: Example) -> Self:
        """Raises unless they were measured with the example as it is now."""
        file = example.folder / "results.json"
        retrain = f"Run `python -m scaffold gallery {example.name} --train`."
        if not file.exists():
            raise UsageError(f"{example.name} has no results yet. {retrain}")
        results = cls.model_validate_json(file.read_bytes())
        for variant in example.variants:
            measured = results.variants.get(variant.label)
            if measured is None or len(measured.runs) != example.seeds:
                raise UsageError(f"{file} lacks runs of {variant.label!r}. {retrain}")
            now = inputs_of(example, variant)
            # A setting that the template has gained since then is no reason to train again.
            if changed := [name for name, old in measured.inputs.items() if now.get(name) != old]:
                raise UsageError(f"{file} is stale: {', '.join(changed)} changed. {retrain}")
        return results

    def save(self, example: Example) -> None:
        text = json.dumps(self.model_dump(exclude_none=True), indent=1)
        # A list of numbers on one line.
        text = re.sub(r"\[[-\d\s.,e]+\]", lambda found: "".join(found[0].split()), text)
        (example.folder / "results.json").write_text(f"{text}\n", encoding="utf-8", newline="\n")


def inputs_of(example: Example, variant: Variant) -> dict[str, Any]:
    """Everything of the example's that a result depends on."""
    settings = example.settings(variant.settings)
    sections = settings.model_dump(mode="json")
    rllib = sections.pop("rllib")
    sources = ("env.py", sections["env"]["id"], variant.script, variant.teacher, example.baseline)
    names = {source.partition(":")[0] for source in sources if source}
    used = [script for script in example.scripts if script.name in names]
    return {
        "answers": {name: example.answers.get(name) for name in ("framework", "api_stack")},
        "episodes": example.episodes,
        "judging": [example.figure, *example.judging_flags],
        "teacher": variant.teacher,
        "scripts": {script.name: _digest(script.read_text(encoding="utf-8")) for script in used},
        "rllib": rllib,
        **_of_solving(example),
        **{f"{name}.{k}": value for name, table in sections.items() for k, value in table.items()},
        **dict.fromkeys(sorted(settings.auto), "auto"),
    }


def _of_solving(example: Example) -> dict[str, Any]:
    if not (solving := example.solving):
        return {}
    instances = (example.folder / solving.instances).read_text(encoding="utf-8")
    digest = hashlib.sha256(instances.encode()).hexdigest()[:12]
    return {"solving": [digest, solving.rules, solving.searches]}


def _digest(source: str) -> str:
    """Of the code alone, less its comments, docstrings and layout."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return hashlib.sha256(repr(_outline(tree)).encode()).hexdigest()[:12]


def _outline(node: Any) -> Any:
    """Not `ast.dump`, which shows the empty fields that each version of Python adds."""
    if isinstance(node, ast.AST):
        fields = [(name, part) for name, part in ast.iter_fields(node) if part not in (None, [])]
        return type(node).__name__, {name: _outline(part) for name, part in fields}
    return [_outline(part) for part in node] if isinstance(node, list) else node
