"""Fixed: each step's state goes into the next."""

import torch

from ..new_stack_lstm import MaskedLSTMModule
from ..toys import Recall, learn, new_stack

module = learn(new_stack(Recall, MaskedLSTMModule), goal=0.9).get_module()

env, total = Recall(), 0.0
for episode in range(200):
    observation = env.reset(seed=episode)[0]
    state = {name: torch.tensor(value)[None] for name, value in module.get_initial_state().items()}
    over = False
    while not over:
        step = {key: torch.tensor(value)[None, None] for key, value in observation.items()}
        output = module.forward_inference({"obs": step, "state_in": state})
        state = output["state_out"]
        observation, reward, over = env.step(int(output["action_dist_inputs"].argmax()))[:3]
        total += reward

if total / 200 < 0.8:
    raise RuntimeError(f"good in training, but the return in play is {total / 200:.2f}")
print(f"played: the return is {total / 200:.2f}")
