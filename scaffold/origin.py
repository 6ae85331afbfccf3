"""Where this copy of the template came from. A project takes its runtime and updates from there."""

import functools
import json
import subprocess
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.version import Version

_HOW_TO_SET = """\
`copier update` cannot update this project yet, because the scaffolder came from no git repository.
To allow it, point the runtime at one as the project's README.md says, with these two lines in
.copier-answers.yml:
    _src_path: the template's git URL, or the absolute path of a clone
    _commit: {commit}"""
_UNCOMMITTED = (
    "The template had uncommitted changes. `copier update` will take what they did to this "
    "project for edits of yours."
)


@dataclass(frozen=True)
class Origin:
    source: str | None  # a git URL or a folder, as Copier takes it
    commit: str | None
    is_dirty: bool = False
    runtime: str | None = None  # with no source: what follows the name in the requirement

    def as_data(self) -> dict[str, Any]:
        """For questions/source.jinja, in place of the scratch copy that Copier renders."""
        data = {"_src_path": self.source, "_commit": self.commit}
        return data | ({"_runtime_source": self.runtime} if self.runtime else {})

    @property
    def advice(self) -> str | None:
        if self.source and self.commit:
            return _UNCOMMITTED if self.is_dirty else None
        known = self.commit and f'"{self.commit}"'
        return _HOW_TO_SET.format(commit=known or "the commit that this project was generated from")


@functools.cache
def find_origin(root: Path) -> Origin:
    """`root` holds copier.yml, in a clone, an unpacked archive or an installed package."""
    return _of_folder(root) if (root / "pyproject.toml").exists() else _of_install()


def _of_folder(folder: Path) -> Origin:
    # Named outright, or git would describe a repository that merely lies around the folder.
    git = ["git", "--git-dir=.git", "describe", "--tags", "--always", "--dirty= dirty"]
    try:
        words = subprocess.check_output(git, cwd=folder, stderr=subprocess.DEVNULL, text=True)
    except (OSError, subprocess.CalledProcessError):
        return Origin(str(folder), None)
    commit, *dirty = words.split()
    return Origin(str(folder), commit, bool(dirty))


def _of_install() -> Origin:
    installed = metadata.distribution("masked-rnn-templates")
    link = json.loads(installed.read_text("direct_url.json") or "{}")
    if "vcs_info" in link:
        return Origin(f"git+{link['url']}", link["vcs_info"]["commit_id"])
    commit, is_dirty = _built_from(Version(installed.version))
    url = urlsplit(link.get("url", ""))
    path = Path(url2pathname(url.path))
    if not link or (url.scheme == "file" and not path.exists()):
        return Origin(None, commit, runtime=f"=={installed.version}")
    if "dir_info" in link:
        return Origin(str(path), commit, is_dirty)
    return Origin(None, commit, runtime=f" @ {link['url']}")


def _built_from(version: Version) -> tuple[str | None, bool]:
    """The commit, and whether there were changes on top. The clone may have moved on since."""
    if version.local is None:  # a release, or the fallback of a build with no git
        return (None if version.is_devrelease else f"v{version}"), False
    parts = version.local.split(".")  # as in 1.2.1.dev3+g1a2b3c4d5.d20260131
    return parts[0].removeprefix("g"), len(parts) > 1
