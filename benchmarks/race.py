"""Seconds from the start of a process until its trainer has learned Taxi, with the mask."""

import math
import signal
import statistics
import time
from collections import deque
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

import masked_rnn

from . import trainers

GOAL, EPISODES, MOST_SECONDS = 7.0, 100, 300  # the best policy's mean return is 7.93
# A project's defaults, which the others get too.
ENVS, BATCH, MINIBATCH, EPOCHS, LR, GAMMA, LAMBDA = 32, 2048, 256, 4, 2e-3, 0.98, 0.95


class Taxi(gym.Wrapper):
    """The referee: it interrupts the process once the latest episodes of all copies are good enough."""

    returns: deque[float] = deque([-math.inf] * EPISODES, EPISODES)
    result: dict[str, float] = {}
    steps = 0

    def __init__(self) -> None:
        super().__init__(gym.make("Taxi-v3"))

    def reset(self, **options: Any) -> Any:
        self._return = 0.0
        return super().reset(**options)

    def step(self, action: Any) -> Any:
        given = super().step(action)
        self._return += float(given[1])
        Taxi.steps += 1
        if (given[2] or given[3]) and not self.result:
            self.returns.append(self._return)
            seconds = time.time() - psutil.Process().create_time()
            if (has_won := statistics.fmean(self.returns) >= GOAL) or seconds > MOST_SECONDS:
                self.result.update(seconds=seconds if has_won else math.inf, steps=Taxi.steps)
                signal.raise_signal(signal.SIGINT)
        return given


def run(trainer: str, seed: int, *options: str) -> dict[str, float]:
    with suppress(KeyboardInterrupt):
        globals()[trainer](seed, *options)
    return Taxi.result


def generated(seed: int, core: str) -> None:
    settings = [f"--env={__name__}:Taxi", f"--set=model.core={core}", f"--seed={seed}"]
    trainers.of_project("__main__").main(["train", *settings])


def rllib_example(seed: int) -> None:
    masked_rnn.start_private_ray()
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec
    from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
    from ray.tune import register_env

    def make(_: Any) -> gym.Env:
        taxi = Taxi()
        flat: gym.Env = gym.wrappers.FlattenObservation(gym.wrappers.NormalizeReward(taxi, GAMMA))
        parts: dict[str, gym.Space] = {
            "observations": gym.spaces.Box(0, 1, (500,)),
            "action_mask": gym.spaces.Box(0, 1, (6,)),
        }
        return gym.wrappers.TransformObservation(
            flat,
            lambda x: {"observations": np.float32(x), "action_mask": np.float32(_mask(taxi))},
            gym.spaces.Dict(parts),
        )

    register_env("taxi", make)
    config = PPOConfig().environment("taxi").debugging(seed=seed)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=ENVS)
    config.training(train_batch_size=BATCH, minibatch_size=MINIBATCH, num_epochs=EPOCHS, lr=LR)
    config.training(gamma=GAMMA, lambda_=LAMBDA, clip_param=0.2, entropy_coeff=0.01)
    config.training(vf_loss_coeff=0.5, grad_clip=0.5, use_kl_loss=False)
    model = {"fcnet_hiddens": [64, 64]}
    config.rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule, model_config=model))
    algorithm = config.build_algo()
    while True:
        algorithm.train()


def maskable_ppo(seed: int) -> None:
    from sb3_contrib import MaskablePPO
    from sb3_contrib.common.wrappers import ActionMasker
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    def make() -> gym.Env:
        return ActionMasker(Taxi(), _mask)

    MaskablePPO(
        "MlpPolicy",
        VecNormalize(DummyVecEnv([make] * ENVS), norm_obs=False, gamma=GAMMA),
        learning_rate=LR,
        n_steps=BATCH // ENVS,
        batch_size=MINIBATCH,
        n_epochs=EPOCHS,
        gamma=GAMMA,
        gae_lambda=LAMBDA,
        ent_coef=0.01,
        seed=seed,
        device="cpu",
    ).learn(10**9)


def _mask(env: Any) -> np.ndarray:
    return env.unwrapped.action_mask(env.unwrapped.s)
