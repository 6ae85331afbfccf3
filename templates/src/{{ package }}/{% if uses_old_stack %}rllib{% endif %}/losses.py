"""The extra losses of custom.py, which the old API stack has no place for."""

from typing import Any

from .. import custom
from ..errors import UserError


def try_losses(*_: Any) -> None:
    if custom.LOSSES:
        raise UserError(
            "LOSSES in custom.py needs torch on RLlib's new API stack. Move there with "
            "`copier update --data framework=torch --data api_stack=new`, or leave it empty."
        )
