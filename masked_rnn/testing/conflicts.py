"""`copier update` exits with 0 even when it leaves a conflict."""

from pathlib import Path

import pytest

from masked_rnn.settings.reader import CONFLICT_MARKER


def refuse_conflicts(root: Path) -> None:
    """Ends pytest with a list of what a merge has left in the project at `root`."""
    leftovers = []
    for file in (
        f for part in ("*", ".github/**/*", "src/**/*", "tests/**/*") for f in root.glob(part)
    ):
        if file.suffix == ".rej":
            leftovers.append(f"{file.relative_to(root)}: a rejected change")
        elif file.is_file() and file.suffix in ("", ".py", ".toml", ".md", ".yml"):
            lines = enumerate(file.read_text("utf-8", "replace").splitlines(), start=1)
            marked = (number for number, line in lines if CONFLICT_MARKER.match(line))
            leftovers += [f"{file.relative_to(root)}:{n}: a conflict marker" for n in marked]
    if leftovers:
        pytest.exit("resolve what is left of a merge first:\n" + "\n".join(leftovers), 1)
