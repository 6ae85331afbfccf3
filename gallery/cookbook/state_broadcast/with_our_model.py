"""A Tuple observation, and a mask around attention. For an LSTM, the core is "lstm"."""

from ray.rllib.algorithms.ppo import PPOConfig

from masked_rnn.rllib import MaskedRecurrentModel

from ..toys import TupleRecall

options = {"core": "attention", "obs_key": "real_obs", "attention_window": 10}
config = PPOConfig().environment(TupleRecall).framework("torch")
config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
config.env_runners(num_env_runners=0, num_envs_per_env_runner=4)
config.training(model={"custom_model": MaskedRecurrentModel, "custom_model_config": options})
config.training(lr=3e-3, gamma=0.5, train_batch_size=500, num_epochs=4)

algorithm = config.build_algo()
for _ in range(15):
    print(algorithm.train()["env_runners"]["episode_return_mean"])
