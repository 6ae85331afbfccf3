"""A MultiDiscrete action with one flat mask, and then an episode one step at a time."""

from ray.rllib.algorithms.ppo import PPOConfig

from masked_rnn.rllib import MaskedRecurrentModel

from ..toys import MultiRecall

options = {"core": "lstm", "hidden": [6, 6], "activation": "relu", "core_size": 10}
config = PPOConfig().environment(MultiRecall).framework("torch")
config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
config.env_runners(num_env_runners=0, num_envs_per_env_runner=4)
config.training(model={"custom_model": MaskedRecurrentModel, "custom_model_config": options})
config.training(lr=1e-2, gamma=0.5, train_batch_size=500, num_epochs=4)

algorithm = config.build_algo()
for _ in range(25):
    print(algorithm.train()["env_runners"]["episode_return_mean"])

env, state = MultiRecall(), algorithm.get_policy().get_initial_state()
observation, is_over = env.reset()[0], False  # from the env, and never from a space's sample()
while not is_over:
    action, state = algorithm.compute_single_action(observation, state, explore=False)[:2]
    observation, reward, is_over = env.step(action)[:3]
