"""Fixed: the module is called directly, with batch and time axes."""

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
        step = {key: torch.tensor(value)[None, None] for key, value in observation.items()}
        output = module.forward_inference({"obs": step, "state_in": state})
        action, state = int(output["action_dist_inputs"].argmax()), output["state_out"]
        observation, _, over = env.step(action)[:3]
print("played 20 episodes")
