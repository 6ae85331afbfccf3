"""Broken: RLlib's TensorFlow code meets Keras 3."""

from ..toys import Recall, old_stack


class Env(Recall):
    def observe(self) -> dict:
        observation = super().observe()
        self.mask[:] = 1  # this recipe needs no mask
        return observation


old_stack(Env, "tf2", fcnet_hiddens=[32]).build_algo().train()
print("trained")
