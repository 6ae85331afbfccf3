"""Fixed: TensorFlow is told to use Keras 2 before it is imported."""

import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"

from ..toys import Recall, old_stack


class Env(Recall):
    def observe(self) -> dict:
        observation = super().observe()
        self.mask[:] = 1  # this recipe needs no mask
        return observation


old_stack(Env, "tf2", fcnet_hiddens=[32]).build_algo().train()
print("trained")
