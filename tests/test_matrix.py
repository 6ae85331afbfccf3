import copy
import itertools
from xml.etree import ElementTree

import pytest
import torch

from scaffold import combinations
from scaffold.__main__ import main
from scaffold.template import questions

from helpers import generate, python


def listed(capsys, *arguments):
    assert main(["matrix", "--list", *arguments]) == 0
    return capsys.readouterr().out.splitlines()


def test_shards_divide_the_192_combinations(capsys):
    everything = listed(capsys)
    assert len({line.partition(" algorithm")[0] for line in everything}) == len(everything) == 192
    assert sum((listed(capsys, "--shard", f"{i}/7") for i in range(1, 8)), []) == everything
    assert len(listed(capsys, "--only", "framework=tf", "--only", "branches=true")) == 18


def test_rotation_covers_every_pair_that_matters():
    games = [c for c in combinations.all_combinations() if c.answers["players"] == "multi"]
    assert {c.answers["algorithm"] for c in games} == {"ppo"}
    assert len({c.answers["action_space"] for c in games if c.represents_its_core}) >= 3
    everything = [c for c in combinations.all_combinations() if c not in games]
    for question, count in (("recurrent", 3 * 6), ("action_space", 3 + 3 + 5)):
        triples = {(c.back_end, c.answers[question], c.answers["algorithm"]) for c in everything}
        assert len(triples) == count * 3
    tested = [c for c in everything if c.represents_its_core]
    assert len({(c.back_end, c.answers["recurrent"]) for c in tested}) == len(tested) == 18
    for _, group in itertools.groupby(tested, lambda c: c.back_end):
        group = list(group)
        for question, count in (("branches", 2), ("action_space", 3), ("algorithm", 3)):
            assert len({c.answers[question] for c in group}) >= count
    assert {"pick", "composite"} <= {c.answers["action_space"] for c in tested}


def test_the_few_of_make_test_cover_every_pair_of_answers(capsys):
    def pairs(lines):
        return {pair for line in lines for pair in itertools.combinations(line.split(), 2)}

    algorithms = questions()["algorithm"]["choices"].values()
    possible = [line for name in algorithms for line in listed(capsys, f"--only=algorithm={name}")]
    few = listed(capsys, "--pairs")
    assert pairs(few) == pairs(possible) and len(few) <= 32
    assert sum("framework=torch api_stack=old" in line for line in few) >= 6  # one for each core


@pytest.mark.slow
def test_every_combination_renders_and_passes_ruff(tmp_path):
    for combination in combinations.all_combinations():
        generate(tmp_path / str(combination).replace(" ", ","), **combination.answers)
    checked = python(tmp_path, "-m", "ruff", "check", "--show-files").stdout.splitlines()
    assert sum(file.endswith("env.py") for file in checked) == 192
    python(tmp_path, "-m", "ruff", "check")
    python(tmp_path, "-m", "ruff", "format", "--check")


def test_a_new_choice_joins_the_matrix(monkeypatch):
    more = copy.deepcopy(questions())
    more["recurrent"]["choices"]["Mamba"] = "mamba"
    monkeypatch.setattr(combinations, "questions", lambda: more)
    assert len(combinations.all_combinations()) == 224


@pytest.mark.parametrize(
    "arguments",
    [["--shard", "0/3"], ["--shard", "2"], ["--only", "core=gru"], ["--only", "obs_key=a"]],
)
def test_bad_options_are_refused(arguments):
    assert main(["matrix", "--list", *arguments]) == 2


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_gpu_run_fails_without_a_gpu_and_says_how_to_repeat_it(tmp_path, capsys):
    report = tmp_path / "report.xml"
    assert main(["matrix", "--shard", "1/160", "--device", "gpu", "--junit", str(report)]) == 1
    assert "Repeat it: python -m scaffold matrix --only framework=torch" in capsys.readouterr().out
    assert "no GPU" in ElementTree.parse(report).find(".//failure").get("message")
