"""A run's history: metrics.jsonl, the same as TensorBoard events, and curve.png."""

import io
import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from ..environ import environ
from .files import write_atomically, writing

Row = dict[str, Any]


class History:
    def __init__(self, folder: Path, up_to_steps: int) -> None:
        """Opens a run's history, less whatever came after the checkpoint that it resumes from."""
        self._folder, self._file = folder, folder / "metrics.jsonl"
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
        text = self._file.read_text() if self._file.exists() else ""
        # What follows the last newline was cut short by a kill or a full disk.
        return [json.loads(line) for line in text.split("\n")[:-1] if line.strip()]

    def append(self, row: Row) -> None:
        with writing(self._file):
            with self._file.open("a") as file:
                file.write(_line(row))
            self._write_events(row)

    def close(self) -> None:
        with suppress(OSError):
            self._events.close()

    def draw_curve(self, title: str) -> None:
        rows = [row for row in self.read() if row["return_mean"] is not None]
        image = io.BytesIO()
        with (
            tempfile.TemporaryDirectory() as scratch,
            # Matplotlib would keep its font cache in the user's home.
            environ(MPLCONFIGDIR=os.environ.get("MPLCONFIGDIR", scratch)),
        ):
            from matplotlib.figure import Figure
            from matplotlib.ticker import EngFormatter

            figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
            axes = figure.subplots()
            steps, returns = ([row[key] for row in rows] for key in ("steps", "return_mean"))
            axes.plot(steps, returns, marker="." if len(rows) < 20 else "")
            axes.set(xlabel="env steps", ylabel="mean return")
            axes.set_title(title, parse_math=False)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.grid(alpha=0.3)
            figure.savefig(image, format="png")
        write_atomically(self._folder / "curve.png", image.getvalue())

    def _write_events(self, row: Row) -> None:
        for name, value in row.items():
            if name != "steps" and value is not None:
                summary = scalar(name, value)
                event = Event(step=row["steps"], wall_time=time.time(), summary=summary)
                self._events.write_event(event)
        self._events.flush()


def _line(row: Row) -> str:
    return json.dumps(row, allow_nan=False) + "\n"
