"""resumes.jsonl: a line for each --resume, with its step and the settings that changed there."""

import json
from pathlib import Path
from typing import Any

from masked_rnn.settings import Settings
from masked_rnn.settings.reader import as_table

from .files import damaged, parse_json, write_atomically

_FILE = "resumes.jsonl"


def count_resumes(folder: Path) -> int:
    return _read(folder).count(b"\n")


def read_resumes(folder: Path) -> list[dict[str, Any]]:
    try:
        return [parse_json(line) for line in _read(folder).splitlines()]
    except ValueError as error:
        raise damaged(folder / _FILE, error) from error


def went_on_unjudged(rows: list[dict[str, Any]], resumes: list[dict[str, Any]]) -> bool:
    """Whether held-out play was turned off after its last figures, which are then another policy's."""
    judged = max((r["steps"] for r in rows if "eval/return_mean" in r), default=0)
    changes = ((r["steps"], r["changes"].get("eval.every_steps")) for r in resumes)
    since = [change["to"] for steps, change in changes if change and steps >= judged]
    return since[-1:] == [0]


def record_resume(folder: Path, steps: int, before: Settings, after: Settings) -> None:
    old, new = by_name(before), by_name(after)
    changes = {
        name: {"from": old.get(name), "to": new.get(name)}
        for name in old | new
        if old.get(name) != new.get(name)
    }
    line = json.dumps({"steps": steps, "changes": changes}) + "\n"
    write_atomically(folder / _FILE, _read(folder) + line.encode())


def _read(folder: Path) -> bytes:
    return (folder / _FILE).read_bytes() if (folder / _FILE).exists() else b""


def by_name(settings: Settings) -> dict[str, Any]:
    """What JSON cannot hold, such as inf or a date, becomes text."""
    table = json.loads(json.dumps(as_table(settings), default=str), parse_constant=str)
    return {f"{name}.{key}": value for name, keys in table.items() for key, value in keys.items()}
