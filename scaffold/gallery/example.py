"""An example of the gallery, as its folder describes it."""

import shutil
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import tomlkit
import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from masked_rnn.errors import did_you_mean
from masked_rnn.settings import load_settings

from ..errors import UsageError
from ..project import write_project
from ..template import ROOT, WITHOUT_NETWORK

GALLERY = ROOT / "gallery"


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Variant(_Strict):
    """One line of the curve. It is the project's `train`, unless a script stands in for that."""

    label: str
    settings: dict[str, Any] = {}
    script: str | None = None
    teacher: str | None = None  # a rule that is cloned first
    task: str = ""  # each task has its own row of the picture


class Excerpt(_Strict):
    file: str  # in a generated package, or the example's own
    name: str  # a function, a class, or Class.method
    why: str


class Solving(_Strict):
    """The first variant's policies as solvers, beside rules, on the same instances."""

    cost: str  # a number in the last info, of which less is better
    instances: str  # a file beside the example, whose lines have a reference
    reference: str  # where those come from
    rules: dict[str, str]
    searches: dict[str, list[str]]  # each with its options for `solve`
    picture: str  # the caption of solution.png, which shows a plan of the last search


class Example(_Strict):
    folder: Path
    position: int
    title: str
    need: str  # the visitor's problem, which heads this part of the index
    shows: str
    problem: str
    picture: str  # the caption of env.png
    animation: str = ""  # the caption of play.gif, if the env renders
    animated_seed: int = 0
    packages: list[str] = []
    variants: list[Variant]
    seeds: int = 3
    episodes: int = 1000  # that judge each trained policy
    figure: Literal["return_mean", "win_rate", "exploitability"] = "return_mean"
    sample: bool = True  # or else the likeliest action is judged
    baseline: str | None = None  # for `evaluate --baseline`
    references: dict[str, float] = {}  # known figures, drawn as grey lines
    lowest: float | None = None  # of the curve's axis, where an early dip would hide the rest
    by_time: bool = False
    solving: Solving | None = None
    code: list[Excerpt]
    reading: str

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def figure_name(self) -> str:
        return self.figure.removesuffix("_mean").replace("_", " ")

    @property
    def is_game(self) -> bool:
        return self.answers.get("players") == "multi"

    @property
    def curve_name(self) -> str:
        if self.figure == "exploitability":
            return "exact exploitability"
        return f"{self.figure_name} in {'held-out play' if self.is_game else 'training'}"

    @property
    def judging_flags(self) -> list[str]:
        return ["--sample"] * self.sample + (["--baseline", self.baseline] if self.baseline else [])

    @property
    def answers(self) -> dict[str, Any]:
        return dict(yaml.safe_load((self.folder / "answers.yml").read_text(encoding="utf-8")))

    @property
    def scripts(self) -> list[Path]:
        return sorted(self.folder.glob("*.py"))

    @property
    def files(self) -> list[Path]:
        """Those that go beside the generated code."""
        return self.scripts + ([self.folder / self.solving.instances] if self.solving else [])

    def settings(self, overrides: Mapping[str, Any]) -> Any:
        return load_settings(WITHOUT_NETWORK, self.folder / "config.toml", overrides)

    def write(self, destination: Path) -> dict[str, Any]:
        """The generated code stays as it is: the example's files go beside it. Gives the answers."""
        config = tomllib.loads((self.folder / "config.toml").read_text(encoding="utf-8"))
        complete = write_project(destination, self.answers, dict(_dotted(config)))
        for own in self.files:
            shutil.copy(own, destination)
        file = destination / "pyproject.toml"
        document: Any = tomlkit.parse(file.read_text(encoding="utf-8"))
        document["project"]["dependencies"].extend(self.packages)
        file.write_text(tomlkit.dumps(document), encoding="utf-8", newline="\n")
        return complete


def all_examples() -> list[Example]:
    return sorted(map(_load, GALLERY.glob("*/example.yml")), key=lambda example: example.position)


def find_example(name: str) -> Example:
    by_name = {example.name: example for example in all_examples()}
    word = Path(name).name.lower().replace("-", "_")
    if word not in by_name:
        raise UsageError(
            f"There is no example {name!r}.{did_you_mean(word, by_name)} The examples are "
            f"{', '.join(by_name)}."
        )
    return by_name[word]


def _load(file: Path) -> Example:
    try:
        return Example(folder=file.parent, **yaml.safe_load(file.read_text(encoding="utf-8")))
    except (yaml.YAMLError, ValidationError) as error:
        raise UsageError(f"{file} does not describe an example: {error}") from error


def _dotted(config: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for section, table in config.items():
        for key, value in table.items():
            yield f"{section}.{key}", value
