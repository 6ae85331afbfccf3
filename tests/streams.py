"""Envs that do not draw their instances from the seed of reset(), and some that only seem not to."""

import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class OwnGenerator(gym.Env):
    """The answer has nothing to do with what is shown, so only learning by heart beats chance."""

    observation_space, action_space = spaces.Box(-9, 9, (4,)), spaces.Discrete(3)
    shown = []  # by all copies in this process

    def __init__(self):
        self.rng = np.random.default_rng(42)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock, self.view = 0, np.float32(self.draw())
        OwnGenerator.shown.append(float(self.view[0]))
        return self.view, {"action_mask": np.ones(3)}

    def draw(self):
        return [self.rng.random() for _ in range(4)]

    def step(self, action):
        self.clock += 1
        return self.view, self.pay(action), self.clock == 3, False, {"action_mask": np.ones(3)}

    def pay(self, action):
        return float(action == int(1000 * self.view[0]) % 3)


class WithNoise(OwnGenerator):
    def draw(self):
        return [*super().draw()[:3], self.np_random.random()]


class Blurred(OwnGenerator):
    def draw(self):
        return super().draw() + self.np_random.normal(0, 0.005, 4)


class Splits(OwnGenerator):
    def __init__(self, split="train", colour="red"):
        self.rng = random.Random(split)


class Argument(OwnGenerator):
    def __init__(self, seed=42):
        self.rng = np.random.RandomState(seed)


class OtherName(OwnGenerator):
    def __init__(self, instance_seed=42):
        self.rng = random.Random(instance_seed)


class Method(OwnGenerator):
    def seed(self, seed):
        self.rng = random.Random(seed)


class Config(OwnGenerator):
    def __init__(self, config={"size": 4}):  # noqa: B006
        assert config["size"] == 4
        self.rng = random.Random(config.get("seed", 42))


def passes_on(**kwargs):
    return gym.wrappers.TimeLimit(Argument(**kwargs), 9)


class Single(OwnGenerator):
    def draw(self):
        return [0.5] * 4


class DrawsInVain(Single):
    """As FrozenLake does when it is not slippery."""

    def pay(self, action):
        return super().pay(action) + 0 * self.np_random.random()


class RandomLater(Single):
    def pay(self, action):
        return self.np_random.random()


class RandomLate(Single):
    """Further on than a short look at the env goes."""

    def step(self, action):
        view, _, _, _, info = super().step(action)
        over = self.clock == 60
        return view, over * self.np_random.random(), over, False, info


class DrawnOnce(OwnGenerator):
    def __init__(self):
        self.instance = np.random.random(4)

    def draw(self):
        return self.instance


class FewStarts(OwnGenerator):
    def draw(self):
        return [self.np_random.random() < 0.1] * 4


class Unseeded(OwnGenerator):
    def __init__(self):
        self.rng = np.random.default_rng()


class Globals(OwnGenerator):
    def __init__(self):
        self.rng = np.random


class SeedIsTheTask(OwnGenerator):
    def __init__(self, seed=7):
        self.offset = np.random.default_rng(seed).random()

    def draw(self):
        return self.np_random.random(4) + self.offset


def normalised():
    """Its running statistics make the same seed give other numbers."""
    return gym.wrappers.NormalizeObservation(SeedIsTheTask())
