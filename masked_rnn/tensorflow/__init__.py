"""The parts that a TensorFlow network is made of, as Keras 2 layers."""

from .attention import GatedBlock
from .base import BaseNetwork, Core
from .encoders import BranchEncoder, DenseStack, linear, orthogonal
from .ffm import FFMCore
from .heads import policy_head
from .inputs import Observation
from .logits import illegal_logit

__all__ = [
    "BaseNetwork",
    "BranchEncoder",
    "Core",
    "DenseStack",
    "FFMCore",
    "GatedBlock",
    "Observation",
    "illegal_logit",
    "linear",
    "orthogonal",
    "policy_head",
]
