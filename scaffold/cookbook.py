"""The recipes of gallery/cookbook."""

import difflib
import functools
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict

from .template import ROOT

COOKBOOK = ROOT / "gallery" / "cookbook"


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
    older: dict[str, str] = {}  # errors that RLlib no longer has, and what to do about each
    signs: list[str]  # regular expressions, any of which marks this failure in `words_of(text)`
    vague_signs: list[str] = []  # ones that many other faults show too
    clues: list[str] = []  # the same for the text as it is, in lower case; they only raise its rank
    needs: str = ""  # a regular expression that the text in lower case must match
    not_in: list[str] = []  # functions whose frames rule it out, as those of another stack do
    symptoms: list[str]  # as people put it in plain words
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
    def pointer(self) -> str:
        """As `doctor` prints it."""
        return f"recipe: {self.because}\n        {self.page}"

    @property
    def heading(self) -> str:
        if self.silent:
            return self.title
        return f"`` {self.title} ``" if "`" in self.title else f"`{self.title}`"

    @property
    def with_our_model(self) -> str:
        """A whole script that needs no model of the user's, if the recipe has one."""
        file = self.folder / "with_our_model.py"
        return file.read_text(encoding="utf-8") if file.exists() else ""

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
