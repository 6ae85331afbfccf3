"""RLlib's old API stack. Its ModelV2 is in `rllib/torch/` or `rllib/tensorflow/`."""
