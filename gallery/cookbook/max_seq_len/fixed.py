"""Fixed: the module is given max_seq_len."""

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from ..new_stack_lstm import MaskedLSTMModule
from ..toys import Recall, learn, small

spec = RLModuleSpec(MaskedLSTMModule, model_config={"max_seq_len": 6})
learn(small(PPOConfig(), Recall).rl_module(rl_module_spec=spec))
