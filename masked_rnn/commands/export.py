"""`export`: one step of the policy as ONNX, from the env's own arrays to the env's own action."""

import importlib.util
import os
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from masked_rnn.agent import load_network
from masked_rnn.errors import UserError
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.storage.files import write_atomically
from masked_rnn.storage.policy import StoredPolicy

from .console import Console
from .options import require_suffix


def run(arguments: Namespace, console: Console) -> int:
    framework = arguments.project.framework
    stored = StoredPolicy.load(arguments.project, arguments.run)
    policy = stored.for_player(arguments.player, "--player")
    require_suffix("--out", arguments.out, ".onnx")
    for package in ("onnx", framework.ONNX_CONVERTER):
        if importlib.util.find_spec(package) is None:
            raise UserError(f'export needs {package}. Install it: pip install -e ".[export]"')

    with tempfile.TemporaryDirectory() as scratch, console.noise_to(Path(os.devnull)):
        import onnx

        from masked_rnn.export.graph import describe_interface, wrap_network

        # The exporter would take a side of 1 as fixed.
        rows = dict.fromkeys(policy.layout.named_sets, 2)
        network = load_network(replace(policy, layout=policy.layout.with_rows(rows)))
        allows_all = policy.settings.env.empty_mask == "allow_all"
        framework.write_onnx(network, file := Path(scratch, "network.onnx"), allows_all)
        layout = policy.layout.for_acting()
        normalizer = Normalizer(layout, policy.settings.env, policy.statistics)
        seat = layout.seat_of(arguments.player)
        forbids = policy.settings.env.mask_format == "forbidden"
        model = wrap_network(onnx.load(file), network.spec, layout, normalizer, seat, forbids)
    write_atomically(arguments.out, model.SerializeToString())
    console.result(f"Wrote {arguments.out}\n{describe_interface(model)}")
    return 0
