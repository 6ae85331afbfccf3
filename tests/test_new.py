"""`python -m scaffold new`"""

import shutil
import tomllib
from contextlib import closing

import pytest
import yaml
from gymnasium.spaces import Discrete

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.survey import play_randomly
from masked_rnn.errors import EnvError, UserError
from masked_rnn.settings import load_settings
from scaffold.__main__ import main
from scaffold.inspection import inspect_env
from scaffold.template import WITHOUT_NETWORK

import habits
from games import Hunt
from helpers import ENVS, GAMES, ROOT, TABLES, command, long_but, metrics, sets

ONE_COPY = "train.envs_per_worker=1"  # which is quicker to inspect
SB3 = "sb3_contrib.common.envs:InvalidActionEnv"
SB3_KWARGS = {
    "Discrete": ["env.kwargs.dim=9", "env.kwargs.n_invalid_actions=5"],
    "MultiDiscrete": ["env.kwargs.dims=[4,5]", "env.kwargs.n_invalid_actions=2"],
    "MultiBinary": ["env.kwargs.dims=5", "env.kwargs.n_invalid_actions=2"],
}
THIRD_PARTY = {
    "Taxi-v3": ([], {"mask": "info", "empty_mask": "error"}),
    **{SB3 + kind: (kwargs, {"mask": "method"}) for kind, kwargs in SB3_KWARGS.items()},
    "ray.rllib.examples.envs.classes.action_mask_env:ActionMaskEnv": (
        [],
        {"mask": "observation", "empty_mask": "end_episode"},
    ),
    "MiniGrid-MemoryS7-v0": (
        [],
        {"mask": "none", "obs_key": "image", "branch_keys": ["direction"]},
    ),
}


def new(folder, *arguments, status=0):
    assert main(["new", str(folder), "--data", "project_name=my-agent", *arguments]) == status
    return tomllib.loads((folder / "config.toml").read_text()) if status == 0 else None


@pytest.mark.slow
@pytest.mark.parametrize("env_id", long_but(THIRD_PARTY, SB3 + "MultiDiscrete"))
def test_an_untouched_third_party_env_trains(tmp_path, env_id):
    settings, expected = THIRD_PARTY[env_id]
    assert expected.items() <= new(tmp_path, "--env", env_id, *sets(*settings))["env"].items()
    command(tmp_path, "train", "--steps", "2k", "--out", "run")
    assert not any(row["illegal_actions"] for row in metrics(tmp_path / "run"))


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("Sloppy", [], {"obs_key": "real_obs", "mask_key": "legal", "branch_keys": []}),
        ("Lookup", [], {"obs_key": 'the "eye"', "branch_keys": ["{{ clock }}"], "mask": "info"}),
        ("Toy", ["env.kwargs.key=erlaubt", "env.mask_key=erlaubt"], {"mask": "observation"}),
        ("Toy", ["env.kwargs.actions=box"], {"mask": "auto", "kwargs": {"actions": "box"}}),
        ("Sparse", ["env.kwargs.secret=true", 'env.critic_keys=["secret"]'], {"branch_keys": []}),
        ("Toy", ["env.kwargs.fault=outside"], {"check_bounds": False}),
    ],
)
def test_it_works_out_and_shows_what_the_env_needs(tmp_path, capsys, name, settings, expected):
    config = new(tmp_path, "--env", f"{ENVS}:{name}", *sets(*settings))
    assert expected.items() <= config["env"].items()
    assert "action_space = " in capsys.readouterr().out
    assert "# Keyword arguments" in (tmp_path / "config.toml").read_text()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Lists", {"env.mask_key": "valid_actions", "env.mask_format": "indices"}),
        ("Nests", {"env.obs_key": "player", "env.mask_key": ["player", "actions_mask"]}),
        ("PadsItsMask", {"env.mask": "info", "env.mask_format": "flags"}),
        ("Packs", {"env.empty_mask": "end_episode"}),
        ("Planner", {"env.mask": "method", "env.empty_mask": "error"}),
        ("Locked", {"train.envs_per_worker": 1}),
        ("with_tuple_keys", {"env.obs_key": [[0, 1]], "env.branch_keys": [[[1, 0]]]}),
    ],
)
def test_what_it_writes_plays_on_every_copy(tmp_path, monkeypatch, name, expected):
    monkeypatch.setattr("scaffold.inspection._SECONDS", 600)  # however busy the machine is
    config = new(tmp_path, "--env", f"habits:{name}")
    written = {f"{table}.{k}": v for table, keys in config.items() for k, v in keys.items()}
    assert expected.items() <= written.items()
    settings = load_settings(WITHOUT_NETWORK, tmp_path / "config.toml")
    for seed in range(settings.train.envs_per_worker):
        with closing(CanonicalEnv(settings)) as env:
            outcomes = play_randomly(env, 100, seed)
            assert any(outcome.episodes for outcome in list(outcomes))


def test_a_mask_that_reset_forgets_is_not_passed_over(tmp_path, capsys):
    new(tmp_path, "--env", "habits:MasksLate", status=2)
    assert "but reset() does not" in capsys.readouterr().err
    new(tmp_path, "--env", "habits:MasksLate", "--set", "env.mask=none")


def test_it_proposes_the_numbers_that_episodes_end_with(tmp_path):
    proposed = new(tmp_path / "a", "--env", "habits:Reports")["env"]["info_keys"]
    assert proposed == ["paid", ["costs", "fuel"], "won", "clock"]
    given = new(tmp_path / "b", "--env", "habits:Reports", "--set", "env.info_keys=[]")
    assert given["env"]["info_keys"] == []


def test_it_warns_of_quantities_that_are_declared_as_categories(tmp_path, capsys):
    new(tmp_path, "--env", "habits:with_many_categories")
    assert "as a Box" in "".join(capsys.readouterr())


def test_an_env_in_the_working_folder_is_found_from_the_project(tmp_path, monkeypatch):
    (tmp_path / "arcade").mkdir()
    (tmp_path / "arcade/__init__.py").write_text("")
    (tmp_path / "arcade/entry.py").write_text("from .rules import Toy")
    shutil.copy(ENVS, tmp_path / "arcade/rules.py")
    monkeypatch.chdir(tmp_path)
    new(tmp_path / "project", "--env", "arcade.entry:Toy")
    assert "No faults" in command(tmp_path / "project", "check").stdout


def test_answers_as_people_type_them(tmp_path):
    pairs = ["framework=tf", "recurrent=LSTM", "action_space=MultiDiscrete", "branch_keys=a, b"]
    new(tmp_path / "a", *(f"--data={pair}" for pair in pairs))
    answers = yaml.safe_load((tmp_path / "a/.copier-answers.yml").read_text())
    names = ["framework", "recurrent", "action_space", "branch_keys"]
    assert [answers[name] for name in names] == ["tensorflow", "lstm", "multi_discrete", ["a", "b"]]
    new(tmp_path / "b", "--data", "framework=PyTorch")
    assert "framework: torch" in (tmp_path / "b/.copier-answers.yml").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--data", "recurrent=lstn"], "Did you mean lstm?"),
        (["--data", "framwork=tf"], "Did you mean framework?"),
        (["--data", "branches=flase"], "Did you mean false?"),
        (["--data", "gru"], "QUESTION=ANSWER"),
        (["--data", "project_name=numpy"], "would shadow"),
        (["--data", "branch_keys=[a"], "must be a list"),
        (["--set", "train.stepz=5"], "train.steps"),
        (["--env", "Taxy-v3"], "Did you mean Taxi-v3?"),
        (["--env", f"{ENVS}:TwoPlayers"], "reset() failed"),
        (["--env", "open_spiel:kuhn_poker", "--data", "framework=tf"], "needs framework=torch"),
        (["--env", f"{GAMES}:Scripted", "--set", "env.kwargs.fault=nan c"], "for c: "),
        (["--env", f"{GAMES}:Scripted", "--set", "env.kwargs.fault=empty b"], "dead_end_reward"),
        (["--env", "habits:the_only_one"], "very same object"),
        (["--env", "habits:Fails", "--set", "env.kwargs.how=exits"], "sys.exit"),
        (["--env", "habits:PadsItsMask", "--set", "env.kwargs.sizes=[2,5]"], "per_axis"),
        (["--env", f"{ENVS}:Toy", "--set", "env.kwargs.actions=text"], "Text action spaces"),
        (["--env", f"{ENVS}:Toy", "--set", "env.kwargs.fault=a nan"], "NaN"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(tmp_path, capsys, arguments, words):
    new(tmp_path / "project", *arguments, status=2)
    assert words in capsys.readouterr().err
    assert not (tmp_path / "project").exists()


@pytest.mark.parametrize(
    ("env", "expected", "words"),
    [
        (["pettingzoo:classic/connect_four-v3"], {"obs_key": "observation"}, "[dev,pettingzoo]"),
        (["open_spiel:kuhn_poker", "--set=env.kwargs.players=3"], {}, "[dev,open-spiel]"),
        ([f"{GAMES}:Relay"], {"mask": "auto"}, "c: one policy"),
        ([f"{GAMES}:Pairs"], {}, "north + south against east + west"),
        (
            [f"{GAMES}:Scripted", *sets("env.kwargs.fault=empty b", "env.dead_end_reward=-1")],
            {"empty_mask": "end_episode"},
            "a, b: one policy",  # the episode ends before c joins
        ),
    ],
)
def test_it_recognises_a_game(tmp_path, capsys, env, expected, words):
    config = new(tmp_path, "--env", *env)
    assert "players" in config and expected.items() <= config["env"].items()
    assert words in capsys.readouterr().out


class ListsItsMoves(Hunt):
    """The second player alone has a mask, as a list under a name of its own."""

    def reset(self, seed=None, options=None):
        return super().reset()[0], {"b": {"legal_moves": [0, 2, 5]}}

    def step(self, actions):
        assert actions["b"] in (0, 2, 5)
        return *super().step(actions)[:4], {"b": {"legal_moves": [0, 2, 5]}}

    def action_space(self, agent):
        return Discrete(8 if agent == "b" else 3)


def test_a_mask_is_found_for_any_player_who_is_due():
    found = inspect_env(f"{__name__}:ListsItsMoves", {}, {})
    assert found.answers["mask_key"] == "legal_moves"
    assert found.settings["env.mask_format"] == "indices" and "env.mask" not in found.settings


def test_a_cure_is_not_chosen_by_the_words_of_a_fault(monkeypatch):
    failures = []

    def fail(env):
        failures.append(env)
        raise ValueError("see env.check_bounds and env.empty_mask")

    monkeypatch.setattr(habits.Fails, "fail", fail)
    monkeypatch.setattr("scaffold.mask_search._STEPS", 0)
    with pytest.raises(EnvError):
        inspect_env("habits:Fails", {}, {"env.kwargs.after": 2})
    assert len(failures) == 1


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    new(tmp_path, status=2)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr("scaffold.inspection._STEPS", 64)
    monkeypatch.setattr("scaffold.played._STEPS", 200)


PICKED = {"set_keys": ["x"], "pick_from": "x"}


@pytest.mark.parametrize(
    ("kind", "actions", "mask", "expected"),
    [
        ("board", 7, "used up", {}),
        ("window", 7, "used up", {}),
        ("scaled window", 4, "open", {}),
        ("full", 4, "used up", {}),
        ("motion", 4, "used up", {}),
        ("ego first", 7, "rows", {}),
        ("tour", 6, "used up", {}),
        ("padded", 7, "no-op first", PICKED | {"pick_offset": 1}),
        ("full", 7, "no-op first", {}),
        ("padded", 19, "open", {}),
        ("full", 6, "used up", PICKED),
        ("full", 6, "open", {}),
        ("full", 7, "rows", {}),
        ("full", 7, "rows, feature", PICKED),
        ("full", 6, "open, feature", PICKED),
        ("full", 7, "used up, place", {}),
        ("padded", 7, "rows, place", {}),
        ("queue", 7, "used up", {}),
        ("padded", 4, "used up", {}),
        ("shuffled", 4, "used up", {"set_keys": ["x"]}),
        ("beside", 7, "rows", PICKED),
        ("busy", 7, "rows, feature", PICKED | {"set_columns": {"x": ["occupied"]}}),
        (
            "flagged",
            7,
            "rows",
            PICKED | {"present_keys": {"x": "is_valid"}, "set_columns": {"x": ["cost"]}},
        ),
        (
            "columns",
            7,
            "used up",
            {"set_keys": ["price"], "pick_from": "price", "set_columns": {"price": ["size"]}},
        ),
    ],
)
def test_tables_are_told_from_what_only_has_their_shape(brief, kind, actions, mask, expected):
    mask, _, pays = mask.partition(", ")
    settings = {"env.kwargs": {"kind": kind, "actions": actions, "mask": mask, "pays": pays}}
    found = inspect_env(f"{TABLES}:Shaped", {"mask_key": "action_mask"}, settings).settings
    names = "set_keys", "pick_from", "pick_offset", "present_keys", "set_columns"
    assert {name: found[f"env.{name}"] for name in names if f"env.{name}" in found} == expected


def test_a_further_choice_that_is_used_up_like_a_row_could_stand_at_either_end(brief):
    settings = {"env.kwargs": {"kind": "full", "actions": 7, "mask": "used up"}}
    with pytest.raises(UserError, match="(?s)pick_offset=0.*pick_offset=1"):
        inspect_env(f"{TABLES}:Shaped", {"mask_key": "action_mask"}, settings)


@pytest.mark.parametrize(
    ("jobs", "vans", "action", "loads", "expected"),
    [
        (8, 0, [10, "jobs"], True, {"1": "jobs"}),
        (8, 0, [8, "jobs"], True, {"1": "jobs"}),
        (10, 8, ["jobs", "vans"], True, {"0": "jobs", "1": "vans"}),
        (8, 10, ["jobs", "vans"], True, {"0": "jobs", "1": "vans"}),
        (10, 8, ["jobs", "vans"], False, {"0": "jobs"}),
        (8, 8, ["vans", "jobs"], True, {"0": "vans", "1": "jobs"}),
        (8, 8, ["vans", "jobs"], False, None),
        (12, 3, ["jobs", 2], True, {"0": "jobs"}),
    ],
)
def test_each_axis_picks_from_its_own_table_or_in_doubt_from_none(
    brief, jobs, vans, action, loads, expected
):
    kwargs = {"jobs": jobs, "vans": vans, "action": action, "loads": loads}
    found = inspect_env(f"{TABLES}:Shop", {}, {"env.kwargs": kwargs})
    assert found.settings.get("env.pick_from") == expected
    if expected:
        assert sorted(found.settings["env.set_keys"]) == sorted(expected.values())
        assert found.settings["env.set_columns"] == {"jobs": ["done"]}
    flat = [notice for notice in found.notices if "is flattened" in notice]
    assert len(flat) == 1 + bool(vans) - len(expected or ())


def test_the_set_and_the_pick_of_the_manuals_env_are_found_and_shown(brief, tmp_path, capsys):
    env = "--env", f"{ROOT}/gallery/dispatching/dispatch.py:DispatchEnv", *sets(ONE_COPY)
    found = new(tmp_path / "new", *env)
    assert (found["env"]["pick_from"], found["model"]["core"]) == ("jobs", "lstm")
    assert "action picks a row of observation['jobs']" in capsys.readouterr().out
    given = new(tmp_path / "pick", *env, *sets("env.pick_from=jobs", "train.lr=0.01"))
    assert (given["env"]["set_keys"], given["train"]["lr"]) == (["jobs"], 0.01)
    flat = new(tmp_path / "off", *env, "--set=env.set_keys=[]")
    assert (flat["env"]["pick_from"], flat["model"]["core"]) == ("", "hybrid")
    assert not new(tmp_path / "old", *env, "--data=api_stack=old")["env"]["set_keys"]


def test_the_order_of_parts_is_found_and_the_old_stack_refuses_them(brief, tmp_path, capsys):
    env = (
        "--env",
        f"{TABLES}:Puzzle",
        *sets(
            "env.kwargs.plan=1",
            'env.set_keys=["jobs","vans"]',
            "env.present_keys.vans=on_duty",
            ONE_COPY,
        ),
    )
    found = new(tmp_path / "new", *env)["env"]
    order = ["job", ["inner", "van"], ["pair", 0], "gears"]
    assert [part for part in found["action_order"] if part in order] == order
    for refused in (env, ["--env", f"{TABLES}:Cells"], ["--data=action_space=pick"]):
        new(tmp_path / "old", *refused, "--data=framework=tf", status=2)
        assert "needs torch on RLlib's new API stack" in capsys.readouterr().err


def test_an_env_whose_unwrapped_is_of_another_kind(tmp_path):
    assert new(tmp_path, "--env", f"{TABLES}:Behind")["train"]["envs_per_worker"] == "auto"


def test_flags_of_the_wrong_shape_are_not_taken_for_a_list(tmp_path, capsys):
    new(tmp_path, "--env", f"{TABLES}:with_a_mask_of", "--set=env.kwargs.shape=[5,3]", status=2)
    assert "(3, 5) to depend on action['op']" in capsys.readouterr().err


def test_a_cores_options_are_judged_by_the_core_that_the_answers_choose(tmp_path, capsys):
    options = "--env", "CartPole-v1", "--set=model.core_options.traces=8"
    assert new(tmp_path / "default", *options)["model"]["core_options"] == {"traces": 8}
    new(tmp_path / "gru", *options, "--data=recurrent=gru", status=2)
    assert "nothing for the core 'gru'" in capsys.readouterr().err
