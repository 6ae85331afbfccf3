"""The manual's links lead somewhere, and its commands and snippets run."""

import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from gymnasium import spaces
from test_installed import make_repository
from test_parts import order_of

from masked_rnn import Settings
from scaffold import reference

from helpers import BACK_ENDS, ROOT, commit_all, generate, metrics, python

MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, *sorted(ROOT.glob("gallery/**/*.md"))]


def blocks(language, *names):
    text = "\n".join((ROOT / name).read_text() for name in names)
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


@pytest.fixture
def clone(tmp_path):
    return make_repository(tmp_path / "masked-rnn-templates")


@pytest.fixture
def shell(clone):
    """Runs lines as they are printed, but for `pip` and `make`, which tests of their own cover."""
    prelude = """
        pip() { :; }
        make() { :; }
        my_agent() { python -m my_agent "$@"; }
        dispatch_agent() { python -m dispatch_agent "$@"; }
        tour_agent() { python -m tour_agent "$@"; }
        poker_agent() { python -m poker_agent "$@"; }
        copier() { command copier "$@" $([[ $1 = copy && $2 != --defaults ]] && echo -l); }
    """
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(["src", str(clone)]),
    }

    def run(folder, lines):
        script = prelude + lines.replace("/absolute/path/to", str(clone.parent))
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(["bash", "-ec", script], cwd=folder, env=variables, **options)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"(?:\]\(|src=\")(?!http)([^)#\"]*)#?([^)\"]*)", page.read_text())
    for path, anchor in links:
        target = page.parent / unquote(path) if path else page
        assert target.exists(), path
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, anchor


def test_the_reference_of_settings_is_current_and_whole():
    assert reference.PAGE.read_text() == reference.settings_page(), "Run `make pages`."
    sections = Settings.model_fields
    for name in ("env", "model", "train", "eval", "players"):
        for key in sections[name].annotation.model_fields:
            assert f"\n| `{key}` |" in reference.PAGE.read_text()


@pytest.mark.parametrize("module", ["masked_rnn", "masked_rnn.torch", "masked_rnn.testing"])
def test_the_page_of_the_api_lists_each_public_name(module):
    page, package = (ROOT / "docs/api.md").read_text(), importlib.import_module(module)
    for name in package.__all__:
        assert hasattr(package, name) and re.search(rf"`{name}[`(]", page), name


@pytest.mark.parametrize("page", MANUAL[2:], ids=lambda page: page.name)
def test_the_files_that_a_page_names_in_the_runtime_exist(page):
    folders = "|".join(path.name for path in ROOT.glob("masked_rnn/*/"))
    for name in re.findall(rf"`((?:{folders})/[\w/]+\.py)`", page.read_text()):
        assert (ROOT / "masked_rnn" / name).exists(), name


def test_no_page_with_commands_is_left_out():
    """test_scaling_out.py has the commands of scaling.md and tuning.md, test_notebook.py those of
    python.md, and test_gallery.py the examples'."""
    here = re.findall(r"\w+\.md", Path(__file__).read_text())
    for page in MANUAL:
        if re.search("```(sh|python)", page.read_text()):
            assert page.name in here


def test_the_example_of_a_dependent_mask():
    names = vars(spaces) | {"op_is_legal": np.ones(3), "item_is_legal": np.ones((3, 5))}
    exec(*blocks("python", "docs/tables.md"), names)
    assert order_of(names["action_space"], names["mask"]) == "op item|op amount"


def test_the_readme_shows_a_script_of_the_cookbook():
    (script,) = blocks("python", "README.md")
    assert script in (ROOT / "gallery/cookbook/state_broadcast/with_our_model.py").read_text()


@pytest.mark.slow
def test_a_config_of_ones_own():
    returns = python(ROOT, "-c", *blocks("python", "docs/own_config.md")).stdout.split()
    assert float(returns[-1]) > float(returns[0])


@pytest.mark.slow
def test_the_readme(clone, shell):
    """test_fresh_install.py runs it with a real venv and pip."""
    write, train, look_up = blocks("sh", "README.md")
    output = shell(clone, write.partition("\n")[2] + train) + shell(clone, look_up)
    assert re.search(r"illegal actions +0\n", output) and "## The fix" in output
    assert (clone.parent / "radio-taxi-agent/config.toml").exists()


@pytest.mark.long
def test_solving(clone, shell):
    assert re.search(
        r"\ngap +\S+ +\S+ +0\.0[23]", shell(clone, "".join(blocks("sh", "docs/solving.md")))
    )
    (plan,) = (clone.parent / "tour-agent/plans.jsonl").read_text().splitlines()
    assert sorted(json.loads(plan)["actions"]) == list(range(1, 30))


@pytest.mark.slow
def test_the_indexes_of_gallery_and_cookbook(tmp_path, shell):
    (tmp_path / "train.py").write_text("raise ValueError('URI has empty scheme')")
    write, explain, _ = blocks("sh", "gallery/README.md", "gallery/cookbook/README.md")
    assert "relative_checkpoint" in shell(tmp_path, write + explain)


@pytest.mark.slow
def test_a_vector_env(clone, shell):
    (clone / "cart_poles.py").write_text(*blocks("python", "docs/vector_envs.md"))
    shell(clone, *blocks("sh", "docs/vector_envs.md"))
    assert 'mask = "none"' in (clone.parent / "my-agent/config.toml").read_text()
    assert "vector env" in shell(clone.parent / "my-agent", "my_agent check")


@pytest.mark.slow
def test_examining_ones_own_model(tmp_path, shell):
    (tmp_path / "my_training.py").write_text(
        "from ray.rllib.algorithms.ppo import PPOConfig\n"
        "def make_config(): return PPOConfig().environment('CartPole-v1')\n"
    )
    assert "No fault found" in shell(tmp_path, *blocks("sh", "docs/doctor.md"))


@pytest.mark.long
def test_from_check_to_onnx(tmp_path, shell):
    project = generate(tmp_path / "project")
    for lines in blocks("sh", "docs/envs.md", "docs/training.md", "docs/deploying.md"):
        shell(project, lines)
    python(project, "-c", "".join(blocks("python", "docs/deploying.md")))


@pytest.mark.slow
def test_from_a_game_to_its_agents(clone, shell):
    lines = re.sub(r"--steps \w+", "--steps 2k", *blocks("sh", "docs/games.md"))
    output = shell(clone, lines)
    assert "exploitability" in output and "player_1" in output
    played = python(clone.parent / "poker-agent", "-c", *blocks("python", "docs/games.md")).stdout
    assert sum(json.loads(played)) == 0


@pytest.mark.long
def test_from_an_env_through_judging_to_serving(clone, shell):
    """With shorter runs, and one seed of each core."""
    lines = re.sub(
        r"--steps \w+",
        "--steps 2k --set train.envs_per_worker=8",
        "".join(blocks("sh", "docs/judging.md")),
    )
    output = shell(clone, lines.replace("in 0 1 2", "in 0"))
    for words in ("info/tardiness", "best policy", "difference", "too few seeds", "agreement"):
        assert words in output
    project = clone.parent / "dispatch-agent"
    assert all((project / name).exists() for name in ("episodes.csv", "episode.txt", "cores.png"))
    assert "jobs wait" in python(project, "-c", *blocks("python", "docs/judging.md")).stdout


@pytest.mark.slow
def test_generating_and_updating(tmp_path, shell):
    """test_fresh_install.py builds the wheels, and test_upgrade.py lists edits."""
    shell(tmp_path, blocks("sh", "docs/generating.md")[0])
    assert "Taxi-v3" in (tmp_path / "taxi-agent/config.toml").read_text()
    project = tmp_path / "my-agent"
    for lines in (block for block in blocks("sh", "docs/updating.md") if "copier" in block):
        commit_all(project)
        shell(project, lines)
    assert 'mask_key = "legal"' in (project / "config.toml").read_text()


@pytest.mark.long
@pytest.mark.parametrize("back_end", ["torch-new", "tensorflow"])
def test_adding_ones_own_parts(tmp_path, shell, back_end):
    project = generate(tmp_path / "project", **BACK_ENDS[back_end])
    *for_torch, for_tensorflow = blocks("python", "docs/customizing.md")
    parts = for_torch
    if back_end == "tensorflow":
        parts = ["from pydantic import Field\n", *for_torch[1:3], for_tensorflow]
    with (project / "src/my_agent/custom.py").open("a") as custom:
        custom.write("\n".join(parts))
    output = shell(project, *blocks("sh", "docs/customizing.md"))

    assert "observation['observations'] [6] with Convolved" in output
    convolution = "[B*T, 1, 6] -> [B*T, 32, 6]" if back_end == "torch-new" else "-> [B*T, 6, 32]"
    assert convolution in output and "[B, T, 192] -> [B, T, 64]" in output
    assert "state [B, 128]" in output and " passed" in output
    if back_end == "torch-new":
        assert {"loss/calm", "loss/reward"} <= set(metrics(project / "runs/own")[-1])
    python(project, "-m", "pytest")
