"""The baseline: RLlib's own PPO, masking example and `use_lstm`, with the settings of config.toml.

It writes metrics.jsonl to --out, and prints the trained policy's score as `evaluate --json` does.
"""

import argparse
import json
import math
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from ray.rllib.utils.torch_utils import convert_to_torch_tensor

from masked_rnn import Settings, start_private_ray
from masked_rnn.envs.loading import load_env

# isort: split
from minesweeper_agent.config import load_settings


class MaskInObservation(gym.Wrapper):
    """As RLlib's example needs it."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        mask = gym.spaces.Box(0.0, 1.0, (gym.spaces.flatdim(env.action_space),))
        parts = {"action_mask": mask, "observations": env.observation_space}
        self.observation_space = gym.spaces.Dict(parts)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._joined(observation, info), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._joined(observation, info), reward, terminated, truncated, info

    def _joined(self, observation: np.ndarray, info: dict) -> dict[str, np.ndarray]:
        return {"action_mask": info["action_mask"].astype(np.float32), "observations": observation}


def stock_config(settings: Settings, seed: int) -> PPOConfig:
    model, train = settings.model, settings.train
    network = DefaultModelConfig(
        fcnet_hiddens=list(model.hidden) or [64],  # RLlib needs a layer before its LSTM
        use_lstm=True,
        lstm_cell_size=model.core_size,
        max_seq_len=model.max_seq_len,
        vf_share_layers=True,
    )
    spec = RLModuleSpec(ActionMaskingTorchRLModule, model_config=network)
    config = PPOConfig().environment("minesweeper").rl_module(rl_module_spec=spec)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=train.envs_per_worker)
    return config.debugging(seed=seed).training(
        train_batch_size=train.batch_size,
        minibatch_size=train.minibatch_size,
        num_epochs=train.epochs,
        lr=[
            [0, train.lr],
            [train.steps // 2, train.lr],
            [train.steps, train.lr * train.final_lr_share],
        ],
        gamma=train.gamma,
        entropy_coeff=train.entropy,
        lambda_=0.95,
        clip_param=0.2,
        use_kl_loss=False,
        vf_loss_coeff=0.5,
        vf_clip_param=math.inf,
        grad_clip=0.5,
    )


def play(module: Any, env: gym.Env, episodes: int, seed: int) -> dict[str, float]:
    total, illegal = 0.0, 0
    for episode in range(episodes):
        observation, info = env.reset(seed=None if episode else seed)
        initial = convert_to_torch_tensor(module.get_initial_state())
        state, over = {name: value[None] for name, value in initial.items()}, False
        while not over:
            step = {name: torch.from_numpy(x)[None, None] for name, x in observation.items()}
            output = module.forward_inference({"obs": step, "state_in": state})
            state = output["state_out"]
            action = int(output["action_dist_inputs"].flatten().softmax(0).multinomial(1))
            illegal += not info["action_mask"][action]
            observation, reward, terminated, truncated, info = env.step(action)
            total, over = total + float(reward), terminated or truncated
    return {"episodes": episodes, "return_mean": total / episodes, "illegal_actions": illegal}


def main() -> None:
    began = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/stock"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE")
    arguments = parser.parse_args()
    settings = load_settings("config.toml", arguments.set)
    file = arguments.out / "metrics.jsonl"
    if file.exists():
        parser.error(f"{arguments.out} holds a run already. Name another folder with --out.")
    arguments.out.mkdir(parents=True, exist_ok=True)

    torch.set_num_threads(settings.train.threads)
    start_private_ray()

    def make_env(**_: Any) -> gym.Env:
        return MaskInObservation(load_env(settings.env))

    gym.register("minesweeper", make_env, disable_env_checker=True)
    algorithm, steps = stock_config(settings, arguments.seed).build_algo(), 0
    with file.open("w") as metrics:
        while steps < settings.train.steps:
            sampled = algorithm.train()["env_runners"]
            steps = int(sampled["num_env_steps_sampled_lifetime"])
            row = {
                "steps": steps,
                "seconds": time.monotonic() - began,
                "return_mean": float(sampled["episode_return_mean"]),
            }
            print(json.dumps(row), file=metrics, flush=True)
    module, env = algorithm.get_module(), make_env()
    print(json.dumps(play(module, env, arguments.episodes, 10_000 + arguments.seed)))
    algorithm.stop()


if __name__ == "__main__":
    main()
