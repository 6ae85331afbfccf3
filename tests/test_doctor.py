"""`doctor` names each broken model's fault, and passes the sound ones."""

import re

import pytest

from scaffold.__main__ import main
from scaffold.cookbook import all_recipes
from scaffold.examination.report import CHECKS

from helpers import long_but, with_stock_ray

# The first check that each broken twin fails. The other recipes' faults lie in their scripts.
TWINS = {
    "swapped_keys": "given",
    "minus_infinity": "finite",
    "mask_lost_in_evaluation": "inference",
    "flags_ignored": "state",
    "model_not_used": "model",
    "mask_before_core": "exploration",
    "empty_mask": "env",
    "masked_dqn": "exploration",
} | dict.fromkeys(
    [
        *("max_seq_len", "mask_broadcast", "lstm_overwritten", "mask_size", "state_broadcast"),
        *("nested_keys", "keras_3", "multi_discrete", "stock_example", "no_default_encoder"),
        *("outside_space", "dict_observation", "time_axis", "dict_action", "nan_in_training"),
    ],
    "runs",
)
WHERE = {recipe.name: recipe.where for recipe in all_recipes()}


def doctor(home, target, *options, status, unused="TF"):
    done = with_stock_ray(
        home, "-m", "scaffold", "doctor", target, *options, status=status, unused=unused
    )
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def checks(output, verdict):
    return [name for name, claim in CHECKS.items() if re.search(f"{verdict} +{claim}\n", output)]


def twin(name, script, home, monkeypatch):
    monkeypatch.setenv("TWIN", f"{name}/{script}")
    unused = "TORCH" if "TensorFlow" in WHERE[name] else "TF"
    return doctor(home, "tests/twins.py:config", status=int(script == "broken"), unused=unused)


@pytest.mark.slow
@pytest.mark.parametrize("name", long_but(TWINS, "swapped_keys", "max_seq_len", "keras_3"))
def test_a_broken_twin_gets_its_recipe(name, tmp_path, monkeypatch):
    output = twin(name, "broken", tmp_path, monkeypatch)
    assert checks(output, "FAULT")[0] == TWINS[name] and f"{name}/README.md" in output
    assert "doctor's own" not in output


@pytest.mark.slow
@pytest.mark.parametrize("name", long_but(TWINS, "flags_ignored"))
def test_a_fixed_twin_passes(name, tmp_path, monkeypatch):
    output = twin(name, "fixed", tmp_path, monkeypatch)
    last = "exploration" if name == "masked_dqn" else "replay"  # which DQN does not show
    assert {"runs", "finite", last} <= set(checks(output, "ok"))
    if name in ("flags_ignored", "model_not_used"):
        assert checks(output, "ok") == list(CHECKS)


FAULTS = {
    "unmasked_learner": ["training", "replay"],
    "forgetful": ["state", "replay"],
    "stuck": ["state", "replay"],
    "looks_ahead": ["order"],
    "looks_ahead_on_the_old_stack": ["order"],
    "timid": ["exploration", "inference"],
    "table_and_callback": [],
    "root_of_zero": ["finite"],
    "steps_as_sequences": ["replay"],
    "filtered": ["given", "exploration"],
    "mask_in_info": ["exploration", "inference"],
    "continuous": [],
    "rllibs_example": [],
    "sound_dqn": [],
    "dqn_with_an_unmasked_target": ["training"],
    "dqn_with_a_mean_over_all": ["training"],
    "dqn_that_replays_single_steps": ["replay"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", long_but(FAULTS, "unmasked_learner"))
def test_models_that_no_recipe_has(name, tmp_path):
    output = doctor(tmp_path, f"tests/patients.py:{name}", status=int(bool(FAULTS[name])))
    assert checks(output, "FAULT") == FAULTS[name] and "runs" in checks(output, "ok")


@pytest.mark.long
@pytest.mark.parametrize("mode", ["tf", "tf2"])
@pytest.mark.parametrize(("share", "verdict"), [(0.0, "ok"), (0.1, "FAULT")])
def test_a_tensorflow_model_that_looks_ahead(tmp_path, monkeypatch, mode, share, verdict):
    monkeypatch.setenv("PATIENT", f"{mode} {share}")
    output = doctor(tmp_path, "tests/tf_patient.py:config", status=int(share > 0), unused="TORCH")
    assert "order" in checks(output, verdict) and "runs" in checks(output, "ok")


@pytest.mark.long
def test_an_error_in_doctors_own_code_is_said_to_be(tmp_path):
    output = doctor(tmp_path, "tests/patients.py:unknown_to_doctor", status=1)
    assert "That line is doctor's own" in output


@pytest.mark.long
def test_a_hang_ends_with_its_place(tmp_path):
    output = doctor(tmp_path, "tests/patients.py:hanging", "--timeout=30", status=1)
    assert "no progress for 30 s while making the config" in output and "in hanging" in output


@pytest.mark.long
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["tests/patients.py:no_config"], "must return an AlgorithmConfig"),
        (["tests/patients.py:with_arguments"], "it is missing a required argument: 'env'"),
        (["tests/patients.py:forgetfull"], "Did you mean forgetful?"),
        (["tests/patients.py:forgetful", "--mask-key=moves"], "moves, which is in no observation"),
    ],
)
def test_what_is_no_patient_is_refused(tmp_path, arguments, words):
    assert words in doctor(tmp_path, *arguments, status=2)


@pytest.mark.long
@pytest.mark.parametrize(
    ("module", "recipes"),
    [("ray.rllib.examples.models.action_mask_model", ["examples_moved"]), ("action_mask_env", [])],
)
def test_a_failed_import_names_its_recipe_if_it_has_one(tmp_path, module, recipes):
    (tmp_path / "mine.py").write_text(f"import {module}\n")
    output = doctor(tmp_path, f"{tmp_path / 'mine.py'}:config", status=2)
    assert "cannot import" in output and re.findall(r"(\w+)/README.md", output) == recipes


def test_it_needs_ray(monkeypatch, capsys):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert main(["doctor", "mine.py:config"]) == 2
    assert "needs Ray" in capsys.readouterr().err
