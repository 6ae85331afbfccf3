"""Training. `config.py` builds the AlgorithmConfig, and `new/` and `old/` serve RLlib's two stacks.

The public names are the models of `stock/`, for a config of the user's own.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .stock.module import MaskedRecurrentModule
    from .stock.tf_model import MaskedRecurrentTFModel
    from .stock.torch_model import MaskedRecurrentModel

__all__ = ["MaskedRecurrentModel", "MaskedRecurrentModule", "MaskedRecurrentTFModel"]

# Imported when first used, so that each needs only its own framework.
_HOMES = {
    "MaskedRecurrentModule": "module",
    "MaskedRecurrentModel": "torch_model",
    "MaskedRecurrentTFModel": "tf_model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".stock.{_HOMES[name]}", __name__), name)
