"""TensorFlow, a nested observation, the previous action and reward, and workers."""

import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # before RLlib is imported

from ray.rllib.algorithms.ppo import PPOConfig

from masked_rnn.rllib import MaskedRecurrentTFModel

from ..toys import NestedRecall

options = {"core": "lstm", "obs_key": "observation", "mask_key": "mask", "max_seq_len": 50}
options |= {"prev_action": True, "prev_reward": True}
config = PPOConfig().environment(NestedRecall).framework("tf2")
config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
config.env_runners(num_env_runners=2, num_envs_per_env_runner=3, num_cpus_per_env_runner=0.5)
config.training(model={"custom_model": MaskedRecurrentTFModel, "custom_model_config": options})
config.training(lr=3e-3, gamma=0.5, train_batch_size=500, num_epochs=4)

algorithm = config.build_algo()
for _ in range(15):
    print(algorithm.train()["env_runners"]["episode_return_mean"])
