"""`imitate` exists for torch alone."""

from argparse import Namespace

from ..errors import UserError
from .console import Console


def run(arguments: Namespace, console: Console) -> int:
    raise UserError(
        "imitate needs torch. Move there with `copier update --data framework=torch`, or clone in "
        "a torch project: train --init-from takes its run here too."
    )
