"""RLlib's new API stack: the RLModule, the learners and the runners."""
