"""Toy envs and small training settings that the recipes share. None of them holds a fault."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import MultiAgentEnv


class Recall(gym.Env):
    """The first step shows an action, which then pays at each of 2 to 5 more steps.

    One other action is illegal at each step, and raises. The best return is 1; with no memory, 1/3.
    """

    choices = [4]
    spares_the_cue = True

    def __init__(self, config: Any = None) -> None:
        several = len(self.choices) > 1
        self.action_space = spaces.MultiDiscrete(self.choices) if several else spaces.Discrete(4)
        flags = spaces.Box(0.0, 1.0, (sum(self.choices),))
        self.observation_space = spaces.Dict({"action_mask": flags, "observations": flags})
        self.offsets = np.cumsum([0, *self.choices[:-1]])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.cue = self.np_random.integers(self.choices)
        self.steps, self.length = 0, int(self.np_random.integers(2, 6))
        return self.observe(), {}

    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        if not self.mask[self.offsets + action].all():
            raise ValueError(f"illegal action {action}: the mask is {self.mask}")
        reward = float(np.mean(action == self.cue)) / self.length if self.steps else 0.0
        self.steps += 1
        return self.observe(), reward, self.steps > self.length, False, {}

    def observe(self) -> dict[str, Any]:
        shown = np.zeros(sum(self.choices), np.float32)
        shown[self.offsets + self.cue] = self.steps == 0
        shift = self.np_random.integers(int(self.spares_the_cue), self.choices)
        self.mask = np.ones_like(shown)
        self.mask[self.offsets + (self.cue + shift) % self.choices] = 0
        return {"action_mask": self.mask, "observations": shown}


class HarshRecall(Recall):
    """The action that pays can be the illegal one."""

    spares_the_cue = False


class ShownRecall(Recall):
    """The cue stays in view, so it needs no memory."""

    def observe(self) -> dict[str, Any]:
        return super().observe() | {"observations": np.eye(4, dtype=np.float32)[self.cue[0]]}


class MultiRecall(Recall):
    choices = [3, 2]


class TupleRecall(Recall):
    """`real_obs` is a Tuple of the cue and the number of the step."""

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        flags = spaces.Box(0.0, 1.0, (4,))
        parts = spaces.Tuple([flags, spaces.Discrete(7)])
        self.observation_space = spaces.Dict({"action_mask": flags, "real_obs": parts})

    def observe(self) -> dict[str, Any]:
        plain = super().observe()
        return {"action_mask": self.mask, "real_obs": (plain["observations"], self.steps)}


class NestedRecall(Recall):
    """`observation` is a Dict of the cue and the number of the step, and the mask is `mask`."""

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        flags = spaces.Box(0.0, 1.0, (4,))
        parts = spaces.Dict({"cue": flags, "step": spaces.Discrete(7)})
        self.observation_space = spaces.Dict({"mask": flags, "observation": parts})

    def observe(self) -> dict[str, Any]:
        plain = super().observe()
        return {
            "mask": self.mask,
            "observation": {"cue": plain["observations"], "step": self.steps},
        }


class BranchedRecall(Recall):
    """The cue is in `tasks`, and `observations` is an image with no meaning."""

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        flags, image = spaces.Box(0.0, 1.0, (4,)), spaces.Box(0.0, 1.0, (3, 5, 5))
        parts = {"action_mask": flags, "observations": image, "tasks": flags}
        self.observation_space = spaces.Dict(dict(parts))

    def observe(self) -> dict[str, Any]:
        plain, image = super().observe(), self.np_random.random((3, 5, 5), np.float32)
        return {"action_mask": self.mask, "observations": image, "tasks": plain["observations"]}


class BoxRecall(gym.Env):
    """The first step shows a corner of the action space, and 2 to 5 more pay for steering to it."""

    def __init__(self, config: Any = None) -> None:
        self.observation_space = spaces.Box(-1.0, 1.0, (12,))
        self.action_space = spaces.Box(-1.0, 1.0, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.corner = self.np_random.choice([-1.0, 1.0], 2)
        self.steps, self.length = 0, int(self.np_random.integers(2, 6))
        return np.tile(self.corner, 6).astype(np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = float(np.mean(action * self.corner)) / self.length if self.steps else 0.0
        self.steps += 1
        return np.zeros(12, np.float32), reward, self.steps > self.length, False, {}


class TakingTurns(MultiAgentEnv):
    """Two players move in turn, each in a `Recall` of its own. Together they can get 1."""

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.games = {"first": Recall(), "second": Recall()}
        self.agents = self.possible_agents = list(self.games)
        self.observation_spaces = {name: g.observation_space for name, g in self.games.items()}
        self.action_spaces = {name: g.action_space for name, g in self.games.items()}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        first, second = self.games.values()
        self.views = {"first": first.reset(seed=seed)[0]}
        self.views["second"] = second.reset(seed=int(first.np_random.integers(2**31)))[0]
        second.length = first.length
        return {"first": self.views["first"]}, {}

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        ((mover, action),) = actions.items()
        self.views[mover], reward, over, _, _ = self.games[mover].step(action)
        over = over and mover == "second"
        shown = {name: view for name, view in self.views.items() if over or name != mover}
        return shown, {mover: reward / 2}, {"__all__": over}, {"__all__": False}, {}


def small(config: Any, env: type) -> Any:
    """Three envs in the main process, and batches that take about a second."""
    config.environment(env).debugging(seed=0).reporting(min_time_s_per_iteration=0)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=3)
    if isinstance(config, PPOConfig):
        config.training(train_batch_size=384, minibatch_size=96, num_epochs=4)
    return config.training(lr=0.01, gamma=0.5)


def old_stack(env: type, framework: str = "torch", **model: Any) -> Any:
    config = small(PPOConfig(), env).framework(framework).training(model={"max_seq_len": 6} | model)
    return config.api_stack(
        enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
    )


def new_stack(env: type, module: type, config: Any = None) -> Any:
    spec = RLModuleSpec(module, model_config={"max_seq_len": 6})
    return small(config or PPOConfig(), env).rl_module(rl_module_spec=spec)


def stock_lstm(env: type, module: type) -> Any:
    """For a module that builds on RLlib's own."""
    sizes = {"max_seq_len": 6, "lstm_cell_size": 32, "fcnet_hiddens": [32]}
    spec = RLModuleSpec(module, model_config=sizes | {"use_lstm": True, "vf_share_layers": True})
    return small(PPOConfig(), env).rl_module(rl_module_spec=spec)


def learn(config: Any, goal: float = 0.8, iterations: int = 30) -> Any:
    """Trains until the mean return reaches `goal`, and gives the algorithm."""
    algorithm = config.build_algo()
    for _ in range(iterations):
        score = algorithm.train().get("env_runners", {}).get("episode_return_mean", np.nan)
        if score >= goal:
            print(f"learned: the return is {score:.2f}")
            return algorithm
    raise RuntimeError(f"learned too little: the return is {score:.2f}, and the goal is {goal}")
