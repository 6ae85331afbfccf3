"""Each trainer as a function that does one iteration and says how many env steps that was."""

import importlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

import masked_rnn

from . import setting
from .cheap_env import FRAME, CheapEnv
from .setting import Task

Iterate = Callable[[], int]

PACKAGE = "bench_agent"


def settings_for(task: Task) -> list[str]:
    return [
        "env.id=benchmarks.cheap_env:CheapEnv",
        "env.kwargs.masked=true",
        f"env.kwargs.frames={str(task.frames).lower()}",
        f"env.kwargs.actions={task.actions}",
        f"model.hidden={[task.width] * 2}",
        f"model.core_size={task.width}",
        f"model.max_seq_len={setting.SEQUENCE}",
        f"train.envs_per_worker={setting.ENVS}",
        f"train.batch_size={task.batch}",
        f"train.minibatch_size={task.minibatch}",
        f"train.epochs={setting.EPOCHS}",
        f"train.lr={setting.LR}",
        f"train.gamma={setting.GAMMA}",
    ]


def of_project(module: str) -> Any:
    return importlib.import_module(f"{PACKAGE}.{module}")


def build(*overrides: str) -> Any:
    return of_project("config").build_config("config.toml", overrides).build_algo()


def generated(task: Task, device: str, *overrides: str) -> Iterate:
    algorithm = build(*settings_for(task), f"train.gpus={int(device != 'cpu')}", *overrides)

    def iterate() -> int:
        before = algorithm.steps
        return int(algorithm.train()["summary"]["steps"] - before)

    return iterate


def stock_rllib(task: Task, device: str) -> Iterate:
    masked_rnn.start_private_ray()  # the same Ray, so that only training differs
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
    from ray.tune import register_env

    _one_thread()
    # After convolutions, its model has no dense layers before the LSTM.
    model = DefaultModelConfig(
        conv_filters=[[width, 3, 2] for width in setting.CHANNELS] if task.frames else None,
        fcnet_hiddens=[task.width] * 2,
        use_lstm=True,
        lstm_cell_size=task.width,
        max_seq_len=setting.SEQUENCE,
        vf_share_layers=True,
    )
    register_env("cheap", lambda _: _as_floats(CheapEnv(task.frames, task.actions)))
    config = PPOConfig().environment("cheap").rl_module(model_config=model)
    config.learners(num_gpus_per_learner=int(device != "cpu"))
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=setting.ENVS)
    config.training(
        train_batch_size=task.batch,
        minibatch_size=task.minibatch,
        num_epochs=setting.EPOCHS,
        lr=setting.LR,
        gamma=setting.GAMMA,
        lambda_=setting.LAMBDA,
        clip_param=setting.CLIP,
        entropy_coeff=setting.ENTROPY,
        vf_loss_coeff=setting.VALUE_WEIGHT,
        grad_clip=setting.GRADIENT_NORM,
        use_kl_loss=False,
    )
    algorithm = config.build_algo()
    return lambda: int(algorithm.train()["env_runners"]["num_env_steps_sampled"])


def recurrent_ppo(task: Task, device: str) -> Iterate:
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, NatureCNN, create_mlp
    from stable_baselines3.common.vec_env import DummyVecEnv
    from torch import nn

    class Trunk(BaseFeaturesExtractor):
        def __init__(self, space: Any) -> None:
            super().__init__(space, task.width)
            first = NatureCNN(space, setting.IMAGE_FEATURES) if task.frames else nn.Identity()
            features = setting.IMAGE_FEATURES if task.frames else space.shape[0]
            self.layers = nn.Sequential(first, *create_mlp(features, 0, [task.width] * 2, nn.Tanh))

        def forward(self, observations: Any) -> Any:
            return self.layers(observations)

    _one_thread()
    model = RecurrentPPO(
        "MlpLstmPolicy",
        DummyVecEnv([lambda: CheapEnv(task.frames, task.actions)] * setting.ENVS),
        n_steps=task.batch // setting.ENVS,
        batch_size=task.minibatch,
        n_epochs=setting.EPOCHS,
        learning_rate=setting.LR,
        gamma=setting.GAMMA,
        ent_coef=setting.ENTROPY,
        policy_kwargs={
            "features_extractor_class": Trunk,
            "net_arch": [],
            "lstm_hidden_size": task.width,
            "shared_lstm": True,
            "enable_critic_lstm": False,
        },
        device=device,
    )

    def iterate() -> int:
        model.learn(task.batch, reset_num_timesteps=False)
        return task.batch

    return iterate


def bare_loop(task: Task, device: str) -> Iterate:
    from .bare_loop import BareLoop

    _one_thread()
    return BareLoop(task, device).iterate


def _as_floats(env: gym.Env) -> gym.Env:
    """RLlib's convolutions take no bytes."""
    if env.observation_space != FRAME:
        return env
    space = gym.spaces.Box(0.0, 1.0, FRAME.shape)
    return gym.wrappers.TransformObservation(env, lambda frame: frame / np.float32(255), space)


def _one_thread() -> None:
    import torch

    torch.set_num_threads(1)
