"""`evaluate` on other instances, against a baseline, into a spreadsheet and as a video."""

import csv
import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
from PIL import Image, ImageSequence

import habits
from helpers import ROOT, sets
from policies import (
    store_policy,
)

KEYS = {"env.info_keys": ["paid", ["costs", "fuel"], "won", "label"]}


@pytest.fixture
def evaluate(cli, tmp_path):
    """Gives the result, the rows of the episodes and the notes."""
    store_policy(tmp_path, "habits:Reports", KEYS)

    def evaluate(*options, episodes=20):
        file = tmp_path / "episodes.csv"
        output = cli(
            "evaluate",
            tmp_path,
            "--json",
            "--episodes",
            episodes,
            "--episodes-file",
            file,
            *options,
        )
        with file.open(newline="", encoding="utf-8") as lines:
            return json.loads(output.out), list(csv.DictReader(lines)), output.err

    return evaluate


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def t_interval(values):
    return pytest.approx(list(scipy.stats.ttest_1samp(values, 0).confidence_interval()))


def test_the_figures_are_those_of_the_episodes(evaluate):
    result, rows, _ = evaluate()
    returns = column(rows, "return")
    assert len(set(returns)) == 20 and result["return_ci"] == t_interval(returns)
    assert returns == pytest.approx(column(rows, "info/paid") + column(rows, "info/costs/fuel"))
    for name in ("info/paid", "info/costs/fuel", "info/won"):
        assert result[name] == pytest.approx(column(rows, name).mean())
    assert evaluate(episodes=1)[0]["return_ci"] is None


@pytest.mark.parametrize("env", ["Reports", "Gambles"])
@pytest.mark.parametrize("options", [[], ["--sample"]])
def test_playing_many_at_once_changes_no_episode(evaluate, env, options):
    def rows(copies, episodes):
        settings = sets(f"env.id=habits:{env}", f"train.envs_per_worker={copies}")
        return evaluate(*settings, "--baseline", "random", *options, episodes=episodes)[1]

    assert rows(1, 9) == rows(4, 9) == rows(32, 12)[:9]


@pytest.mark.parametrize(("copies", "episodes"), [(32, 20), (1, 7), (32, 2)])
def test_each_player_goes_through_an_envs_own_list_from_its_start(evaluate, copies, episodes):
    settings = sets("env.id=habits:GoesThroughAList", f"train.envs_per_worker={copies}")
    _, rows, _ = evaluate(*settings, "--baseline", "random", episodes=episodes)
    for name in ("return", "baseline/return"):
        assert column(rows, name).tolist() == list(range(episodes))


def test_a_baseline_plays_the_same_instances_and_the_difference_is_paired(evaluate):
    result, rows, notes = evaluate("--baseline", "habits:echo_rule")
    assert (column(rows, "info/costs/fuel") == column(rows, "baseline/info/costs/fuel")).all()
    baseline, difference = result.pop("baseline"), result.pop("difference")
    assert baseline.keys() == result.keys() and baseline["info/paid"] == 500
    gaps = column(rows, "info/paid") - 500
    assert difference["return_mean"] == pytest.approx(gaps.mean()) and "differently" not in notes
    assert difference["return_ci"] == t_interval(gaps)


def test_a_random_baseline_is_legal_and_a_rules_illegal_actions_are_counted(evaluate, tmp_path):
    habits.Echo.illegal = 0
    assert evaluate("--baseline", "random")[0]["baseline"]["illegal_actions"] == 0
    assert habits.Echo.illegal == 0
    (tmp_path / "rules.py").write_text("def third(obs, info): return 2")
    result = evaluate("--baseline", f"{tmp_path}/rules.py:third")[0]
    assert result["baseline"]["illegal_actions"] == habits.Echo.illegal > 0


class Counts:
    def __init__(self):
        self.calls = 0

    def __call__(self, obs, info):
        assert self.calls == info["clock"]
        self.calls += 1
        return int(obs[0])


def test_each_episode_gets_a_new_instance_of_a_class(evaluate):
    assert evaluate("--baseline", f"{__name__}:Counts")[0]["baseline"]["info/paid"] == 500


def test_other_instances_and_an_env_file_that_has_moved(evaluate, tmp_path):
    moved = shutil.copy(ROOT / "tests/habits.py", tmp_path / "moved.py")
    assert evaluate("--env", f"{moved}:Reports")[0] == evaluate()[0]
    assert evaluate(*sets("env.kwargs.length=8"))[0]["length_mean"] == 8


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        *((text, f"'{text}") for text in ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", "007", "3-4"]),
        ('late, "ö"\n=1', 'late, "ö"\n=1'),
    ],
)
def test_text_stays_text_in_a_spreadsheet(evaluate, label, cell):
    _, rows, _ = evaluate(*sets(f"env.kwargs.label={json.dumps(label)}"), episodes=6)
    assert {row["info/label"] for row in rows} == {cell}
    assert column(rows, "return").min() < 0  # a number gains no mark


def test_a_video_has_a_frame_for_each_step_and_changes_no_result(evaluate, tmp_path):
    assert evaluate("--video", tmp_path / "a.gif")[0] == evaluate()[0]
    with Image.open(tmp_path / "a.gif") as gif:
        shades = [frame.convert("L").getpixel((0, 0)) for frame in ImageSequence.Iterator(gif)]
        assert (shades, gif.size, gif.info["duration"]) == ([*range(0, 240, 40)], (12, 8), 200)


def test_an_env_that_renders_text_gives_a_transcript(evaluate, tmp_path, monkeypatch):
    monkeypatch.setattr(habits.Reports, "metadata", {"render_modes": ["ansi"]})
    assert "a.txt" in evaluate("--video", tmp_path / "a.gif")[2]
    assert (tmp_path / "a.txt").read_text(encoding="utf-8").count("✓") == 6
    assert not (tmp_path / "a.gif").exists()


class RendersUnasked(habits.Reports):
    def __init__(self):
        super().__init__(render_mode="ansi")
        self.metadata = {"render_modes": ["rgb_array"]}


def test_an_env_that_takes_no_render_mode_is_recorded_as_it_renders(evaluate, tmp_path):
    evaluate("--env", f"{__name__}:RendersUnasked", "--video", tmp_path / "a.gif")
    assert "✓" in (tmp_path / "a.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--video", "a.gif", "--env", "habits:Echo"], "renders neither"),
        (["--video", "a.mp4"], "ends in .gif"),
        (["--episodes-file", "config.toml"], "ends in .csv"),
        (["--best"], "eval.every_steps"),
        (["--set", "eval.kwargs.length=3"], "env.kwargs.KEY"),
        (["--baseline", ""], "module:callable"),
        (["--baseline", "greedy"], "module:callable"),
        (["--baseline", "habits:echo_rul"], "Did you mean echo_rule"),
        (["--baseline", "math:sqrt"], "called with (obs, info)"),
        (["--baseline", "builtins:print"], "outside the action space"),
        (["--set", "model.core=gru"], "model.core cannot change"),
        (
            ["--env", "CartPole-v1"],
            "action with choices (3,), and now has action with choices (2,)",
        ),
        (["--set", 'env.info_keys=["action_mask"]', "--env", "habits:Echo"], "must be one number"),
    ],
)
def test_what_cannot_work_is_refused(cli, tmp_path, options, words):
    store_policy(tmp_path, "habits:Reports")
    assert words in cli("evaluate", tmp_path, *options, status=2).err


def test_a_key_that_info_lacks_is_named_and_unknown(evaluate):
    result, _, notes = evaluate(*sets('env.info_keys=["payd"]'))
    assert result["info/payd"] is None and "Did you mean paid" in notes


class Hides(gym.Wrapper):
    """With a part for the critic. It `lacks` that in its observations, or in its space too."""

    def __init__(self, lacks=""):
        super().__init__(habits.Echo())
        parts = {"seen": self.env.observation_space, "secret": gym.spaces.Box(0, 1, (3, 2))}
        if lacks == "space":
            del parts["secret"]
        self.observation_space = gym.spaces.Dict(observations=gym.spaces.Dict(parts))
        self.more = {} if lacks else {"secret": np.ones((3, 2), np.float32)}

    def reset(self, **given):
        seen, info = self.env.reset(**given)
        return {"observations": {"seen": seen} | self.more}, info

    def step(self, action):
        seen, *rest = self.env.step(action)
        return {"observations": {"seen": seen} | self.more}, *rest


@pytest.mark.parametrize("is_set", [False, True])
def test_the_env_may_lack_what_only_the_critic_reads(cli, tmp_path, is_set):
    keys = [["observations", "secret"]]
    more = {"env.critic_keys": keys, "env.set_keys": keys * is_set}
    store_policy(tmp_path, f"{__name__}:Hides", more)
    options = ([], *(sets(f"env.kwargs.lacks={what}") for what in ("space", "observation")))
    assert len({cli("evaluate", tmp_path, "--episodes", 5, *own).out for own in options}) == 1
