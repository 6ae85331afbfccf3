"""`policy/`: all that is needed to act.

policy.json holds the format version, the settings and the spaces. What it says of the network
never changes during a run, so it always fits weights.safetensors, which each save replaces.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..errors import UserError
from ..settings import Settings
from ..wrapping.layout import Layout
from ..wrapping.normalizing import Statistics
from .files import Arrays, check_version, damaged, read_arrays, write_arrays, write_atomically

FORMAT_VERSION = 1
_DESCRIPTION, _WEIGHTS = "policy.json", "weights.safetensors"


@dataclass(frozen=True)
class StoredPolicy:
    settings: Settings
    layout: Layout
    weights: Arrays
    statistics: Statistics

    def save(self, folder: Path) -> None:
        description = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings.model_dump(mode="json", include={"env", "model", "train"}),
            "spaces": json.loads(self.layout.model_dump_json()),
        }
        write_atomically(folder / _DESCRIPTION, json.dumps(description, indent=1).encode())
        groups = {"weights": self.weights, "statistics": self.statistics.to_arrays()}
        write_arrays(folder / _WEIGHTS, groups)

    @classmethod
    def load(cls, path: Path) -> Self:
        """`path` is a run folder, or the `policy/` folder of one."""
        folder = path if (path / _DESCRIPTION).is_file() else path / "policy"
        file = folder / _DESCRIPTION
        if not file.is_file():
            raise UserError(
                f"There is no policy in {path}. Name a folder that `train` wrote, such as "
                "runs/first, or its policy/ folder."
            )
        try:
            description = json.loads(file.read_bytes())
            check_version(file, description["format_version"], FORMAT_VERSION)
            settings = Settings.model_validate(description["settings"])
            layout = Layout.model_validate(description["spaces"])
            groups = read_arrays(folder / _WEIGHTS, required=("weights", "statistics"))
            statistics = Statistics.from_arrays(groups["statistics"])
        except UserError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(file, f"{error!r:.200}") from error
        return cls(settings, layout, groups["weights"], statistics)


def check_weights_fit(stored: Arrays, expected: Arrays) -> None:
    for name in sorted({*stored, *expected}):
        shapes = [
            arrays[name].shape if name in arrays else "absent" for arrays in (stored, expected)
        ]
        if shapes[0] != shapes[1]:
            raise UserError(
                f"The stored weights do not fit the network: {name} is {shapes[0]} in the file "
                f"and {shapes[1]} in the network. Use network/ as it was when they were trained."
            )
