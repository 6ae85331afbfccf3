import re
from pathlib import Path

import pytest

pytest.register_assert_rewrite("invariants")

ROOT = Path(__file__).parents[1]


def pytest_sessionstart():
    """`copier update` exits with 0 even when it leaves a conflict."""
    files = [*ROOT.glob("*"), *ROOT.glob(".github/**/*")]
    files += [*ROOT.glob("src/**/*"), *ROOT.glob("tests/**/*")]
    leftovers = [
        f"{file.relative_to(ROOT)}: a rejected change" for file in files if file.suffix == ".rej"
    ]
    for file in files:
        if file.is_file() and file.suffix in ("", ".py", ".toml", ".md", ".yml"):
            for number, line in enumerate(file.read_bytes().splitlines(), start=1):
                if re.match(rb"<{7}( |$)|>{7}( |$)", line):
                    leftovers.append(f"{file.relative_to(ROOT)}:{number}: a conflict marker")
    if leftovers:
        pytest.exit("resolve what is left of a merge first:\n" + "\n".join(leftovers), 1)
