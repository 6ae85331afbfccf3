"""Broken: the old stack's way to act is used on the new stack."""

import torch

from ..new_stack_lstm import MaskedLSTMModule
from ..toys import Recall, new_stack

algorithm = new_stack(Recall, MaskedLSTMModule).build_algo()
module, env = algorithm.get_module(), Recall()
for episode in range(20):
    observation = env.reset(seed=episode)[0]
    state = {name: torch.tensor(value)[None] for name, value in module.get_initial_state().items()}
    over = False
    while not over:
        action, state, _ = algorithm.compute_single_action(observation, state)
        observation, _, over = env.step(action)[:3]
print("played 20 episodes")
