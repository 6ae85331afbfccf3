"""Record where the template came from, which `copier update` needs to know."""

import json
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import yaml

from .checkout import clean_commit
from .template import ROOT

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
    if commit := clean_commit(ROOT):
        return {"_src_path": ROOT.resolve().as_posix(), "_commit": commit}
    return "the template has uncommitted changes, or git cannot read its checkout"


def _from_install() -> dict[str, str] | str:
    try:
        installed = metadata.distribution("masked-rnn-templates")
    except metadata.PackageNotFoundError:
        return "this copy of the template is neither a clone nor installed from one"
    link = json.loads(installed.read_text("direct_url.json") or "{}")
    if "vcs_info" in link:
        return {"_src_path": f"git+{link['url']}", "_commit": link["vcs_info"]["commit_id"]}
    if "dir_info" not in link:
        return "this copy of the template was not installed from git or from a clone"
    clone = Path(url2pathname(urlsplit(link["url"]).path))
    if not (clone / ".git").exists():
        return f"the template was installed from {clone}, where there is no clone"
    if commit := installed.read_text("extra_metadata/commit"):  # from build_hook.py
        return {"_src_path": clone.as_posix(), "_commit": commit}
    return "the template had uncommitted changes when it was installed"
