"""The recipes of gallery/cookbook, and which of them fit an error."""

import difflib
import functools
import re
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict

from .template import ROOT

COOKBOOK = ROOT / "gallery" / "cookbook"

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# As in "(RolloutWorker pid=41, ip=10.0.0.7) ", which Ray puts before each line of a worker.
_RAY_PREFIX = re.compile(r"\((?:raylet|(?:\S+ )?pid=\d+)[^()\n]*\)")


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    folder: Path
    position: int
    title: str
    silent: bool = False  # RLlib raises nothing, so the title is a symptom
    where: str
    because: str
    reported: list[str] = []  # wordings other than today's
    today: str  # what broken.py fails with
    signs: list[str]  # regular expressions, any of which marks this failure in `words_of(text)`
    cause: str
    fix: str
    limits: str = ""
    generated: str

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def page(self) -> Path:
        return self.folder / "README.md"

    @property
    def heading(self) -> str:
        if self.silent:
            return self.title
        return f"`` {self.title} ``" if "`" in self.title else f"`{self.title}`"

    def difference(self) -> str:
        """Between the two scripts, less their one-line docstrings."""
        broken, fixed = (
            (self.folder / name).read_text(encoding="utf-8").splitlines()[1:]
            for name in ("broken.py", "fixed.py")
        )
        lines = list(difflib.unified_diff(broken, fixed, n=2, lineterm=""))[3:]
        return "\n".join("@@" if line.startswith("@@") else line.rstrip() for line in lines)


@functools.cache
def all_recipes() -> list[Recipe]:
    recipes = (
        Recipe(folder=file.parent, **yaml.safe_load(file.read_text(encoding="utf-8")))
        for file in COOKBOOK.glob("*/recipe.yml")
    )
    return sorted(recipes, key=lambda recipe: recipe.position)


def recipes_for(text: str) -> list[Recipe]:
    """Every recipe that fits, with the longest match first."""
    words = words_of(text)

    def fit(recipe: Recipe) -> int:
        signs = [*recipe.signs, re.escape(words_of(recipe.title))]
        matches = (re.search(rf"\b(?:{sign})\b", words) for sign in signs)
        return max((len(match[0]) for match in matches if match), default=0)

    recipes = all_recipes()
    fits = {recipe.name: fit(recipe) for recipe in recipes}
    fitting = sorted((r for r in recipes if fits[r.name]), key=lambda r: -fits[r.name])
    return fitting or [recipe for recipe in recipes if _is_named_by(recipe, words)]


def _is_named_by(recipe: Recipe, words: str) -> bool:
    """For a search by a few words, such as "keras 3"."""
    asked = set(words.split())
    offered = set(words_of(f"{recipe.name} {recipe.title} {recipe.because}").split())
    return asked <= offered and any(len(w) > 3 and not w.endswith("error") for w in asked)


def words_of(text: str) -> str:
    """Lower-case words alone: no numbers, punctuation, paths, colours or prefixes of Ray's."""
    plain = _RAY_PREFIX.sub(" ", _COLOUR.sub("", text)).replace("\\n", " ")
    plain = " ".join(part for part in plain.split() if part.count("/") + part.count("\\") < 2)
    return " ".join(re.findall(r"[a-z]+", re.sub(r"\de[+-]?\d", " ", plain.lower())))
