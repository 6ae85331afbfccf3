"""`python -m gallery.pictures` draws each example's env.png from a real episode, and any solution.png."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pyspiel
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from pettingzoo.classic import connect_four_v3
from popgym.envs.position_only_pendulum import PositionOnlyPendulumEasy
from popgym.envs.repeat_previous import RepeatPreviousEasy

from .case1_tensorflow.env import SlotMachines
from .case2_multidiscrete.env import OrderPicking
from .case3_continuous.env import VANES, Sailing
from .case4_branches.env import Sorting
from .case5_tuple.env import Echo
from .dispatching.dispatch import DispatchEnv, greedy
from .job_shop.env import JobShop
from .minesweeper.env import make_env as make_minesweeper
from .minigrid.env import make_env as make_minigrid
from .tours.env import Tour
from .tours.rules import nearest
from .trading.env import Market

SEEN, PAYS, ILLEGAL, PLAIN = "#cfe5f5", "#bfe8d4", "#f8d3bf", "#eeeeee"


def taxi(axes: Axes) -> None:
    _rendered(axes, gym.make("Taxi-v3", render_mode="rgb_array"), seed=3)


def radio_taxi(axes: Axes) -> None:
    _rendered(axes, gym.make("Taxi-v3", render_mode="rgb_array"), seed=5)


def connect_four(axes: Axes) -> None:
    game = connect_four_v3.env(render_mode="rgb_array")
    game.reset()
    for column in np.random.default_rng(0).integers(7, size=13):
        game.step(column)
    axes.imshow(game.render())


def leduc(axes: Axes) -> None:
    state = pyspiel.load_game("leduc_poker").new_initial_state()
    rows: dict[str, list[str]] = {"own card": [], "turned up": [], "stakes": []}
    # Two cards, a call and a raise, a call, the third card, and then two raises.
    for move in (4, 0, 1, 2, 1, 3, 2, 2, 1):
        if state.current_player() == 0:
            rows["own card"].append("JQK"[state.private_card(0) // 2])
            rows["turned up"].append("JQK"[state.public_card() // 2] if state.round() > 1 else "")
            rows["stakes"].append("{:.0f}:{:.0f}".format(*state.observation_tensor(0)[-2:]))
        state.apply_action(move)
    _timeline(axes, {name: (texts, SEEN) for name, texts in rows.items()})


def dispatching(axes: Axes) -> None:
    observation, info = DispatchEnv(slots=8).reset(seed=3)
    picked = greedy(observation, info)
    for column, name in enumerate(("duration", "slack", "weight", "stress"), 1):
        axes.text(column, -1, name, ha="center", va="center")
        for slot, job in enumerate(observation["jobs"]):
            colour = PAYS if slot == picked else SEEN if job[0] else ILLEGAL
            _box(axes, column, slot, f"{job[column]:.1f}" if job[0] else "", colour, size=10)
    axes.set(xlim=(0.4, 4.6), ylim=(7.6, -1.6))


def trading(axes: Axes) -> None:
    env = Market()
    env.reset(seed=1)
    hold = {"order": 0, "good": 0, "share": [0.0]}
    prices = np.array([env.step(hold)[0]["observations"][:3] for _ in range(50)])
    for line, level in zip(axes.plot(prices), env.levels, strict=False):
        axes.axhline(level, color=line.get_color(), linestyle=":")
    axes.set_axis_on()
    axes.set(xlabel="day", ylabel="price")


def minigrid(axes: Axes) -> None:
    _rendered(axes, make_minigrid(render_mode="rgb_array", tile_size=48), seed=0)


def pendulum(axes: Axes) -> None:
    _rendered(axes, PositionOnlyPendulumEasy(render_mode="rgb_array"), seed=0)
    axes.set(xlim=(100, 400), ylim=(350, 130))


def minesweeper(axes: Axes) -> None:
    env: Any = make_minesweeper()
    env.reset(seed=1)
    safe = np.flatnonzero(env.unwrapped.hidden_grid.ravel() == 0)
    counts = {cell: env.step(cell)[0] for cell in safe[[0, 1, 3, 4, 6]]}
    last = list(counts)[-1]
    for cell in range(16):
        colour = SEEN if cell == last else ILLEGAL if cell in counts else PLAIN
        _box(axes, cell % 4, cell // 4, str(counts.get(cell, "")), colour, size=16)
    _box(axes, 5.4, 0.9, str(counts[last]), SEEN, size=16)
    axes.text(5.4, 0.15, "the observation", ha="center")
    axes.text(5.4, 2.3, "opened cells\nare masked", ha="center", va="center")
    axes.set(xlim=(-0.6, 6.6), ylim=(3.6, -0.6), aspect="equal")


def cores(axes: Axes) -> None:
    env = RepeatPreviousEasy()
    cards = [env.reset(seed=2)[0], *(env.step(0)[0] for _ in range(8))]
    suits = ["♠♦♣♥"[card] for card in cards]
    _timeline(axes, {"sees": (suits, SEEN), "must say": (["", "", "", *suits[:-3]], PAYS)}, 18)


def case1_tensorflow(axes: Axes) -> None:
    env = SlotMachines()
    env.reset(seed=4)
    tried: set[int] = set()
    busy, pulls, paid = [], [], []
    for _ in range(8):
        legal = [machine for machine in range(4) if machine != env.busy]
        known = env.paying in tried and env.paying in legal
        pull = int(env.paying) if known else min(legal, key=tried.__contains__)
        tried.add(pull)
        busy.append("ABCD"[env.busy])
        pulls.append("ABCD"[pull])
        paid.append("yes" if env.step(pull)[1] else "")
    _timeline(axes, {"busy": (busy, ILLEGAL), "pulls": (pulls, SEEN), "paid": (paid, PAYS)})


def case2_multidiscrete(axes: Axes) -> None:
    env = OrderPicking()
    env.reset(seed=1)
    order, blocked = f"{'ABC'[env.order[0]]}{env.order[1] + 1}", []
    for _ in range(6):
        blocked.append("ABC"[env.blocked])
        env.step(np.array([(env.blocked + 1) % 3, 0]))
    rows = {
        "sees": ([order, *[""] * 5], SEEN),
        "blocked": (blocked, ILLEGAL),
        "pays": (["", *[order] * 5], PAYS),
    }
    _timeline(axes, rows)


def case3_continuous(axes: Axes) -> None:
    env = Sailing()
    readings, _ = env.reset(seed=2)
    x, y = np.cos(VANES), np.sin(VANES)
    axes.scatter(x, y, 520, readings, cmap="coolwarm", vmin=-3.5, vmax=3.5)
    for left, up, reading in zip(x, y, readings, strict=True):
        axes.text(left, up, f"{reading:.1f}", ha="center", va="center", size=8)
    wind = 0.6 * np.array([np.cos(env.wind), np.sin(env.wind)])
    axes.annotate("", tuple(wind), tuple(-wind), arrowprops={"width": 3, "color": "0.6"})
    axes.text(0, 0, "hidden wind", ha="center", va="center", backgroundcolor="white")
    axes.set(xlim=(-1.3, 1.3), ylim=(-1.3, 1.3), aspect="equal")


def case4_branches(axes: Axes) -> None:
    env = Sorting()
    observation, _ = env.reset(seed=0)
    task = ["red", "green", "blue"][env.colour]
    _timeline(axes, {"tasks": ([task, *[""] * 5], SEEN), "image": ([""] * 6, PLAIN)}, 11)
    for step in range(6):
        axes.imshow(
            observation["observations"], extent=(step - 0.4, step + 0.4, 1.4, 0.6), zorder=2
        )
        observation = env.step(0)[0]
    axes.set(xlim=(-1.8, 5.6), ylim=(1.6, -1.2))


def case5_tuple(axes: Axes) -> None:
    env = Echo()
    env.reset(seed=next(seed for seed in range(99) if env.reset(seed=seed) and env.pedal))
    hears, jammed, pays = [], [], []
    for step in range(8):
        hears.append("CDEF"[env.notes[step]])
        jammed.append("CDEF"[env.jammed])
        pays.append("CDEF"[env.answer] if step >= 2 else "")
        env.step(env.answer)
    _timeline(axes, {"hears": (hears, SEEN), "jammed": (jammed, ILLEGAL), "pays": (pays, PAYS)})


def job_shop(axes: Axes) -> None:
    machines, durations = JobShop().instance_matrix.transpose(2, 0, 1)
    jobs = np.indices(machines.shape)[0]
    _bars(axes, jobs, durations.cumsum(axis=1) - durations, durations, machines)
    axes.set(xlabel="time of work", ylabel="job")


def job_shop_solution(axes: Axes, info: Mapping[str, Any]) -> None:
    machines, starts, durations = (
        np.array(info[key]) for key in ("machines", "starts", "durations")
    )
    _bars(axes, machines, starts, durations, np.indices(machines.shape)[0])
    axes.set(xlabel="time", ylabel="machine", title=f"makespan {info['makespan']}")


def tours(axes: Axes) -> None:
    (env := Tour()).reset(seed=2**30)
    for _ in range(8):
        env.step(nearest(env))
    axes.scatter(*env.places.T, color="0.4")
    axes.plot(*env.places[env.order].T, "o-", color="#0072B2")
    axes.set(aspect="equal")


def tours_solution(axes: Axes, info: Mapping[str, Any]) -> None:
    axes.plot(*np.array([*info["route"], info["route"][0]]).T, "o-", color="#0072B2")
    axes.set(aspect="equal", title=f"length {info['length']:.3f}")


def _bars(axes: Axes, rows: Any, starts: Any, lengths: Any, kinds: Any) -> None:
    colours = colormaps["tab20"](kinds.ravel())
    axes.barh(
        rows.ravel(),
        lengths.ravel(),
        left=starts.ravel(),
        color=colours,
        edgecolor="white",
        linewidth=0.3,
    )
    axes.set_axis_on()
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params("y", integer=True)
    axes.invert_yaxis()


def _rendered(axes: Axes, env: Any, seed: int) -> None:
    env.reset(seed=seed)
    axes.imshow(env.render())


def _timeline(axes: Axes, rows: Mapping[str, tuple[Sequence[str], str]], size: int = 12) -> None:
    for row, (name, (texts, colour)) in enumerate(rows.items()):
        axes.text(-0.65, row, name, ha="right", va="center")
        for step, text in enumerate(texts):
            _box(axes, step, row, text, colour if text else PLAIN, size)
    for step in range(len(texts)):
        axes.text(step, -0.65, str(step), ha="center", color="0.4")
    axes.text(-0.65, -0.65, "step", ha="right", color="0.4")
    axes.set(xlim=(-2.3, len(texts) - 0.4), ylim=(len(rows) - 0.4, -1.2), aspect="equal")


def _box(axes: Axes, x: float, y: float, text: str, colour: str, size: int) -> None:
    axes.add_patch(Rectangle((x - 0.46, y - 0.46), 0.92, 0.92, color=colour))
    axes.text(x, y, text, ha="center", va="center", size=size)


def _save(draw: Callable[[Axes], None], file: Path, width: float = 4.8) -> None:
    figure = Figure(figsize=(width, 3.2), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    draw(axes)
    figure.savefig(file, bbox_inches="tight")


def main() -> None:
    for folder in (file.parent for file in Path(__file__).parent.glob("*/example.yml")):
        _save(globals()[folder.name], folder / "env.png")
        if draw := globals().get(f"{folder.name}_solution"):
            first, *_ = json.loads((folder / "results.json").read_bytes())["variants"].values()
            _save(partial(draw, info=first["runs"][0]["solution"]), folder / "solution.png", 8)


if __name__ == "__main__":
    main()
