"""Ordinary envs, each with one habit that a trainer can get wrong."""

import copy
import ctypes
import functools
import os
import random
import resource
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Echo(gym.Env):
    """Repeat the bit that is shown, for 100. The third action is legal only beside a 1."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(3)
    seeds, illegal, overruns = [], 0, 0  # of all copies in this process

    def __init__(self, length=5, **unused):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        Echo.seeds += [] if seed is None else [seed]
        self.clock = 0
        return self.observe()

    def step(self, action):
        Echo.illegal += not self.flags()[action]
        Echo.overruns += self.clock >= self.length
        self.clock += 1
        reward = 100.0 * (action == self.bit)
        observation, info = self.observe()
        return observation, reward, self.clock >= self.length, False, info

    def flags(self):
        return np.array([1, 1, self.bit], np.int8)

    def observe(self):
        self.bit = int(self.np_random.integers(2))
        return np.float32([self.bit]), {"action_mask": self.flags(), "clock": self.clock}


class Fails(Echo):
    """Each copy fails once it has taken `after` steps. The survey takes 256."""

    def __init__(self, how="raises", after=300, **others):
        super().__init__(**others)
        self.how, self.left = how, after

    def step(self, action):
        self.left -= 1
        if self.left < 0:
            self.fail()
        return super().step(action)

    def fail(self):
        if self.how == "exits":
            sys.exit()
        if self.how == "crashes":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        if self.how == "raises":
            raise ConnectionError("no answer")
        Path(os.environ["HUNG"]).touch()
        while self.how == "hangs":
            time.sleep(1000)
        ctypes.CDLL(None).system(b"exec sleep 60")  # deaf to signals, as native code is


class Unclosable(Echo):
    def close(self):
        raise OSError("already gone")


class Planner(Echo):
    """Tries a step on a deep copy of itself to find its mask. Its reset() is in the old style."""

    def reset(self):
        return super().reset()[0]

    def observe(self):
        return super().observe()[0], {}

    def action_masks(self):
        before = self.clock
        copy.deepcopy(self).step(0)
        assert self.clock == before
        return self.flags()


the_only_one = functools.cache(Echo)


class Exclusive(Echo):
    """It cannot be made twice in a process, even after close()."""

    made = False

    def __init__(self):
        if Exclusive.made:
            raise RuntimeError("the engine is already loaded")
        Exclusive.made = True
        super().__init__()


class Locked(Echo):
    """One can be open at a time."""

    is_open = False

    def __init__(self):
        if Locked.is_open:
            raise BlockingIOError("the lock is taken")
        Locked.is_open = True
        super().__init__()

    def close(self):
        Locked.is_open = False


class Slow(Echo):
    def __init__(self):
        time.sleep(0.05)
        super().__init__()


class ForRllib(Echo):
    places = []

    def __init__(self, config):
        super().__init__(config.get("length", 5))
        ForRllib.places.append((config.worker_index, config.vector_index))


class OptionalConfig(ForRllib):
    def __init__(self, config=None):
        super().__init__(config)


class MasksLate(Echo):
    def reset(self, **given):
        return super().reset(**given)[0], {}


class FromGym(Echo):
    """No info from reset(), and four values from step()."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]

    def step(self, action):
        observation, reward, over, _, info = super().step(action)
        return observation, reward, over, info


class Reports(Echo):
    """Says in `info` how it went. An instance's luck, which no action changes, adds to its return."""

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 5}

    def __init__(self, length=5, label="=1+1", render_mode=None):
        super().__init__(length)
        self.label, self.render_mode = label, render_mode

    def reset(self, **given):
        self.paid = 0.0
        observation, info = super().reset(**given)
        self.luck = self.np_random.normal(0, 1000)
        return observation, info

    def step(self, action):
        observation, reward, over, _, info = super().step(action)
        self.paid += reward
        info |= {"paid": np.float32(self.paid), "costs": {"fuel": self.luck}, "label": self.label}
        return observation, reward + over * self.luck, over, False, info | {"won": self.paid > 200}

    def render(self):
        if self.render_mode == "ansi":
            return f"bit {self.bit} ✓"
        return np.full((8, 12, 3), 40 * self.clock, np.uint8)


class Pays(Reports):
    def reset(self, **given):
        begun = super().reset(**given)
        self.luck = 0.0
        return begun


class GoesThroughAList(Echo):
    """Whatever the seed and the actions, its episodes return 0, 1, 2 and so on."""

    number = -1

    def reset(self, **given):
        self.number += 1
        return super().reset(seed=0)

    def step(self, action):
        observation, _, over, *rest = super().step(action)
        return observation, float(over * self.number), over, *rest


class Gambles(Echo):
    """Draws from the global generators."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + np.random.normal() + random.random(), *rest


def echo_rule(obs, info):
    return int(obs[0])


class Lists(Echo):
    def observe(self):
        return super().observe()[0], {"valid_actions": np.flatnonzero(self.flags()).tolist()}


class Nests(Echo):
    observation_space = spaces.Dict(
        player=spaces.Dict(bit=Echo.observation_space, actions_mask=spaces.MultiBinary(3))
    )

    def observe(self):
        return {"player": {"bit": super().observe()[0], "actions_mask": self.flags()}}, {}


class PadsItsMask(Echo):
    """A row of the mask for each axis, padded with ones."""

    def __init__(self, sizes=(2, 3, 4)):
        super().__init__()
        self.action_space, self.sizes = spaces.MultiDiscrete(sizes), sizes

    def step(self, action):
        assert all(row[choice] for row, choice in zip(self.mask, action, strict=True))
        return super().step(0)

    def observe(self):
        self.mask = np.ones((len(self.sizes), max(self.sizes)), np.int8)
        for row, size in zip(self.mask, self.sizes, strict=True):
            row[self.np_random.integers(size)] = 0
        return super().observe()[0], {"action_mask": self.mask}


class Packs(Echo):
    """Take items while one fits. Only the rare instance with no small item has a dead end."""

    def __init__(self):
        super().__init__()
        self.sizes = np.array([2, 3, 4] if np.random.random() < 0.1 else [1, 2, 3])

    def reset(self, *, seed=None, options=None):
        self.room = 9
        return super().reset(seed=seed)

    def step(self, action):
        self.room -= self.sizes[action]
        assert self.room >= 0
        observation, info = self.observe()
        return observation, 1.0, self.room == 0, False, info

    def flags(self):
        return self.sizes <= self.room


def with_tuple_keys():
    space = spaces.Dict({(0, 1): Echo.observation_space, (1, 0): Echo.observation_space})
    return gym.wrappers.TransformObservation(Echo(), lambda x: dict.fromkeys(space, x), space)


def with_keys_that_read_alike():
    box = Echo.observation_space
    space = spaces.Dict(observations=spaces.Dict({"a/b": box, "a": spaces.Dict(b=box)}))
    return gym.wrappers.TransformObservation(
        Echo(), lambda x: {"observations": {"a/b": x, "a": {"b": 1 - x}}}, space
    )


def with_many_categories():
    space = spaces.MultiDiscrete([10_000] * 6)
    return gym.wrappers.TransformObservation(Echo(), lambda x: np.full(6, int(x[0])), space)


def with_unbounded_counts():
    space = spaces.Box(0, np.inf, (2,), np.int64)

    def checked(action):
        assert space.contains(action), action
        return 0

    return gym.wrappers.TransformAction(Echo(), checked, space)


class Scaled(gym.wrappers.TransformReward):
    def __init__(self, scale):
        super().__init__(Echo(), lambda reward: scale * reward)
