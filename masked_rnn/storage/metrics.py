"""A run's history: metrics.jsonl, and the same as TensorBoard events."""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from .files import damaged, parse_json, write_atomically, writing

Row = dict[str, Any]

_FILE = "metrics.jsonl"


def read_rows(folder: Path, wanted: tuple[str, ...] = ("",)) -> list[Row]:
    """With only the figures whose names start with one of `wanted`."""
    file = folder / _FILE
    if not file.exists():
        return []
    try:
        with file.open("rb") as lines:
            # What follows the last newline was cut short by a kill or a full disk.
            rows = (parse_json(line) for line in lines if line.strip() and line.endswith(b"\n"))
            # Each row would otherwise hold its own copy of each name.
            return [
                {sys.intern(n): x for n, x in row.items() if n.startswith(wanted)} for row in rows
            ]
    except (OSError, ValueError, AttributeError) as error:
        raise damaged(file, error) from error


class History:
    def __init__(self, folder: Path, up_to_steps: int) -> None:
        """Opens a run's history, less whatever came after the checkpoint that it resumes from."""
        self._folder, self._file = folder, folder / _FILE
        rows = [row for row in self.read() if row["steps"] <= up_to_steps]
        write_atomically(self._file, "".join(map(_line, rows)).encode())
        with writing(folder):
            for stale in folder.glob("events.out.tfevents.*"):
                stale.unlink()
            # Unlike SummaryWriter it has no thread, so a full disk is an error here and now.
            self._events = EventsWriter(str(folder.resolve() / "events"))
            for row in rows:
                self._write_events(row)

    def read(self) -> list[Row]:
        return read_rows(self._folder)

    def append(self, row: Row) -> None:
        with writing(self._file):
            with self._file.open("a") as file:
                file.write(_line(row))
            self._write_events(row)

    def close(self) -> None:
        with suppress(OSError):
            self._events.close()

    def _write_events(self, row: Row) -> None:
        for name, value in row.items():
            if name != "steps" and value is not None:
                summary = scalar(name, value)
                event = Event(step=row["steps"], wall_time=time.time(), summary=summary)
                self._events.write_event(event)
        self._events.flush()


def _line(row: Row) -> str:
    return json.dumps(row, allow_nan=False) + "\n"
