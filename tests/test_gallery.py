"""Each example is what its page says, and its page's commands train it."""

import itertools
import json
import re
import shlex
import shutil
import tomllib

import pytest

from masked_rnn import load_settings
from scaffold import gallery
from scaffold.__main__ import main
from scaffold.errors import UsageError
from scaffold.gallery import example as example_module
from scaffold.gallery import measuring
from scaffold.gallery.diagram import network_diagram
from scaffold.gallery.example import GALLERY, Variant, all_examples, find_example
from scaffold.gallery.pages import example_page, shared_pages
from scaffold.gallery.results import Results, inputs_of
from scaffold.template import WITHOUT_NETWORK, render

from helpers import long_but, metrics, python, replace_in, sets

BY_NAME = {example.name: example for example in all_examples()}
each_example = pytest.mark.parametrize("example", BY_NAME.values(), ids=BY_NAME)
REDRAW = "The page is stale. Run `make pages`."
BRIEF = sets(
    "train.steps=400",
    "train.batch_size=200",
    "train.minibatch_size=100",
    "train.envs_per_worker=3",
    "train.epochs=1",
    "train.workers=0",
)


@pytest.fixture
def own_gallery(tmp_path, monkeypatch):
    """A copy of one example, free to edit."""
    folder = tmp_path / "gallery"
    shutil.copytree(GALLERY / "minesweeper", folder / "minesweeper")
    monkeypatch.setattr(example_module, "GALLERY", folder)
    monkeypatch.setattr(measuring, "ROOT", tmp_path)
    return folder / "minesweeper"


@each_example
def test_the_page_is_current(example):
    page = (example.folder / "README.md").read_text()
    assert page == example_page(example, Results.load(example)), REDRAW
    assert (example.folder / "curve.png").exists() and (example.folder / "env.png").exists()
    assert (example.folder / "play.gif").exists() == bool(example.animation)


def test_the_indexes_and_recipes_are_current():
    for page, text in shared_pages().items():
        assert page.read_text() == text, REDRAW


@each_example
def test_the_stored_runs_learned_and_a_mask_let_nothing_illegal_through(example):
    results = Results.load(example)
    for variant in example.variants:
        measured = results.variants[variant.label]
        for run in measured.runs:
            assert run.steps[-1] >= measured.inputs["train.steps"]
            if measured.inputs["env.mask"] != "none":
                assert run.illegal_actions == 0
    for run in results.variants[example.variants[0].label].runs:
        if example.figure == "exploitability":
            assert run.score < 0.5 * run.figures[0]
        elif example.figure == "win_rate":
            assert run.score > 0.95
        else:
            assert run.score > run.figures[0] + 0.3
        if run.lead:
            assert run.lead[1] > 0  # not clearly behind the rule


@each_example
def test_the_generated_code_is_not_edited(example, tmp_path):
    example.write(tmp_path / "example")
    render(tmp_path / "plain", example.answers)
    for file in (tmp_path / "plain").rglob("*.py"):
        twin = tmp_path / "example" / file.relative_to(tmp_path / "plain")
        assert twin.read_bytes() == file.read_bytes()
    python(tmp_path / "example", "-m", "ruff", "check")
    project = tomllib.loads((tmp_path / "example/pyproject.toml").read_text())["project"]
    assert set(example.packages) <= set(project["dependencies"])
    # Results are checked against the example's own file, so it must say all that the answers do.
    written = load_settings(WITHOUT_NETWORK, tmp_path / "example/config.toml")
    assert written == example.settings({})


@pytest.mark.slow
@pytest.mark.parametrize("name", long_but(BY_NAME, "minesweeper"))
def test_the_pages_commands_train_the_network_of_its_diagram(name, tmp_path, monkeypatch):
    example = BY_NAME[name]
    page = (example.folder / "README.md").read_text()
    write, _, train, evaluate, *solves = map(
        shlex.split, re.search(r"```sh\n(.*?)```", page, re.S)[1].splitlines()
    )
    monkeypatch.chdir(tmp_path)
    assert main(write[3:]) == 0
    project = tmp_path / write[-1]

    report = python(project, "-m", train[0], "check").stdout
    diagram = re.search(r"```mermaid\n(.*?)```", page, re.S)[1]
    assert re.search(r"state \[B, \d+\]", diagram)[0] in report
    for layer in re.findall(r'(n\d+)\["', diagram):
        for shape in re.findall(rf'{layer} -->\|"(.*?)"', diagram):
            assert f"-> {shape}" in report

    python(project, "-m", *train, *BRIEF)
    assert metrics(project / "runs/first")[-1]["steps"] >= 400
    verdict = json.loads(python(project, "-m", *evaluate, "--episodes=2", "--json").stdout)
    assert verdict["illegal_actions"] == 0
    for solve in solves:
        python(project, "-m", *solve, "--tries=2")
        assert json.loads((project / "plans.jsonl").read_text().splitlines()[0])["gap"] > 0


@pytest.mark.parametrize(
    ("core", "state"), [("lstm", 128), ("gru", 64), ("ffm", 1024), ("attention", 4128)]
)
def test_an_example_may_lead_with_any_core(core, state):
    variant = Variant(label=core, settings={"model.core": core, "model.core_size": 64})
    example = BY_NAME["taxi"].model_copy(update={"variants": [variant]})
    assert f"state [B, {state}]" in network_diagram(example)


@pytest.mark.long
def test_measuring_keeps_finished_runs_when_one_fails(own_gallery, monkeypatch):
    replace_in(own_gallery / "config.toml", "1_000_000", "600")
    replace_in(own_gallery / "config.toml", "batch_size = 4096", "batch_size = 512")
    example = find_example("minesweeper")
    variants = [example.variants[0], example.variants[-1]]
    example = example.model_copy(update={"variants": variants, "seeds": 1, "episodes": 20})
    train, trained = measuring.train_and_judge, []

    def failing_once(project, package, variant, *rest):
        trained.append(variant.label)
        if variant.script and trained.count(variant.label) == 1:
            raise UsageError("stopped")
        return train(project, package, variant, *rest)

    monkeypatch.setattr(measuring, "train_and_judge", failing_once)
    before = (own_gallery / "results.json").read_text()
    with pytest.raises(UsageError, match="stopped"):
        measuring.measure(example)
    assert (own_gallery / "results.json").read_text() == before
    measuring.measure(example)

    assert trained.count(variants[0].label) == 1
    (masked,), (stock,) = (v.runs for v in Results.load(example).variants.values())
    assert masked.illegal_actions == stock.illegal_actions == 0
    assert min(masked.steps[-1], stock.steps[-1]) >= 600


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("config.toml", "core_size = 128", "core_size = 64", "model.core_size"),
        ("config.toml", "[train]", "[rllib]\ngrad_clip = 1.0\n[train]", "rllib"),
        ("env.py", "[action] = False", "[action] = True", "scripts"),
        ("answers.yml", "api_stack: new", "api_stack: old", "answers"),
        ("example.yml", "model.core: none", "model.core: gru", "model.core"),
        ("example.yml", "label: mask alone", "label: another", "lacks runs"),
    ],
)
def test_results_go_stale_with_what_they_measured(own_gallery, file, old, new, named):
    replace_in(own_gallery / file, old, new)
    with pytest.raises(UsageError, match=f"{named}.*gallery minesweeper --train"):
        Results.load(find_example("minesweeper"))


@pytest.mark.long
def test_a_variant_starts_from_its_teacher_and_meets_the_rule(tmp_path, monkeypatch):
    example = BY_NAME["dispatching"].model_copy(update={"episodes": 20})
    variant = example.variants[-1].model_copy(update={"settings": {"train.steps": 7000}})
    monkeypatch.setattr(measuring, "_LESSONS", "10k")
    example.write(tmp_path)
    run = measuring.train_and_judge(tmp_path, "dispatch_agent", variant, 0, example)
    assert run.figures[0] > -35  # random play gets -48
    assert run.lead[0] < run.score - run.baseline < run.lead[1]


def test_the_index_keeps_each_need_together():
    needs = [need for need, _ in itertools.groupby(example.need for example in all_examples())]
    assert len(needs) == len(set(needs))


@pytest.mark.parametrize(
    ("old", "new"),
    [("x = a * (1 + b)", "x = a * 1 + b"), ("if a:\n b()\n c()", "if a:\n b()\nc()")],
)
def test_brackets_and_indents_count_as_edits(own_gallery, old, new):
    example, inputs = find_example("minesweeper"), []
    for source in (old, new):
        (own_gallery / "env.py").write_text(source)
        inputs.append(inputs_of(example, example.variants[0]))
    assert inputs[0] != inputs[1]


def test_a_new_comment_leaves_results_fresh(own_gallery):
    replace_in(own_gallery / "env.py", '"""POPGym', '# A comment.\n"""This is POPGym')
    assert len(Results.load(find_example("minesweeper")).variants) == 4


def test_writing_ends_with_the_pages_own_evaluate(tmp_path, capsys):
    assert main(["gallery", "trading", "--out", str(tmp_path)]) == 0
    last = capsys.readouterr().out.strip().splitlines()[-1].strip()
    assert "--baseline" in last and f"{last}\n" in (GALLERY / "trading/README.md").read_text()


def test_listing(capsys):
    assert main(["gallery"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()[:-2]]
    assert sorted(listed) == sorted(file.parent.name for file in GALLERY.glob("*/answers.yml"))
    assert main(["gallery", "Case1-TensorFlow/"]) == 0
    assert "slot machines" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("taxy --out new", "Did you mean taxi?"),
        ("cookbook", "The examples are radio_taxi"),
        ("--out new", "Name the example"),
        ("taxi --out .", "not an empty folder"),
        ("taxi --train", "need a clone"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(tmp_path, monkeypatch, capsys, line, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gallery, "INSTALLED", True)
    (tmp_path / "mine.txt").touch()
    assert main(["gallery", *line.split()]) == 2
    assert message in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["mine.txt"]
