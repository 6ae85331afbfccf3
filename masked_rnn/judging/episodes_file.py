"""A CSV file with a row per episode."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from masked_rnn.steps.figures import Figures
from masked_rnn.storage.files import write_atomically


def write_episodes(
    path: Path,
    episodes: Sequence[Figures],
    baselines: Mapping[str, Sequence[Figures]],
    info_names: Sequence[str],
) -> None:
    names = ["return", "length", *info_names, "illegal_actions", "cut"]
    names += [name for name in ("player", "outcome") if name in episodes[0]]  # of a game
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        [
            "episode",
            "seed",
            *names,
            *(_cell(f"{title}/{name}") for title in baselines for name in names),
        ]
    )
    for number, episode in enumerate(episodes):
        players = [episode, *(own[number] for own in baselines.values())]
        cells = [_cell(figures.get(name)) for figures in players for name in names]
        writer.writerow([number, episode["seed"], *cells])
    write_atomically(path, text.getvalue().encode(errors="backslashreplace"))


def _cell(value: Any) -> Any:
    """A spreadsheet would run some text as a formula, and read 007 or 3-4 as a number or a date."""
    if isinstance(value, str) and value and not value[0].isalpha():
        return f"'{value}"
    return int(value) if isinstance(value, bool) else value
