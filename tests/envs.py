"""Envs with the habits and the faults of real ones. Each raises on an illegal action."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ACTION_SPACES = {
    "discrete": lambda: spaces.Discrete(4),
    "start": lambda: spaces.Discrete(4, start=-2),
    "multi": lambda: spaces.MultiDiscrete([3, 2, 4], start=[1, 0, -1]),
    "binary": lambda: spaces.MultiBinary(3),
    "box": lambda: spaces.Box(np.float32([[-1, 10], [0, -np.inf]]), np.float32([[3, 11], [5, 0]])),
    "text": lambda: spaces.Text(5),
}
MASK_FORMS = {
    "int": lambda axes: np.concatenate(axes).astype(np.int8),
    "bool": np.concatenate,
    "float": lambda axes: np.concatenate(axes).astype(np.float32),
    "list": lambda axes: np.concatenate(axes).tolist(),
    "per axis": lambda axes: tuple(axis.astype(np.int8) for axis in axes),
}


def axes_of(space):
    """The sizes and first values of a discrete space's axes."""
    if isinstance(space, spaces.Discrete):
        return [space.n], [space.start]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel(), space.start.ravel()
    bits = int(np.prod(space.shape)) if isinstance(space, spaces.MultiBinary) else 0
    return [2] * bits, [0] * bits


class Toy(gym.Env):
    """Random observations and masks, in episodes that terminate, are truncated, or both.

    With the default actions the observation and the mask have one shape, under unsorted keys.
    """

    def __init__(
        self,
        actions="discrete",
        source="observation",
        form="int",
        rich=False,
        key="action_mask",
        fault=None,
        after=0,
        only_on_workers=False,
        die_once=None,
    ):
        self.action_space = ACTION_SPACES[actions]() if isinstance(actions, str) else actions
        self._sizes, self._starts = axes_of(self.action_space)
        self._source, self._form, self._key = source, form, key
        is_worker = "RAY_JOB_ID" in os.environ
        self._fault = fault if is_worker or not only_on_workers else None
        self._die_once = die_once if is_worker else None
        self._after, self._lifetime = after, 0
        self._part = (
            rich
            if isinstance(rich, gym.Space)
            else rich_space()
            if rich
            else spaces.Box(-1, 1, (4,))
        )
        parts = {"observations": self._part}
        if source == "observation" and len(self._sizes):
            parts[key] = spaces.Box(0, 1, (sum(self._sizes),))
        self.observation_space = spaces.Dict(**parts)
        if source == "method":
            self.action_masks = lambda: self._mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._part.seed(int(self.np_random.integers(2**31)))
        self._step, self._length = 0, self.np_random.integers(4, 13)
        return self._observe()

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is outside the action space"
        for axis, first, choice in zip(self._legal, self._starts, np.ravel(action), strict=False):
            assert axis[choice - first], f"illegal action {action}"
        self._step += 1
        self._lifetime += 1
        if self._die_once and self._lifetime > self._after and not Path(self._die_once).exists():
            Path(self._die_once).touch()
            os._exit(1)
        reward = float(np.clip(np.sum(action), -3, 3) + self.np_random.normal())
        if self._is_faulty("raises"):
            raise RuntimeError("the simulator broke")
        reward = np.inf if self._is_faulty("infinite reward") else reward
        over = self._step == self._length
        observation, info = self._observe()
        return (
            observation,
            reward,
            over and self._length % 3 != 0,
            over and self._length % 3 != 1,
            info,
        )

    def _is_faulty(self, fault):
        return (
            self._step == 3
            and self._lifetime >= self._after
            and fault in (self._fault or "").split("+")
        )

    def _observe(self):
        draws = [self.np_random.random(size) for size in self._sizes]
        over = self._step == self._length
        self._legal = [((axis < 0.4) | (axis == axis.min())) & (not over) for axis in draws]
        observation, info = {"observations": self._part.sample()}, {}
        if self._is_faulty("a nan"):
            observation["observations"][1] = np.nan
        if self._is_faulty("outside"):
            observation["observations"][1] = 7
        if self._is_faulty("shape"):
            observation["observations"] = np.zeros(5)
        if self._is_faulty("lost key"):
            observation = {"other": 0}
        if not draws:
            return observation, info

        self._mask = MASK_FORMS[self._form](self._legal)
        if self._is_faulty("short mask"):
            self._mask = self._mask[:-1]
        if self._is_faulty("additive mask"):
            self._mask = np.where(self._mask, 0.0, -np.inf)
        if self._is_faulty("empty mask"):
            self._mask, self._legal = self._mask * 0, [axis | True for axis in self._legal]
        if self._source in ("observation", "info") and not self._is_faulty("lost mask"):
            (observation if self._source == "observation" else info)[self._key] = self._mask
        return observation, info


def rich_space():
    return spaces.Dict(
        z=spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiBinary([2, 2])]),
        picture=spaces.Box(0, 255, (3, 9, 6), np.uint8),
        a=spaces.Dict(huge=spaces.Box(1e6, 1e7, (2, 2), np.float64), tiny=spaces.Box(0, 1e-6, ())),
        cells=spaces.MultiDiscrete([[2, 3], [4, 2]]),
        note=spaces.Text(5),
    )


def random_toy(seed):
    rng = np.random.default_rng(seed)

    def shape(rank):
        return tuple(rng.integers(1, 10, rank).tolist())

    def nest(depth):
        kind = rng.integers(7 if depth else 5)
        if kind == 0:
            return spaces.Discrete(rng.integers(1, 9), start=rng.integers(-3, 3))
        if kind == 1:
            return spaces.MultiDiscrete(rng.integers(1, 5, shape(rng.integers(1, 3))))
        if kind == 2:
            return spaces.MultiBinary(shape(rng.integers(1, 3)))
        if kind == 3:
            return spaces.Box(0, 255, shape(rng.integers(2, 4)), np.uint8)
        if kind == 4:
            size = 10.0 ** rng.integers(-8, 9)
            return spaces.Box(-size, size, shape(rng.integers(5)))
        parts = [nest(depth - 1) for _ in range(rng.integers(1, 4))]
        return (
            spaces.Tuple(parts)
            if kind == 5
            else spaces.Dict(**dict(zip("zya", parts, strict=False)))
        )

    actions = [
        spaces.Discrete(rng.integers(1, 9), start=rng.integers(-3, 3)),
        spaces.MultiDiscrete(rng.integers(1, 5, shape(rng.integers(1, 3)))),
        spaces.MultiBinary(shape(1)),
        spaces.Box(-rng.random() - 1, rng.random(), shape(rng.integers(3))),
    ][seed % 4]
    source, form = rng.choice(["observation", "info", "method"]), rng.choice(list(MASK_FORMS))
    return Toy(actions, source, form, rich=nest(2))


def wrapped(**kwargs):
    return gym.wrappers.TimeLimit(gym.wrappers.RecordEpisodeStatistics(Toy(**kwargs)), 100)


class Sloppy(gym.Env):
    """Prints a banner, takes no seed, gives no info, and changes its arrays in place."""

    def __init__(self):
        print("Welcome!")
        os.write(1, b"Welcome from native code!\n")
        self._top = np.random.uniform(20, 30)  # each instance differs
        self.action_space = spaces.Discrete(3)
        self.observation_space = spaces.Dict(
            real_obs=spaces.Box(0, self._top, (2,), np.float64), legal=spaces.Box(0, 1, (3,))
        )
        self._observation = {"real_obs": np.zeros(2), "legal": np.ones(3, bool)}

    def reset(self):
        self._observation["real_obs"][:] = 0, self._top
        self._observation["legal"][:] = True
        return self._observation

    def step(self, action):
        assert self._observation["legal"][action], "illegal action"
        self._observation["real_obs"][0] += 1
        over = self._observation["real_obs"][0] == 6
        self._observation["legal"][:] = (np.arange(3) != action) & ~over
        return self._observation, np.float32(action), over, over, {}


class Counter(gym.Env):
    """Three steps that pay 1 each, and then the given ending. The observation is the step."""

    def __init__(self, ending):
        self._ending = ending
        self.action_space, self.observation_space = spaces.Discrete(2), spaces.Box(0, 3, (1,))

    def reset(self, *, seed=None, options=None):
        self._step = 0
        return np.float32([0]), {}

    def step(self, action):
        self._step += 1
        over = self._step == 3
        ends = over and self._ending != "truncated", over and self._ending != "terminated"
        return np.float32([self._step]), 1.0, *ends, {}


class Scaled(gym.Env):
    """Remember the sign of a tiny signal that lies beside huge noise, for a reward of any size."""

    def __init__(self, reward):
        self._reward = reward
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._sign, self._step = self.np_random.integers(2), 0
        return self._observe(1e-6 * (2 * self._sign - 1)), {}

    def step(self, action):
        self._step += 1
        over = self._step == 5
        return self._observe(0.0), self._reward * (over and action == self._sign), over, False, {}

    def _observe(self, signal):
        return np.array([signal, self.np_random.normal(1e8, 1e6), 1e9 + self._step])


class Lookup(gym.Env):
    """A picture shows a corner at the first step, and a later step asks for it."""

    def __init__(self):
        self.action_space = spaces.Discrete(5, start=1)
        nested = spaces.Dict({"vue 🙂": spaces.Box(0, 255, (1, 10, 10), np.uint8)})
        parts = {'the "eye"': nested, "{{ clock }}": spaces.Tuple([spaces.Discrete(2)])}
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._corner, self._left = self.np_random.integers(4), self.np_random.integers(5, 12)
        observation, info = self._observe()
        row, column = 5 * (self._corner // 2), 5 * (self._corner % 2)
        observation['the "eye"']["vue 🙂"][0, row : row + 5, column : column + 5] += 150
        return observation, info

    def step(self, action):
        assert (action == 5) == (self._left > 1), "illegal action"
        self._left -= 1
        observation, info = self._observe()
        return observation, float(action - 1 == self._corner), self._left == 0, False, info

    def _observe(self):
        asks = self._left == 1
        picture = self.np_random.integers(0, 50, (1, 10, 10), np.uint8)
        observation = {'the "eye"': {"vue 🙂": picture}, "{{ clock }}": (int(asks),)}
        return observation, {"action_mask": [asks] * 4 + [not asks]}


class TwoPlayers:
    possible_agents = ["one", "other"]


def homely():
    """Writes down the home that its process sees."""
    with Path(os.environ["HOMES_SEEN"]).open("a") as file:
        print(os.getpid(), os.environ["HOME"], file=file)
    return Toy()


class Tell(gym.Env):
    """Twenty times, say which of two things is shown. Each way to show it defeats a naive scaling."""

    SPACES = {
        "pixel": spaces.Box(0, 255, (20, 20, 1), np.uint8),
        "rare": spaces.Box(0, 2, (400,)),
        "offset": spaces.Box(-np.inf, np.inf, (1,), np.float64),
        "shared": spaces.Box(0, 1, (1,), np.float64),
    }
    shared, shared_mask, shared_reward = np.zeros(1), np.ones(3, bool), np.zeros(())

    def __init__(self, by):
        self._by, self.observation_space = by, self.SPACES[by]
        self.action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._left = 20
        return self._show()

    def step(self, action):
        self._left -= 1
        self.shared_reward[...] = action == self.answer
        observation, info = self._show()
        return observation, self.shared_reward, self._left == 0, False, info

    def _show(self):
        self.answer = int(self.np_random.integers(2))
        space = self.observation_space
        shown = self.shared if self._by == "shared" else np.zeros(space.shape, space.dtype)
        place, values = {
            "pixel": ((10, 10), (128, 255)),
            "rare": (self.np_random.integers(400), (1, 2)),
            "offset": (0, (1.7e9, 1.7e9 + 0.001)),
            "shared": (0, (0, 1)),
        }[self._by]
        shown[place] = values[self.answer]
        self.spare_is_legal = self.shared_mask[2] = self.np_random.random() < 0.5
        return shown, {"action_mask": self.shared_mask}


class Sparse(gym.Env):
    """One of each kind of array, with rare values that lie far beyond 10 deviations."""

    def __init__(self, secret=False, small=False):
        parts = {
            "planes": spaces.Box(0, 255, (2, 30, 12), np.uint8),
            "grey": spaces.Box(0, 255, (40, 40), np.uint8),
            "depth": spaces.Box(0, 9, (9, 4, 2)),
            "cue": spaces.Box(-np.inf, np.inf, (2, 2), np.float64),
            "kind": spaces.Discrete(3, start=-1),
        }
        if small:  # for a run that is kept in the repository
            parts["planes"] = spaces.Box(0, 255, (2, 1, 3), np.uint8)
            del parts["grey"], parts["depth"]
        self._secret = {"secret": spaces.Box(0, 1, (2,))} if secret else {}
        self.observation_space = spaces.Dict(observations=spaces.Dict(parts), **self._secret)
        self.action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._step = 0
        return self._observe()

    def step(self, action):
        self._step += 1
        observation, info = self._observe()
        return observation, float(action), self._step == 9, False, info

    def _observe(self):
        rng, shown = self.np_random, {"kind": self._step % 3 - 1}
        for key, space in self.observation_space["observations"].items():
            if key == "kind":
                continue
            shown[key] = np.zeros(space.shape, space.dtype)
            shown[key].flat[rng.integers(shown[key].size)] = rng.integers(1, 10)
        secret = {key: rng.random(2, np.float32) for key in self._secret}
        return {"observations": shown, **secret}, {"action_mask": [1, self._step % 2, 1]}


def bytes_in_name_only(after=0):
    """Declares an image of bytes, and after some steps gives fractions."""
    count = iter(range(-after, 10**9))
    env = Tell("pixel")
    return gym.wrappers.TransformObservation(
        env, lambda image: image / (255 if next(count) >= 0 else 1), env.observation_space
    )


class Bulky(gym.Env):
    """Blank frames and many actions, at `seconds` a step."""

    def __init__(self, side=8, actions=2, seconds=0.0, length=10):
        self.observation_space = spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.action_space = spaces.Discrete(actions)
        self._seconds, self._length = seconds, length

    def action_masks(self):
        return np.ones(self.action_space.n, bool)

    def reset(self, *, seed=None, options=None):
        self._steps = 0
        return self.observation_space.low, {}

    def step(self, action):
        time.sleep(self._seconds)
        self._steps += 1
        return (
            self.observation_space.low,
            float(action == 0),
            self._steps == self._length,
            False,
            {},
        )


class Levels(gym.Env):
    """An episode pays `level`, so its return tells which arguments an env had."""

    def __init__(self, level=1, rows=3, width=2, token=""):
        self.level, self._rows = level, rows
        self.action_space = spaces.Discrete(rows)
        self.observation_space = spaces.Dict(
            observations=spaces.Box(0, 1, (rows, width)), action_mask=spaces.MultiBinary(rows)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps = 0
        return self._observe(), {}

    def step(self, action):
        assert self._mask[action], f"illegal action {action}"
        self._steps += 1
        return self._observe(), self.level / 4, self._steps == 4, False, {}

    def set_task(self, level):
        self.level = level

    def info(self):
        return {"level": self.level}

    def _observe(self):
        self._mask = np.int8(np.arange(self._rows) != self.np_random.integers(self._rows))
        rows = self.np_random.random(self.observation_space["observations"].shape, np.float32)
        return {"observations": rows, "action_mask": self._mask}
