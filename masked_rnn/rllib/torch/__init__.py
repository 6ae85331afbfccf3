"""The parts of training that depend on torch. `rllib/tensorflow/` has the same names."""
