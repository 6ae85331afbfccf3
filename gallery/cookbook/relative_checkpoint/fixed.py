"""Fixed: the path is made absolute."""

import contextlib
import tempfile
from pathlib import Path

from ..new_stack_lstm import MaskedLSTMModule
from ..toys import Recall, new_stack

algorithm = new_stack(Recall, MaskedLSTMModule).build_algo()
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    path = Path("checkpoints/first").resolve()
    algorithm.save_to_path(str(path))
    algorithm.restore_from_path(str(path))
print("saved and restored")
