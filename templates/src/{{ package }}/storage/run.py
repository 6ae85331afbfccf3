"""The run folder: choosing it, holding it, and keeping what is in it safe."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import filelock
import tomli_w

from ..errors import UserError
from ..settings import Settings
from ..settings.reader import as_table
from .checkpoint import Checkpoint
from .files import write_atomically, writing

_RUNS = Path("runs")
# What a train that stopped before its first save leaves behind.
_LEFTOVERS = {".lock", "train.log", "config.toml", ".config.toml.partial"}
# With another value of one of these, the stored weights would mean something else.
_FIXED_ENV_SETTINGS = (
    "obs_key",
    "branch_keys",
    "critic_keys",
    "channels_first",
    "normalize_observations",
    "normalize_rewards",
)

logger = logging.getLogger(__name__)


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
        configs = list(_RUNS.glob("*/config.toml"))
        if not configs:
            raise UserError(f"There is no run under {_RUNS}/ to resume. Name one with --out.")
        return cls(max(configs, key=lambda path: path.stat().st_mtime).parent)

    @property
    def config(self) -> Path:
        return self.folder / "config.toml"

    @property
    def policy(self) -> Path:
        return self.folder / "policy"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"

    @property
    def log(self) -> Path:
        return self.folder / "train.log"

    def require_unused(self) -> None:
        if self.folder.is_file():
            raise UserError(f"{self.folder} is a file. Name a new folder with --out.")
        names = {path.name for path in self.folder.glob("*")}
        if names & {"policy", "checkpoint", "metrics.jsonl"}:
            raise UserError(
                f"{self.folder} already holds a run. Go on with it by adding --resume, or name "
                "another folder with --out."
            )
        if names and not ("train.log" in names and names <= _LEFTOVERS or names == {".lock"}):
            raise UserError(f"{self.folder} is not empty. Name a new folder with --out.")

    def require_resumable(self) -> None:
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
                "overwrite what this run has learned. Restore that folder, or start a new run with "
                "another --out."
            )

    @staticmethod
    def require_same_network(before: Settings, settings: Settings) -> None:
        for name, old in before.custom:
            if old != (new := getattr(settings.custom, name)):
                logger.warning(
                    f"custom.{name} changes from {old!r} to {new!r}. If an encoder, a core or the "
                    "wrapper reads it, the stored weights now mean something else."
                )
        model = [name for name in type(settings.model).model_fields if name != "max_seq_len"]
        for section, names in {"model": model, "env": _FIXED_ENV_SETTINGS}.items():
            for name in names:
                old, new = (getattr(getattr(s, section), name) for s in (before, settings))
                if old != new:
                    raise UserError(
                        f"{section}.{name} cannot change from {old!r} to {new!r} on --resume: "
                        "the stored weights depend on it. Start a new run instead."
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

    def write_config(self, settings: Settings) -> None:
        write_atomically(self.config, tomli_w.dumps(as_table(settings)).encode())
