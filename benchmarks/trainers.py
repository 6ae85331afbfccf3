"""Each trainer as a function that does one iteration and says how many env steps that was."""

import importlib
from collections.abc import Callable
from typing import Any

from . import setting
from .cheap_env import FEATURES, CheapEnv

Iterate = Callable[[], int]

PACKAGE = "bench_agent"
SETTINGS = [
    "env.id=benchmarks.cheap_env:CheapEnv",
    "env.kwargs.masked=true",
    f"model.max_seq_len={setting.SEQUENCE}",
    f"train.envs_per_worker={setting.ENVS}",
    f"train.batch_size={setting.BATCH}",
    f"train.minibatch_size={setting.MINIBATCH}",
    f"train.epochs={setting.EPOCHS}",
    f"train.lr={setting.LR}",
]


def build(*overrides: str) -> Any:
    build_config = importlib.import_module(f"{PACKAGE}.config").build_config
    return build_config("config.toml", overrides).build_algo()


def generated(*overrides: str) -> Iterate:
    algorithm = build(*SETTINGS, *overrides)

    def iterate() -> int:
        before = algorithm.steps
        return int(algorithm.train()["summary"]["steps"] - before)

    return iterate


def stock_rllib() -> Iterate:
    # The same private Ray, and no import of TensorFlow, so that only training differs.
    importlib.import_module(f"{PACKAGE}.rllib.cluster").start_private_ray()
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

    _one_thread()
    model = DefaultModelConfig(
        fcnet_hiddens=[setting.WIDTH] * 2,
        use_lstm=True,
        lstm_cell_size=setting.WIDTH,
        max_seq_len=setting.SEQUENCE,
        vf_share_layers=True,
    )
    config = PPOConfig().environment(CheapEnv).rl_module(model_config=model)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=setting.ENVS)
    config.training(
        train_batch_size=setting.BATCH,
        minibatch_size=setting.MINIBATCH,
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


def recurrent_ppo() -> Iterate:
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
    from stable_baselines3.common.vec_env import DummyVecEnv
    from torch import nn

    class Trunk(BaseFeaturesExtractor):
        def __init__(self, space: Any) -> None:
            super().__init__(space, setting.WIDTH)
            self.dense = nn.Sequential(*create_mlp(FEATURES, 0, [setting.WIDTH] * 2, nn.Tanh))

        def forward(self, observations: Any) -> Any:
            return self.dense(observations)

    _one_thread()
    model = RecurrentPPO(
        "MlpLstmPolicy",
        DummyVecEnv([CheapEnv] * setting.ENVS),
        n_steps=setting.BATCH // setting.ENVS,
        batch_size=setting.MINIBATCH,
        n_epochs=setting.EPOCHS,
        learning_rate=setting.LR,
        gamma=setting.GAMMA,
        ent_coef=setting.ENTROPY,
        policy_kwargs={
            "features_extractor_class": Trunk,
            "net_arch": [],
            "lstm_hidden_size": setting.WIDTH,
            "shared_lstm": True,
            "enable_critic_lstm": False,
        },
        device="cpu",
    )

    def iterate() -> int:
        model.learn(setting.BATCH, reset_num_timesteps=False)
        return setting.BATCH

    return iterate


def bare_loop() -> Iterate:
    from .bare_loop import BareLoop

    _one_thread()
    return BareLoop().iterate


def _one_thread() -> None:
    import torch

    torch.set_num_threads(1)
