"""The one setting that every trainer is given."""

ENVS = 32
BATCH = 4096
MINIBATCH = 1024
EPOCHS = 4
WIDTH = 64  # two dense layers, then an LSTM
SEQUENCE = 32
LR = 3e-4
GAMMA = 0.98
LAMBDA = 0.95
CLIP = 0.2
ENTROPY = 0.01
VALUE_WEIGHT = 0.5
GRADIENT_NORM = 0.5
