"""Training. `config.py` builds the AlgorithmConfig, and `new/` and `old/` serve RLlib's two stacks."""
