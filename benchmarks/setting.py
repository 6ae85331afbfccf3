"""The settings that every trainer is given."""

from dataclasses import dataclass

ENVS = 32
EPOCHS = 4
SEQUENCE = 32
LR = 3e-4
GAMMA = 0.98
LAMBDA = 0.95
CLIP = 0.2
ENTROPY = 0.01
VALUE_WEIGHT = 0.5
GRADIENT_NORM = 0.5
CHANNELS = (16, 32, 32, 32)  # of the 3x3 convolutions with stride 2 that a project gives 84x84
IMAGE_FEATURES = 128
JOBS = (  # dispatching, with its table alone
    "env.id=gallery.dispatching.dispatch:DispatchEnv",
    "env.obs_key=jobs",
    'env.ignore_keys=["machine"]',
)


@dataclass(frozen=True)
class Task:
    frames: bool = False
    actions: int = 8
    batch: int = 4096
    minibatch: int = 1024
    width: int = 64  # two dense layers, then an LSTM


TASKS = {
    "vectors": Task(),
    "images": Task(frames=True, batch=2048, minibatch=256, width=256),
    "actions": Task(actions=10_000, batch=2048, minibatch=256),
}
