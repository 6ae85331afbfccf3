"""Record where the template came from, which `copier update` needs to know."""

import json
import subprocess
from importlib import metadata
from pathlib import Path

import yaml

from .template import PARTS, ROOT

_HOW_TO_SET = """\
`copier update` cannot update this project yet, because {reason}.
To allow it, add two lines to .copier-answers.yml:
    _src_path: the template's git URL, or the absolute path of a clone
    _commit: the tag or commit that this project was generated from"""


def record_origin(project: Path) -> str | None:
    """Gives advice for the user if the source and commit are not known."""
    origin = _from_checkout() if (ROOT / ".git").exists() else _from_install()
    file = project / ".copier-answers.yml"
    text = file.read_text(encoding="utf-8")
    answers = yaml.safe_load(text)
    del answers["_src_path"]  # a scratch copy
    if not isinstance(origin, str):
        answers |= origin
    heading = text.partition("\n")[0]
    file.write_text(
        f"{heading}\n{yaml.safe_dump(answers, allow_unicode=True, indent=4)}", encoding="utf-8"
    )
    return _HOW_TO_SET.format(reason=origin) if isinstance(origin, str) else None


def _from_checkout() -> dict[str, str] | str:
    def git(*arguments: str) -> str:
        command = ["git", "-C", str(ROOT), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        if git("status", "--porcelain", "--", *PARTS):
            return "the template has uncommitted changes"
        return {
            "_src_path": ROOT.resolve().as_posix(),
            "_commit": git("describe", "--tags", "--always"),
        }
    except (OSError, subprocess.CalledProcessError):
        return "git cannot read the template's checkout"


def _from_install() -> dict[str, str] | str:
    try:
        link = json.loads(
            metadata.distribution("masked-rnn-templates").read_text("direct_url.json") or "{}"
        )
    except metadata.PackageNotFoundError:
        link = {}
    if "vcs_info" not in link:
        return "this copy of the template was not installed from git"
    return {"_src_path": f"git+{link['url']}", "_commit": link["vcs_info"]["commit_id"]}
