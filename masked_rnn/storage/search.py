"""The folder of a search: a run for each trial, and the plan by which it goes on after a kill."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tomli_w
from pydantic import BaseModel, ValidationError

from masked_rnn.errors import UserError
from masked_rnn.settings.reader import read_toml

from .files import damaged, write_atomically
from .migrations import FORMAT_VERSION, check_version
from .run import Run

logger = logging.getLogger(__name__)


class Plan(BaseModel):
    format_version: int = FORMAT_VERSION
    config: dict[str, Any]  # what all trials share, as in config.toml
    trials: list[dict[str, Any]]  # the settings of each, by dotted name
    init_from: str = ""
    stops_early: bool = True
    ended: dict[str, Literal["finished", "stopped"]] = {}  # by the trial's name

    @property
    def by_name(self) -> dict[str, dict[str, Any]]:
        digits = len(str(len(self.trials)))
        return {f"trial-{n:0{digits}}": trial for n, trial in enumerate(self.trials, 1)}

    def is_like(self, other: "Plan") -> bool:
        return self == other.model_copy(update={"ended": self.ended})


@dataclass(frozen=True)
class Search:
    """Its own files are hidden, so that `compare DIR/*` meets only runs."""

    folder: Path

    @property
    def log(self) -> Path:
        return self.folder / ".tune.log"

    @property
    def best(self) -> Path:
        return self.folder / "best"

    @property
    def _plan(self) -> Path:
        return self.folder / ".search.toml"

    def run_of(self, name: str) -> Run:
        return Run(self.folder / name)

    def read(self) -> Plan | None:
        """None if the folder is free for a new one."""
        if not self._plan.exists():
            names = {path.name for path in self.folder.glob("*")}
            if self.folder.is_file() or names - {".lock", "..search.toml.partial"}:
                raise UserError(f"{self.folder} is not empty. Name a new folder with --out.")
            return None
        table = read_toml(self._plan)
        check_version(self._plan, table.get("format_version"))
        try:
            return Plan.model_validate(table)
        except ValidationError as error:
            raise damaged(self._plan, f"its {error.errors()[0]['loc'][0]} is wrong") from error

    def write(self, plan: Plan) -> None:
        write_atomically(self._plan, tomli_w.dumps(plan.model_dump()).encode())

    def mark_best(self, name: str) -> Path:
        """With a link, so that no copy can fall behind the run."""
        try:
            if self.best.is_symlink():
                self.best.unlink()
            self.best.symlink_to(name, target_is_directory=True)
        except OSError as error:
            logger.warning(f"Cannot make the link {self.best}: {error.strerror}.")
            return self.folder / name
        return self.best
