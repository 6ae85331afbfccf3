"""DQN with a mask and a memory, on the new stack."""

from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module import RLModuleSpec

from masked_rnn.rllib import MaskedRecurrentModule

from ..toys import Recall

config = DQNConfig().environment(Recall).env_runners(rollout_fragment_length=16)
config.rl_module(rl_module_spec=RLModuleSpec(MaskedRecurrentModule, model_config={"core": "gru"}))
# With these two DQN replays sequences. The core "none" needs neither.
config.rl_module(model_config={"max_seq_len": 8})
config.training(replay_buffer_config={"type": "EpisodeReplayBuffer"})
config.training(lr=2e-3, gamma=0.5, epsilon=[(0, 1.0), (4000, 0.02)])

algorithm = config.build_algo()
for _ in range(8):
    print(algorithm.train()["env_runners"]["episode_return_mean"])
