"""The parts that a torch network is made of. It imports only torch and numpy."""

from .attention import GatedBlock
from .base import BaseNetwork, Core, Output
from .encoders import BranchEncoder, DenseStack, join, linear
from .ffm import FFMCore
from .heads import policy_head
from .inputs import Observation
from .logits import illegal_logit
from .padding import ALL_STEPS, RealSteps
from .sets import SetEncoder

__all__ = [
    "ALL_STEPS",
    "BaseNetwork",
    "BranchEncoder",
    "Core",
    "DenseStack",
    "FFMCore",
    "GatedBlock",
    "Observation",
    "Output",
    "RealSteps",
    "SetEncoder",
    "illegal_logit",
    "join",
    "linear",
    "policy_head",
]
