"""`checkpoint/`: all that is needed to go on training, in one file so that it is never mixed.

RLlib's own checkpoints are pickles of its classes, which a new Ray or API stack cannot open.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.statistics import Statistics

from .arrays import read_arrays, write_arrays
from .files import Arrays

_FILE = "state.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    weights: Arrays
    optimizer: Arrays  # and the weights of extra losses, which only training needs too
    statistics: Statistics
    steps: int
    seconds: float

    def save(self, folder: Path) -> None:
        progress = {"steps": self.steps, "seconds": self.seconds}
        groups = {
            "weights": self.weights,
            "optimizer": self.optimizer,
            "statistics": self.statistics.to_arrays(),
            "progress": {name: np.array(value) for name, value in progress.items()},
        }
        write_arrays(folder / _FILE, groups)

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / _FILE).exists()

    @classmethod
    def load(cls, folder: Path, layout: Layout) -> Self | None:
        """None if the run ended before its first save."""
        file = folder / _FILE
        if not file.exists():
            return None
        groups = read_arrays(file, layout, required=("progress", "weights", "statistics"))
        progress = {name: value.item() for name, value in groups["progress"].items()}
        return cls(
            groups["weights"],
            groups.get("optimizer", {}),
            Statistics.from_arrays(groups["statistics"], layout),
            progress["steps"],
            progress["seconds"],
        )
