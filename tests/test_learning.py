"""The defaults learn. Each test trains until the threshold or the budget, then plays the policy."""

import itertools
import json

import pytest

from benchmarks import defaults

from helpers import BACK_ENDS, ENVS, ROOT, TABLES, command, generate, metrics, python, sets

pytestmark = pytest.mark.long

DEFAULT_CORE = {"recurrent": "hybrid"}
LOOKUP = [f"env.id={ENVS}:Lookup", 'env.obs_key=the "eye"', 'env.branch_keys=["{{ clock }}"]']

# As `train`, but it stops once a training return is clear of the threshold, to save time.
UNTIL = """
import signal, sys
from masked_rnn.storage.metrics import History
from my_agent.__main__ import main

append = History.append

def append_then_decide(self, row):
    append(self, row)
    if (row["return_mean"] or -1e9) >= float(sys.argv[1]):
        signal.raise_signal(signal.SIGTERM)

History.append = append_then_decide
sys.exit(main(sys.argv[2:]) % 143)
"""


@pytest.fixture
def project(project_for):
    return project_for("torch-new", **DEFAULT_CORE)


def learn(project, run, settings, budget, stop_at):
    python(
        project,
        "-c",
        UNTIL,
        stop_at,
        "train",
        "--out",
        run,
        "--steps",
        budget - 4096,
        *sets(*settings),
    )
    result = json.loads(
        command(project, "evaluate", run, "--sample", "--json", "--episodes", 300).stdout
    )
    last = metrics(run)[-1]
    print(
        f"RESULT {result['return_mean']:.3g} after {last['steps']} steps, {last['seconds']:.0f} s"
    )
    assert result["illegal_actions"] == 0 and last["steps"] <= budget
    return result["return_mean"]


@pytest.mark.parametrize(
    ("env_id", "mask", "threshold"),
    [
        ("Taxi-v3", "auto", 7.0),
        ("popgym-RepeatPreviousEasy-v0", "none", 0.9),
        ("popgym-PositionOnlyCartPoleEasy-v0", "none", 0.9),
    ],
)
def test_real_envs_after_the_whole_budget(project, tmp_path, env_id, mask, threshold):
    assert (
        learn(project, tmp_path, [f"env.id={env_id}", f"env.mask={mask}"], 500_000, 1e9)
        >= threshold
    )


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("core", ["lstm", "gru", "attention", "ffm", "hybrid"])
def test_ppo_learns_the_stub_and_keeps_it(project_for, tmp_path, back_end, core):
    assert learn(project_for(back_end), tmp_path, [f"model.core={core}"], 150_000, 1e9) >= 0.9
    returns = [row["return_mean"] for row in metrics(tmp_path)]
    since = list(itertools.dropwhile(lambda mean: mean < 0.95, returns))
    print(f"RESULT the lowest since 0.95 is {min(since):.3g}")
    assert min(since) >= 0.85


def popgym(task, *settings):
    return [f"env.id=popgym-{task}-v0", "env.mask=none", *settings]


@pytest.mark.parametrize("seed", range(5))
def test_attention_repeats_in_every_seed(project, tmp_path, seed):
    settings = popgym("RepeatPreviousEasy", "model.core=attention", f"train.seed={seed}")
    assert learn(project, tmp_path, settings, 200_000, 1e9) >= 0.95


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("task", "threshold"), [("Medium", 0.95), ("Hard", 0.85)])
def test_ffm_repeats_after_a_long_delay(tmp_path, task, threshold, seed):
    project = generate(tmp_path, recurrent="ffm")
    settings = popgym(f"RepeatPrevious{task}", f"train.seed={seed}")
    assert learn(project, tmp_path / "run", settings, 1_000_000, 1e9) >= threshold


def test_ffm_counts(tmp_path):
    project = generate(tmp_path, recurrent="ffm")
    settings = popgym("CountRecallEasy", "train.gamma=0.5")
    assert learn(project, tmp_path / "run", settings, 600_000, 1e9) > 0


def test_a_gru_keeps_the_first_card(project, tmp_path):
    settings = popgym("RepeatFirstMedium", "model.core=gru", "train.gamma=0.5")
    assert learn(project, tmp_path, settings, 600_000, 0.9) > 0.5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "name",
    [
        "LateReward",
        "RepeatPreviousMedium",
        "RepeatFirstMedium",
        "PositionOnlyCartPoleEasy",
        "MiniGrid",
    ],
)
def test_one_set_of_defaults_learns_every_kind_of_task(name, seed):
    task = defaults.TASKS[name]
    assert defaults.result_of(task, seed)["return"] >= task.threshold


def test_ffm_learns_taxi(project, tmp_path):
    assert learn(project, tmp_path, ["env.id=Taxi-v3", "model.core=ffm"], 500_000, 1e9) >= 7


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("algorithm", ["appo", "impala"])
def test_vtrace_on_the_stub(project_for, tmp_path, back_end, algorithm):
    project = project_for(back_end, **DEFAULT_CORE)
    assert learn(project, tmp_path, [f"train.algorithm={algorithm}"], 300_000, 0.96) >= 0.9


def test_no_core_stays_at_chance_even_with_the_previous_action(project, tmp_path):
    settings = ["model.core=none", "model.prev_action=true", "model.prev_reward=true"]
    assert learn(project, tmp_path, settings, 150_000, 0.96) == pytest.approx(1 / 3, abs=0.08)


@pytest.mark.parametrize("action_space", ["multi_discrete", "box"])
def test_the_other_stubs_with_branches(tmp_path, action_space):
    project = generate(tmp_path, action_space=action_space, branches=True, **DEFAULT_CORE)
    assert learn(project, tmp_path / "run", [], 150_000, 0.96) >= 0.9


@pytest.mark.parametrize("core", ["lstm", "gru", "attention", "hybrid"])
def test_images_nested_spaces_and_odd_keys_after_the_whole_budget(project, tmp_path, core):
    assert learn(project, tmp_path, [*LOOKUP, f"model.core={core}"], 150_000, 1e9) >= 0.9


@pytest.mark.parametrize("reward", [1e-6, 1e6])
def test_any_scale_of_rewards_and_observations(project, tmp_path, reward):
    settings = [f"env.id={ENVS}:Scaled", f"env.kwargs.reward={reward}", "env.mask=none"]
    assert learn(project, tmp_path, settings, 150_000, 0.96 * reward) >= 0.9 * reward


@pytest.mark.parametrize("by", ["pixel", "rare", "offset", "shared"])
def test_no_signal_is_lost_on_the_way_to_the_network(project, tmp_path, by):
    learn(project, tmp_path, [f"env.id={ENVS}:Tell", f"env.kwargs.by={by}"], 150_000, 19.5)
    assert metrics(tmp_path)[-1]["return_mean"] >= 19


@pytest.mark.parametrize("action_space", ["pick", "composite"])
def test_the_stubs_of_the_new_stack(tmp_path, action_space):
    project = generate(tmp_path, action_space=action_space, **DEFAULT_CORE)
    assert learn(project, tmp_path / "run", [], 150_000, 0.96) >= 0.9


def from_env(folder, env, steps, *settings):
    """Trains as `scaffold new` proposes, and gives a function that evaluates."""
    python(
        ROOT,
        "-m",
        "scaffold",
        "new",
        folder,
        "--data=project_name=my-agent",
        "--env",
        env,
        *settings,
    )
    command(folder, "train", "--out", "run", "--steps", steps, timeout=3600)
    assert not any(row["illegal_actions"] for row in metrics(folder / "run"))

    def evaluate(*options):
        result = json.loads(
            command(folder, "evaluate", "run", "--json", "--episodes=200", *options).stdout
        )
        print(f"RESULT {options} {result} after {metrics(folder / 'run')[-1]['seconds']:.0f} s")
        assert result["illegal_actions"] == 0
        return result

    return evaluate


@pytest.mark.parametrize(
    ("name", "steps", "episodes"),
    [("Minesweeper-v0", 300_000, 2000), ("Tetris-v0", 60_000, 200), ("Knapsack-v1", 60_000, 200)],
)
def test_jumanji_beats_random_legal_play(tmp_path, name, steps, episodes):
    evaluate = from_env(
        tmp_path,
        f"{TABLES}:jumanji",
        steps,
        f"--set=env.kwargs.name={name}",
        "--set=train.envs_per_worker=8",
    )
    assert evaluate("--baseline=random", f"--episodes={episodes}")["difference"]["return_ci"][0] > 0


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Queue", []),
        ("Waiting", []),
        ("Feeder", []),
        ("Feeder", ["env.kwargs.dense=true"]),
        ("Several", []),
    ],
)
def test_lists_graphs_and_picks_as_people_write_them(tmp_path, env, settings):
    evaluate = from_env(tmp_path, f"{ROOT}/tests/routes.py:{env}", 150_000, *sets(*settings))
    assert evaluate()["return_mean"] >= 0.9
    python(tmp_path, "-m", "pytest", "-q")
    if env in ("Queue", "Feeder"):
        assert evaluate(*sets("env.kwargs.most=29", "env.kwargs.choices=30"))["return_mean"] >= 0.8


def test_dispatching_also_with_more_rows(tmp_path):
    file = ROOT / "gallery/dispatching/dispatch.py"
    evaluate = from_env(tmp_path, f"{file}:DispatchEnv", 150_000)
    assert evaluate(f"--baseline={file}:greedy")["return_mean"] >= -17
    larger = evaluate("--set=env.kwargs.slots=50", f"--baseline={file}:greedy")
    assert larger["return_mean"] >= 1.25 * larger["baseline"]["return_mean"]


def test_dispatching_beats_its_rule(tmp_path):
    file = ROOT / "gallery/dispatching/dispatch.py"
    evaluate = from_env(tmp_path, f"{file}:DispatchEnv", 1_000_000)
    result = evaluate(f"--baseline={file}:greedy", "--episodes=2000")  # 200 cannot tell them apart
    assert result["difference"]["return_ci"][0] > 0


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize(
    ("game", "steps", "figure", "low", "high"),
    [
        ("open_spiel:kuhn_poker", 500_000, "exploitability", 0, 0.05),
        ("open_spiel:leduc_poker", 2_000_000, "exploitability", 0, 0.45),
        ("pettingzoo:classic/tictactoe-v3", 500_000, "loss_rate", 0, 0.01),
        ("pettingzoo:classic/connect_four-v3", 1_000_000, "win_rate", 0.95, 1),
    ],
    ids=["kuhn", "leduc", "tic-tac-toe", "connect four"],
)
def test_self_play(project_for, tmp_path, game, steps, figure, low, high, seed):
    result = play_after(project_for("games"), tmp_path, game, steps, seed)
    print(f"RESULT {game}, seed {seed}: {figure} {result[figure]:.3g}")
    assert low <= result[figure] <= high


def test_partners_agree_on_signals(project_for, tmp_path):
    result = play_after(project_for("games"), tmp_path, "open_spiel:lewis_signaling", 60_000)
    assert result["return_mean"] == 1  # with no signals, 1/3


def test_a_speaker_and_a_listener_beat_random_play(project_for, tmp_path):
    """That gets about -43. The run is too short to show that they talk."""
    game = "pettingzoo:mpe/simple_speaker_listener-v4"
    result = play_after(project_for("games"), tmp_path, game, 500_000)
    print(f"RESULT {game}: {result['return_mean']:.3g}")
    assert result["return_mean"] > -20


def test_chess_trains_unchanged(project_for, tmp_path):
    play_after(project_for("games"), tmp_path, "pettingzoo:classic/chess-v6", 4096, episodes=4)


def play_after(project, run, game, steps, seed=0, episodes=1000):
    options = "--steps", steps, "--seed", seed, "--set=eval.every_steps=0"
    command(project, "train", "--env", game, "--out", run, *options, timeout=3600)
    result = json.loads(command(project, "evaluate", run, "--json", "--episodes", episodes).stdout)
    assert not any(row["illegal_actions"] for row in [*metrics(run), result])
    return result


CUE = """
import gymnasium as gym, numpy as np

class Cue(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (4,)), gym.spaces.Discrete(4)

    def __init__(self, shift=0, scale=1.0):
        self.shift, self.scale = shift, scale

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self.show(), {}

    def step(self, action):
        self.clock += 1
        reward = self.scale * (action == (self.cue + self.shift) % 4)
        return self.show(), reward, self.clock == 10, False, {}

    def show(self):
        self.cue = self.np_random.integers(4)
        return np.eye(4, dtype=np.float32)[self.cue]
"""


def test_a_warm_start_with_other_answers_and_smaller_rewards_learns_as_from_scratch(
    project, tmp_path
):
    (tmp_path / "cue.py").write_text(CUE)
    train = "train", "--env", f"{tmp_path / 'cue.py'}:Cue", "--set=env.mask=none", "--out"
    changed = "--steps=30k", *sets("env.kwargs.shift=1", "env.kwargs.scale=0.001")
    command(project, *train, tmp_path / "old")
    command(project, *train, tmp_path / "scratch", *changed)
    command(project, *train, tmp_path / "warm", *changed, "--init-from", tmp_path / "old")
    scratch, warm = (
        [row["return_mean"] for row in metrics(tmp_path / name)] for name in ("scratch", "warm")
    )
    assert warm[-1] > 0.0098 and sum(warm) > 0.95 * sum(scratch)


@pytest.mark.parametrize(
    ("env", "settings", "threshold"),
    [
        ("WaitNeedsNoItem", [], 4.5),  # the best is 5, and never to wait gives 0
        ("HeadOfQueue", [], 18),  # of 20
        ("Trap", ["env.dead_end_reward=-20"], -10.5),  # to arrive costs 10, and the trap 26
    ],
)
def test_envs_that_are_easy_to_misread(tmp_path, env, settings, threshold):
    evaluate = from_env(tmp_path, f"{ROOT}/tests/misread.py:{env}", 60_000, *sets(*settings))
    assert evaluate()["return_mean"] >= threshold
