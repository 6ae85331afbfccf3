"""The parts of training that depend on TensorFlow. `rllib/torch/` has the same names."""
