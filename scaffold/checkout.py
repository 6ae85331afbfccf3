"""The commit that a checkout's template is at. A build runs this too, with no dependencies."""

import subprocess
from pathlib import Path

PARTS = ("copier.yml", "questions", "templates", "masked_rnn")


def clean_commit(root: Path) -> str | None:
    """As Copier names it. None if `root` is no checkout, or its template has uncommitted changes."""

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        if not (root / ".git").exists() or git("status", "--porcelain", "--", *PARTS):
            return None
        return git("describe", "--tags", "--always")
    except (OSError, subprocess.CalledProcessError):
        return None
