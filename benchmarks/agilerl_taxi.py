"""AgileRL's recurrent masked PPO on the radio taxi. docs/comparison.md has the results.

It needs `agilerl` and `peft`, which this project does not install.
"""

import argparse
import json
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from agilerl.algorithms import RecurrentPPO
from agilerl.hpo.mutation import Mutations
from agilerl.hpo.tournament import TournamentSelection
from agilerl.training.train_on_policy import train_on_policy
from agilerl.utils.utils import make_vect_envs

from gallery.radio_taxi.env import make_env

ENVS, EPISODES, GENERATION_STEPS = 32, 300, 10_000
LIKE_OURS = {
    "lr": 2e-3,
    "gamma": 0.98,
    "learn_step": 2048,
    "batch_size": 8,  # sequences, not steps
    "max_seq_len": 32,
    "net_config": {
        "encoder_config": {"hidden_state_size": 64, "num_layers": 1},
        "head_config": {"hidden_size": [64]},
    },
}


def train(options: argparse.Namespace) -> Any:
    """The fittest agent. The population shares the steps."""
    np.random.seed(options.seed)
    torch.manual_seed(options.seed)
    envs: Any = make_vect_envs(num_envs=ENVS, make_env=make_env, should_async_vector=False)
    if options.like_ours:
        envs = gym.wrappers.vector.NormalizeReward(envs, gamma=0.98)
    envs.reset(seed=ENVS * options.seed)

    settings = (LIKE_OURS if options.like_ours else {}) | options.set
    spaces = envs.single_observation_space, envs.single_action_space
    agents = RecurrentPPO.population(options.population, *spaces, num_envs=ENVS, **settings)
    steps = options.steps // options.population
    plan: dict[str, Any] = {"max_steps": steps, "evo_steps": steps, "verbose": False}
    if options.population > 1:
        plan["evo_steps"] = GENERATION_STEPS
        plan["selection_strategy"] = TournamentSelection(2, True, options.population)
        plan["mutation"] = Mutations(  # the weights are the defaults of AgileRL's manifests
            no_mutation=0.4,
            architecture=0.2,
            new_layer_prob=0.2,
            parameters=0.2,
            activation=0.0,
            rl_hp=0.2,
            mutate_elite=False,
            rand_seed=options.seed,
        )
    agents, _ = train_on_policy(envs, "radio taxi", "PPO", agents, **plan)
    return agents[0]  # selection puts the fittest first


def score(agent: Any, seed: int) -> dict[str, float]:
    """New episodes that sample from the policy, as in the gallery."""
    agent.set_training_mode(False)
    envs: Any = gym.vector.SyncVectorEnv([make_env] * EPISODES)
    observations, info = envs.reset(seed=10_000 + EPISODES * seed)
    state = agent.get_initial_hidden_state(EPISODES)
    returns, playing, illegal = np.zeros(EPISODES), np.ones(EPISODES, bool), 0
    while playing.any():
        masks = info["action_mask"]
        actions, *_, state = agent.get_action(observations, masks, hidden_state=state)
        illegal += int((playing & (masks[np.arange(EPISODES), actions] == 0)).sum())
        observations, rewards, terminated, truncated, info = envs.step(actions)
        returns += playing * rewards
        playing &= ~(terminated | truncated)
    return {"return_mean": round(float(returns.mean()), 2), "illegal_actions": illegal}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=400_000, help="over the whole population")
    parser.add_argument("--like-ours", action="store_true", help="in place of AgileRL's defaults")
    parser.add_argument("--population", type=int, default=1, help="more than 1 evolves")
    parser.add_argument("--set", type=json.loads, default={}, help="PPO's arguments, as JSON")
    options = parser.parse_args()
    torch.set_num_threads(1)
    agent = train(options)
    found = {"agent_steps": agent.metrics.steps, "lr": agent.lr, **score(agent, options.seed)}
    print(json.dumps(vars(options) | found))


if __name__ == "__main__":
    main()
