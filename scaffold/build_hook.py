"""Hatchling runs this for a wheel. It records the commit, since the clone may move on later."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class RecordCommit(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        commit = runpy.run_path(str(root / "scaffold" / "checkout.py"))["clean_commit"](root)
        if commit:
            self._record.write_text(commit, encoding="utf-8")
            build_data["extra_metadata"][str(self._record)] = "commit"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._record.unlink(missing_ok=True)

    @property
    def _record(self) -> Path:
        return Path(self.directory, "commit")
