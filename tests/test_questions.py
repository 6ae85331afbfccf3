import ast
import keyword
import sys
import tomllib

import copier
import pytest
import yaml

from scaffold.errors import UsageError
from scaffold.template import questions

from helpers import ROOT, generate, python

ODD_KEYS = ["my mask", "a \"b\" 'c' \\d", "{{ x }} {% y %} #z", "観測 🙂", "no", "123", " x "]


def test_defaults_come_from_the_folder_and_the_next_commands_are_printed(tmp_path, capsys):
    copier.run_copy(str(ROOT), tmp_path / "My-Agent", defaults=True, vcs_ref="HEAD")
    answers = yaml.safe_load((tmp_path / "My-Agent" / ".copier-answers.yml").read_text())
    assert {name: value for name, value in answers.items() if name[0] != "_"} == {
        "project_name": "My-Agent",
        "framework": "torch",
        "api_stack": "new",
        "players": "single",
        "recurrent": "hybrid",
        "branches": False,
        "action_space": "discrete",
        "mask_key": "action_mask",
        "obs_key": "observations",
        "algorithm": "ppo",
    }
    assert "my_agent train --out runs/first" in capsys.readouterr().err


def test_each_question_has_help_and_is_known_to_the_validator():
    checks = (ROOT / "questions" / "checks.jinja").read_text()
    for name, question in questions().items():
        assert question["help"] and f'"{name}",' in checks
        assert isinstance(question.get("choices", {}), dict), "choices need labels"


def test_any_printable_key_stays_text(tmp_path):
    mask_key, obs_key, *branch_keys = ODD_KEYS
    keys = {"mask_key": mask_key, "obs_key": obs_key, "branch_keys": branch_keys}
    generate(tmp_path, branches=True, **keys)
    assert keys.items() <= tomllib.loads((tmp_path / "config.toml").read_text())["env"].items()
    assert keys.items() <= yaml.safe_load((tmp_path / ".copier-answers.yml").read_text()).items()
    stub = ast.parse((tmp_path / "src/my_agent/env.py").read_text())
    assert set(ODD_KEYS) <= {
        node.value for node in ast.walk(stub) if isinstance(node, ast.Constant)
    }
    assert "No faults" in python(tmp_path, "-m", "my_agent", "check").stdout
    python(tmp_path, "-m", "ruff", "check")
    python(tmp_path, "-m", "ruff", "format", "--check")


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({"recurent": "gru"}, 'no question "recurent"'),
        ({"package": "other"}, 'no question "package"'),
        ({"recurrent": "rnn"}, "recurrent"),
        ({"branches": "flase"}, 'not "flase"'),
        ({"framework": "tensorflow", "api_stack": "new"}, "old stack only"),
        ({"framework": "tensorflow", "players": "multi"}, "needs torch"),
        ({"players": "multi", "algorithm": "appo"}, "answer algorithm=ppo"),
        ({"obs_key": "action_mask"}, "obs_key and mask_key both"),
        ({"branches": True, "branch_keys": ["observations"]}, "branch_keys and obs_key both"),
        ({"branches": True, "branch_keys": ["a", "a"]}, '"a" twice'),
        ({"branches": True, "branch_keys": "[no]"}, "Put it in quotes"),
        ({"branches": True, "branch_keys": "[123]"}, "Put it in quotes"),
        ({"branches": True, "branch_keys": "[]"}, "one key or more"),
        ({"branches": True, "branch_keys": "tasks"}, "must be a list"),
        ({"mask_key": False}, "mask_key must be text"),
        ({"mask_key": ""}, "not empty"),
        ({"obs_key": "a\nb"}, "printable"),
        ({"project_name": "2048"}, '"2048" gives no importable'),
        ({"project_name": "agent\n"}, "gives no importable"),
        ({"project_name": "größe"}, "gives no importable"),
        ({"project_name": "class"}, 'package "class"'),
        ({"project_name": "Masked-RNN"}, 'package "masked_rnn"'),
        ({"project_name": "masked-rnn-templates"}, 'package "masked_rnn_templates"'),
        ({"project_name": "Ray"}, 'package "ray"'),
        ({"project_name": "tf-keras"}, 'package "tf_keras"'),
    ],
)
def test_a_bad_answer_is_refused_by_name(tmp_path, answers, words):
    with pytest.raises(UsageError, match=words):
        generate(tmp_path / "project", **answers)
    assert not (tmp_path / "project").exists()


def test_keywords_and_the_standard_library_are_reserved():
    reserved = set((ROOT / "questions" / "reserved_names.txt").read_text().split())
    names = {*keyword.kwlist, *sys.stdlib_module_names}
    assert {name for name in names if name.islower() and name[0] != "_"} <= reserved
