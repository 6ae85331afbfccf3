"""The run folder: choosing it, holding it, and keeping what is in it safe."""

import itertools
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import filelock
import tomli_w

from masked_rnn.errors import UserError
from masked_rnn.settings import Settings
from masked_rnn.settings.reader import as_table, read_toml

from .checkpoint import Checkpoint
from .files import damaged, parse_json, write_atomically, writing
from .trust import remember_code

_RUNS = Path("runs")
# What a train that stopped before its first save leaves behind.
_LEFTOVERS = {".lock", "train.log", "config.toml", ".config.toml.partial", "origin.json"}


@dataclass(frozen=True)
class Run:
    folder: Path

    @classmethod
    def new(cls) -> Self:
        name = time.strftime("%Y-%m-%d_%H-%M-%S")
        for attempt in itertools.count(1):
            folder = _RUNS / (name if attempt == 1 else f"{name}_{attempt}")
            with writing(folder):
                _RUNS.mkdir(exist_ok=True)
                try:
                    folder.mkdir()
                except FileExistsError:
                    continue
            break
        return cls(folder)

    @classmethod
    def latest(cls) -> Self:
        """The one that `train` last wrote to, at any depth."""
        folders = os.walk(_RUNS, followlinks=True)  # a run may lie on another disk
        runs = (cls(Path(folder)) for folder, _, names in folders if "config.toml" in names)
        written = {file: run for run in runs for file in (run.log, *run.checkpoint.glob("*"))}
        files = {file: run for file, run in written.items() if file.exists()}
        if not files:
            raise UserError(f"There is no run under {_RUNS}/ to resume. Name one with --out.")
        return files[max(files, key=lambda file: file.stat().st_mtime)]

    @classmethod
    def around(cls, path: Path) -> Self | None:
        """The run that `path` is, or is a policy of. None for a policy that was taken out of it."""
        folders = [path, *[path.resolve().parent] * (path.resolve().name in ("policy", "best"))]
        for folder in folders:
            if (folder / "config.toml").is_file() and not (folder / "pyproject.toml").exists():
                return cls(folder)
        return None

    @property
    def config(self) -> Path:
        return self.folder / "config.toml"

    @property
    def policy(self) -> Path:
        return self.folder / "policy"

    @property
    def best(self) -> Path:
        return self.folder / "best"

    @property
    def best_episode(self) -> Path:
        return self.folder / "best_episode.jsonl"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"

    @property
    def last_config(self) -> Path:
        """The settings of the last save. Unlike `config`, nobody edits it."""
        return self.folder / ".last_config.toml"

    @property
    def log(self) -> Path:
        return self.folder / "train.log"

    def saved_settings(self) -> dict[str, Any]:
        return read_toml(self.last_config if self.last_config.exists() else self.config)

    def require_unused(self) -> None:
        if self.folder.is_file():
            raise UserError(f"{self.folder} is a file. Name a new folder with --out.")
        names = {path.name for path in self.folder.glob("*")}
        self._refuse_clone()
        if names & {"policy", "checkpoint", "metrics.jsonl"}:
            raise UserError(
                f"{self.folder} already holds a run. Go on with it by train --resume, or name "
                "another folder with --out."
            )
        if names and not ("train.log" in names and names <= _LEFTOVERS or names == {".lock"}):
            raise UserError(f"{self.folder} is not empty. Name a new folder with --out.")

    def _refuse_clone(self) -> None:
        if self.read_origin().keys() & {"teacher", "dataset"} and any(self.policy.glob("*")):
            raise UserError(
                f"{self.folder} holds a clone. Train on from it with --init-from, and name another "
                "folder with --out."
            )

    def require_resumable(self) -> None:
        self._refuse_clone()
        parts = (self.log, self.checkpoint, self.policy)
        if not (self.config.is_file() and any(part.exists() for part in parts)):
            raise UserError(
                f"There is no run in {self.folder} to resume. Check --out, or drop --resume."
            )
        metrics = self.folder / "metrics.jsonl"
        has_results = any(self.policy.glob("*")) or (metrics.exists() and metrics.stat().st_size)
        if has_results and not Checkpoint.exists(self.checkpoint):
            raise UserError(
                f"{self.checkpoint} is missing or empty, so --resume would start from step 0 and "
                "overwrite what this run has learned. Restore that folder, or start a new run from "
                "its policy with --init-from."
            )

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps a second `train` out. The system drops the lock however this process ends."""
        lock = filelock.FileLock(self.folder / ".lock", timeout=0)
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise UserError(
                    f"Another train is using {self.folder}. Stop it, or name another folder."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def write_config(self, settings: Settings, file: Path | None = None) -> None:
        remember_code(settings)
        write_atomically(file or self.config, tomli_w.dumps(as_table(settings)).encode())

    def read_origin(self) -> dict[str, str]:
        """`init_from`, `teacher` or `dataset`, unless its weights began at random."""
        file = self.folder / "origin.json"
        try:
            return dict(parse_json(file.read_bytes())) if file.exists() else {}
        except (OSError, ValueError, TypeError) as error:
            raise damaged(file, error) from error

    def write_origin(self, origin: dict[str, str]) -> None:
        if origin:
            write_atomically(self.folder / "origin.json", json.dumps(origin).encode())
        else:
            (self.folder / "origin.json").unlink(missing_ok=True)  # of a start that failed
