"""Envs with tables and composite actions."""

import itertools
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Puzzle(gym.Env):
    """Spaces that are drawn from `plan`: two sets, and an action of several parts.

    It raises at an illegal action, which it looks up in the masks by itself.
    """

    def __init__(self, plan=0, rows=4, small=False):
        rng = np.random.default_rng(plan)
        self.rows = {"jobs": rows, "vans": rows + 3}
        kinds = {
            "job": spaces.Discrete(rows + 1),
            "van": spaces.Discrete(rows + 3, start=2),
            "verb": spaces.Discrete(3, start=-1),
            "side": spaces.Discrete(2),
            "cell": spaces.MultiDiscrete([3, 2]),
            "gears": spaces.MultiDiscrete([6, 2], start=[1, 0]),
            "lamps": spaces.MultiBinary(2),
            "amount": spaces.Box(0, 5, (2,)),
            "count": spaces.Box(0, 9, (1,), int),
        }
        self.parts = []
        for name in rng.permutation(list(kinds))[: rng.integers(2, 4 if small else 7)].tolist():
            parents = [p for p in self.parts if isinstance(p.space, spaces.Discrete)]
            given = [parent for parent in parents[-3:] if rng.random() < 0.6]
            has_mask = not isinstance(kinds[name], spaces.Box) and rng.random() < 0.85
            path = [(name,), ("inner", name), ("pair",)][rng.integers(3)]
            path += (sum(p.path[0] == "pair" for p in self.parts),) * (path == ("pair",))
            self.parts.append(
                SimpleNamespace(
                    name=name, space=kinds[name], path=path, given=given, has_mask=has_mask
                )
            )
        self.action_space = self.nest(
            {p.path: p.space for p in self.parts}, spaces.Dict, spaces.Tuple
        )
        self.observation_space = spaces.Dict(
            observations=spaces.Box(-9, 9, (3,)),
            jobs=spaces.Box(1, 9, (rows, 3)),
            vans=spaces.Box(-np.inf, np.inf, (rows + 3, 2)),
            loaded=spaces.MultiBinary(rows + 3),
            on_duty=spaces.MultiBinary(rows + 3),
        )

    def settings(self):
        picks = {}
        for part in self.parts:
            if part.name in ("job", "van"):
                holder = picks
                for key in part.path[:-1]:
                    holder = holder.setdefault(key, {})
                holder[str(part.path[-1])] = part.name + "s"
        return {
            "env.set_keys": ["jobs", "vans"],
            "env.present_keys": {"vans": "on_duty"},
            "env.set_columns": {"vans": ["loaded"]},
            "env.pick_from": picks,
            "model.prev_action": True,
        }

    @staticmethod
    def nest(values, as_dict=dict, as_tuple=tuple):
        top = {path[0]: value for path, value in values.items() if len(path) == 1}
        if inner := {path[1]: value for path, value in values.items() if path[0] == "inner"}:
            top["inner"] = as_dict(inner)
        if pair := [value for path, value in values.items() if path[0] == "pair"]:
            top["pair"] = as_tuple(pair)
        return as_dict(top)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(3, 12)
        return self._observe()

    def step(self, action):
        assert self.action_space.contains(action), action
        assert self.allows(action), "illegal"
        self.left -= 1
        observation, info = self._observe()
        return observation, self.np_random.random(), self.left == 0, False, info

    def allows(self, action):
        return all(
            (self._entries(part, action, self.masks[part.path]) | self.idle(part, action)).all()
            for part in self.masked
        )

    def draws(self, action):
        """An axis that has nothing to choose takes its first value."""
        moved = (self.index(part, action) * self.idle(part, action) for part in self.masked)
        return self.allows(action) and not any(axes.any() for axes in moved)

    def idle(self, part, action):
        """For each axis: whether it has nothing at all to choose after some masked part's choice."""
        sizes, mask = self._axes(part.space)[0], self.masks[part.path]
        axes = [mask] if part.name == "cell" else np.split(mask, np.cumsum(sizes)[:-1], axis=-1)
        found = np.zeros(len(axes), bool)
        for parent in (parent for parent in part.given if parent.has_mask):
            fixed = [p.name for p in (parent, *parent.given)]
            at = [self.index(p, action)[0] if p.name in fixed else slice(None) for p in part.given]
            found |= [not axis[*at].any() for axis in axes]
        return found

    def combinations(self):
        """Each action, with its Boxes at one value."""
        values = []
        for space in (part.space for part in self.parts):
            if isinstance(space, spaces.Box):
                values.append([space.low + 1])
            else:
                sizes, start = self._axes(space)
                values.append(
                    [
                        (np.array(i) + start).reshape(space.shape).astype(space.dtype)
                        for i in np.ndindex(*sizes)
                    ]
                )
        paths = [part.path for part in self.parts]
        return [
            self.nest(dict(zip(paths, each, strict=True))) for each in itertools.product(*values)
        ]

    @property
    def masked(self):
        return [part for part in self.parts if part.has_mask]

    def index(self, part, action):
        for key in part.path:
            action = action[key]
        return np.ravel(action) - self._axes(part.space)[1]

    def _entries(self, part, action, table):
        return table[self._places(part, action)]

    def _places(self, part, action):
        own, sizes = self.index(part, action), self._axes(part.space)[0]
        leading = tuple(self.index(parent, action)[0] for parent in part.given)
        return (
            (*leading, *own) if part.name == "cell" else (*leading, own + np.cumsum(sizes) - sizes)
        )

    @staticmethod
    def _axes(space):
        if isinstance(space, spaces.MultiBinary):
            return np.full(space.n, 2), 0
        return np.ravel(getattr(space, "nvec", getattr(space, "n", 0))), np.ravel(space.start)

    def _observe(self):
        rng, (jobs, vans) = self.np_random, self.rows.values()
        self.action_space.seed(int(rng.integers(2**31)))
        spared, self.masks = self.action_space.sample(), {}
        for part in self.masked:
            sizes = self._axes(part.space)[0]
            shape = [p.space.n for p in part.given] + (
                list(sizes) if part.name == "cell" else [sum(sizes)]
            )
            self.masks[part.path] = rng.random(shape) < 0.4
            self.masks[part.path][self._places(part, spared)] = True
        on_duty = rng.random(vans) < 0.6
        observation = {
            "observations": rng.uniform(-9, 9, 3).astype("f"),
            "jobs": (rng.uniform(1, 9, (jobs, 3)) * (rng.random((jobs, 1)) < 0.5)).astype("f"),
            "vans": np.where(on_duty[:, None], rng.normal(50, 9, (vans, 2)), np.nan).astype("f"),
            "loaded": rng.integers(2, size=vans, dtype=np.int8),
            "on_duty": on_duty.astype(np.int8),
        }
        return observation, {
            "action_mask": self.nest({p.path: self.masks.get(p.path) for p in self.parts})
        }


class Given(gym.Env):
    """Any action space, with one mask at every step."""

    def __init__(self, action_space, mask, **observation):
        self.action_space, self.info = action_space, {"action_mask": mask}
        self.observation = {"observations": np.ones(1, "f")} | observation
        self.observation_space = spaces.Dict(
            {key: spaces.Box(-99, 99, x.shape, x.dtype) for key, x in self.observation.items()}
        )

    def reset(self, *, seed=None, options=None):
        return self.observation, self.info

    def step(self, action):
        return self.observation, 0.0, True, False, self.info


class Cells(gym.Env):
    """A mask over the combinations of a MultiDiscrete: a job for a machine."""

    def __init__(self, rows=5):
        self.action_space = spaces.MultiDiscrete([rows, 3])
        self.observation_space = spaces.Dict(
            observations=spaces.Box(0, 1, (rows, 2)), action_mask=spaces.MultiBinary([rows, 3])
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        assert self.mask[tuple(action)], "illegal"
        return self._observe(), float(action[1]), self.np_random.random() < 0.2, False, {}

    def _observe(self):
        ranks = self.np_random.random(self.action_space.nvec)
        self.mask = (ranks <= np.sort(ranks, axis=None)[2]).astype(np.int8)
        return {
            "observations": self.np_random.random((len(ranks), 2), "f"),
            "action_mask": self.mask,
        }


def first_legal(obs, info):
    return np.argwhere(obs["action_mask"])[0]


def jumanji(name):
    import jumanji.wrappers

    return jumanji.wrappers.JumanjiToGymWrapper(jumanji.make(name))


class Shaped(gym.Env):
    """Its observation has the shape of a table of six rows, and `kind` says what it is."""

    def __init__(self, kind, actions=7, mask="used up", pays="nothing"):
        self.pays = pays
        self.kind, self.mask, self.action_space = kind, mask, spaces.Discrete(actions)
        arrays = self.reset(seed=0)[0]
        self.observation_space = spaces.Dict(
            {
                k: spaces.Box(-9, 9, x.shape) if x.shape else spaces.Discrete(6)
                for k, x in arrays.items()
            }
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.table, self.free = np.zeros((6, 7), "f"), np.ones(self.action_space.n)
        self.steps = 0
        return self._observe()

    def step(self, action):
        self.free[action], self.steps = 0, self.steps + 1
        reward = {"feature": np.r_[self.fresh[:, 1], 0][action % 7], "place": action}.get(
            self.pays, 0
        )
        observation, info = self._observe()
        return observation, reward, self.steps >= min(len(self.free) - 2, 5), False, info

    def _observe(self):
        rng = self.np_random
        fresh, on = rng.random((6, 7), "f"), (rng.permutation(6) < rng.integers(2, 5)).astype("f")
        if self.kind == "shuffled" and self.steps:
            fresh = rng.permutation(self.fresh)
        if self.kind == "queue" and self.steps:
            fresh = np.r_[self.fresh[1:], fresh[:1]] + np.eye(1, 7, dtype="f") / 9
        self.fresh = fresh
        self.table, padded = np.r_[self.table[1:], fresh[:1]], fresh * on[:, None]
        observation = {
            "board": {"x": np.sign(self.table.round(), dtype="f")},
            "window": {"x": self.table},
            "scaled window": {"x": self.table * fresh[0, 0]},
            "full": {"x": fresh},
            "shuffled": {"x": fresh},
            "queue": {"x": fresh},
            "ego first": {"x": fresh + 3 * np.eye(6, 7, dtype="f")[:, :1]},
            "tour": {"x": fresh, "here": rng.integers(6)},
            "padded": {"x": padded},
            "beside": {"x": padded, "plant": fresh[:, 0] + 1},
            "flagged": {"x": np.where(padded, fresh, np.nan), "is_valid": on, "cost": fresh[:, 0]},
            "busy": {"x": fresh, "occupied": 1 - on},
            "columns": {"price": fresh[0], "size": fresh[1]},
            "motion": {"position": fresh[0, :3], "velocity": fresh[1, :3]},
        }[self.kind]
        masks = {"used up": self.free, "rows": np.r_[on, 1], "no-op first": np.r_[1, on]}
        return observation, {"action_mask": masks.get(self.mask, np.ones(len(self.free)))}


class Shop(gym.Env):
    """Each axis of `action` is "jobs" or "vans", and picks a row of those, or else is its size."""

    def __init__(self, jobs, vans, action, loads=True):
        self.rows, self.axes, self.loads = {"jobs": jobs, "vans": vans}, action, loads
        self.action_space = spaces.MultiDiscrete([self.rows.get(axis, axis) for axis in action])
        tables = {name: spaces.Box(0, 99, (rows, 2)) for name, rows in self.rows.items() if rows}
        self.observation_space = spaces.Dict(tables | {"done": spaces.MultiBinary(jobs)})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = {k: self.np_random.random((n, 2), "f") for k, n in self.rows.items() if n}
        self.state["done"] = np.zeros(self.rows["jobs"], np.int8)
        if "vans" in self.state and "vans" not in self.axes:
            self.state["vans"][self.np_random.integers(1, self.rows["vans"]) :] = 0
        return self._observe()

    def step(self, action):
        chosen = dict(zip(self.axes, action, strict=True))
        self.state["done"][chosen["jobs"]] = 1
        if self.loads and "vans" in chosen:
            self.state["vans"][chosen["vans"]] += 1
        observation, info = self._observe()
        return observation, 0.0, self.state["done"].sum() == 4, False, info

    def _observe(self):
        sizes = zip(self.axes, self.action_space.nvec, strict=True)
        masks = [1 - self.state["done"] if axis == "jobs" else np.ones(n) for axis, n in sizes]
        return {k: x.copy() for k, x in self.state.items()}, {"action_mask": np.concatenate(masks)}


def with_a_mask_of(shape):
    space = spaces.Dict(op=spaces.Discrete(3), item=spaces.Discrete(5))
    return Given(space, {"item": np.eye(*shape, dtype=np.int8)})


class Behind(gym.Env):
    """As Jumanji's wrapper: what it calls unwrapped is stateless, shared, and no Gymnasium env."""

    observation_space, action_space = spaces.Box(0, 9), spaces.Discrete(2)
    unwrapped = SimpleNamespace(reset=lambda key: 0, step=lambda state, action: state + 1)

    def reset(self, *, seed=None, options=None):
        self.state = self.unwrapped.reset(seed)
        return np.float32([self.state]), {}

    def step(self, action):
        self.state = self.unwrapped.step(self.state, action)
        return np.float32([self.state]), 0.0, self.state == 3, False, {}
