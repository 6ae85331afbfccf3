"""`export`: one step of the policy as ONNX, from the env's own arrays to the env's own action."""

import importlib.util
import os
import tempfile
from argparse import Namespace
from pathlib import Path

from ..errors import UserError
from ..network import ONNX_CONVERTER
from ..storage.files import write_atomically
from ..storage.policy import StoredPolicy
from .console import Console
from .options import require_suffix


def run(arguments: Namespace, console: Console) -> int:
    policy = StoredPolicy.load(arguments.run)
    require_suffix("--out", arguments.out, ".onnx")
    for package in ("onnx", ONNX_CONVERTER):
        if importlib.util.find_spec(package) is None:
            raise UserError(f'export needs {package}. Install it: pip install -e ".[export]"')

    with tempfile.TemporaryDirectory() as scratch, console.noise_to(Path(os.devnull)):
        import onnx

        from ..agent import load_network
        from ..network.runtime import write_onnx
        from ..wrapping.onnx_graph import describe_interface, wrap_network

        write_onnx(load_network(policy), Path(scratch, "network.onnx"))
        network = onnx.load(Path(scratch, "network.onnx"))
        model = wrap_network(network, policy.layout, policy.settings.env, policy.statistics)
    write_atomically(arguments.out, model.SerializeToString())
    console.result(f"Wrote {arguments.out}\n{describe_interface(model)}")
    return 0
