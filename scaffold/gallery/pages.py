"""The Markdown of the gallery and the cookbook."""

import shlex
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2

from ..cookbook import COOKBOOK, all_recipes
from .diagram import network_diagram
from .example import GALLERY, Example, Variant, all_examples
from .excerpts import take
from .measuring import cloning, set_flags
from .results import Results

_LAYOUTS = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("layouts")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def example_page(example: Example, results: Results) -> str:
    package = example.answers["project_name"].replace("-", "_")
    baseline = results.variants[example.variants[0].label].baseline
    return _LAYOUTS.get_template("example.md.jinja").render(
        example=example,
        results=results,
        package=package,
        commands={v.label: _command(package, v) for v in example.variants},
        evaluate=shlex.join([package, "evaluate", "runs/first", *example.judging_flags]),
        baseline="" if baseline is None else f"{baseline:.2f}",
        diagram=network_diagram(example),
        code=[(excerpt, take(example, excerpt)) for excerpt in example.code],
        solve=_solve_command(package, example),
        solvers=list(_solvers(example, results)),
        rows=[_row(results, variant) for variant in example.variants],
    )


def shared_pages() -> dict[Path, str]:
    """The two indexes, and the recipes."""
    entries = [
        _entry(example) for example in all_examples() if (example.folder / "results.json").exists()
    ]
    recipes, recipe_layout = all_recipes(), _LAYOUTS.get_template("recipe.md.jinja")
    return {
        GALLERY / "README.md": _LAYOUTS.get_template("gallery.md.jinja").render(entries=entries),
        COOKBOOK / "README.md": _LAYOUTS.get_template("cookbook.md.jinja").render(recipes=recipes),
        **{recipe.page: recipe_layout.render(recipe=recipe) for recipe in recipes},
    }


def _command(package: str, variant: Variant) -> str:
    program = ["python", variant.script] if variant.script else [package, "train"]
    train = shlex.join([*program, *set_flags(variant.settings)])
    if not variant.teacher:
        return train
    return f"{shlex.join([package, *cloning(variant, 'runs/clone')])} && {train} --init-from runs/clone"


def _solve_command(package: str, example: Example) -> str:
    if not (solving := example.solving):
        return ""
    *_, options = solving.searches.values()
    files = "--instances", solving.instances, "--out", "plans.jsonl"
    return shlex.join([package, "solve", "runs/first", *options, *files])


def _solvers(example: Example, results: Results) -> Iterator[dict[str, str]]:
    """The rows of the table: the rules, and then each search over the seeds."""
    rows = {label: ([solved], 0.0) for label, solved in (results.rules or {}).items()}
    runs = results.variants[example.variants[0].label].runs
    for label in example.solving.searches if example.solving else ():
        training = statistics.median(run.cpu_seconds or 0 for run in runs)
        rows[label] = [run.solved[label] for run in runs if run.solved], training
    for label, (each, training) in rows.items():
        seconds = statistics.median(solved.cpu_seconds for solved in each)
        yield {
            "label": label,
            "cost": f"{statistics.mean(solved.cost for solved in each):.4g}",
            "costs": ", ".join(f"{solved.cost:.4g}" for solved in each) * (len(each) > 1),
            "gap": f"{statistics.mean(solved.gap for solved in each):.1%}",
            "seconds": f"{training:,.0f} + " * bool(training) + f"{seconds:,.{2 * (seconds < 1)}f}",
        }


def _entry(example: Example) -> dict[str, Any]:
    """Its first variant, beside its first reference or else its second variant."""
    results = Results.load(example)
    row, *others = (_row(results, variant) for variant in example.variants)
    rivals = [f"{label} {level:g}" for label, level in example.references.items()]
    rivals += [f"{other['label']} {other['score']}" for other in others]
    result = f"{example.figure_name} {row['score']}"
    if solving := example.solving:
        *others, best = _solvers(example, results)
        rule = min(others[: len(solving.rules)], key=lambda each: float(each["cost"]))
        result, rivals = f"{solving.cost} {best['cost']}", [f"{rule['label']} {rule['cost']}"]
        row["seconds"] = best["seconds"]
    return {"example": example, "row": row, "result": result, "rival": next(iter(rivals), "")}


def _row(results: Results, variant: Variant) -> dict[str, Any]:
    measured = results.variants[variant.label]
    runs = measured.runs
    scores = [run.score for run in runs]
    digits = 3 if max(map(abs, scores)) <= 1 else 2
    return {
        "label": variant.label,
        "score": f"{statistics.mean(scores):.{digits}f}",
        "scores": ", ".join(f"{score:.{digits}f}" for score in scores),
        "leads": ", ".join(_lead(*run.lead) for run in runs if run.lead),
        "illegal": f"{sum(run.illegal_actions for run in runs):,}",
        "steps": f"{measured.inputs['train.steps']:,}",
        "seconds": f"{statistics.median(run.seconds[-1] for run in runs):,.0f}",
    }


def _lead(low: float, high: float) -> str:
    return f"{(low + high) / 2:+.2f} ± {(high - low) / 2:.2f}"
