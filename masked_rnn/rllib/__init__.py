"""Everything that knows of Ray. `adapter.py` hands the network to RLlib."""

import os

from ..network import FRAMEWORK

# RLlib imports every framework that is installed, which takes seconds, unless it is told not to.
_used, _unused = ("TORCH", "TF") if FRAMEWORK == "torch" else ("TF", "TORCH")
os.environ.pop(f"RLLIB_TEST_NO_{_used}_IMPORT", None)
os.environ[f"RLLIB_TEST_NO_{_unused}_IMPORT"] = "1"
