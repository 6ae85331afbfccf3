"""The manual's links lead somewhere, and its project commands and snippets run."""

import re
import shlex

import pytest

from helpers import ROOT, command, generate, python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, *names):
    text = "\n".join((ROOT / "docs" / name).read_text() for name in names)
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.S))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [h.lower().replace(" ", "-") for h in headings], anchor


@pytest.mark.slow
def test_from_check_to_onnx(tmp_path):
    generate(tmp_path)
    for line in blocks("sh", "envs.md", "training.md", "deploying.md").splitlines():
        command(tmp_path, *shlex.split(line)[1:])
    python(tmp_path, "-c", blocks("python", "deploying.md"))
