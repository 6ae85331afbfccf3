"""`python -m scaffold.examination FOLDER FILE.py:callable TIMEOUT MASK_KEY`"""

import inspect
import os
import site
import sys
import traceback
from pathlib import Path
from typing import Any

import ray

from masked_rnn.cluster.session import start_private_ray
from masked_rnn.envs.loading import find_callable
from masked_rnn.errors import UserError

from ..cookbook import Recipe
from ..errors import UsageError
from ..recipe_search import recipes_for
from .report import Finding, Report

_FRAMES, _LINES = 4, 6
_OURS = str(Path(__file__).parent)
_NOT_THE_USERS = (_OURS, *site.getsitepackages(), site.getusersitepackages())
_MAY_BE_OURS = (
    "\nThat line is doctor's own. If the config trains without doctor, it is not at fault."
)


def main(folder: str, target: str, timeout: str, mask_key: str) -> None:
    report = Report(Path(folder), float(timeout))
    try:
        report.begin("starting Ray")
        start_private_ray()
        ray.init = lambda *_, **__: None  # the user's own call would fail, or join a cluster
        report.begin("making the config")
        config = _find(target)()
        from .run import examine  # only now, since the user's code may set up TensorFlow

        examine(config, mask_key or None, report)
    except UsageError as error:
        report.add(Finding("runs", "refused", str(error)))
    except Exception as error:
        recipes = [recipe.name for recipe in _recipes_for(error)]
        report.fault("runs", f"it fails while {report.last_stage()}:\n{_ending(error)}", *recipes)
    report.begin("stopping")
    ray.shutdown()
    os._exit(0)  # a learner's thread may never end


def _find(target: str) -> Any:
    sys.argv[:] = [target.rpartition(":")[0]]  # for a script that parses its arguments
    try:
        make_config = find_callable(target, "doctor")
    except UserError as error:
        recipes = _recipes_for(error.__cause__) if error.__cause__ else []
        lines = [str(error), *(recipe.pointer for recipe in recipes)]
        raise UsageError("\n".join(lines)) from error
    try:
        inspect.signature(make_config).bind()
    except TypeError as error:
        raise UsageError(
            f"doctor calls {target} with no arguments, and it is {error}. Give that a default, "
            "or name a function that passes it."
        ) from error
    return make_config


def _recipes_for(error: BaseException) -> list[Recipe]:
    parts = traceback.format_exception(error)
    return recipes_for("".join(part for part in parts if _OURS not in part))


def _ending(error: BaseException) -> str:
    """Of the first error, which RLlib wraps in others, with the user's own frames."""
    while error.__cause__ is not None:
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not f.filename.startswith(_NOT_THE_USERS)]
    shown = [frame for frame in frames if frame in own[-_FRAMES:] or frame is frames[-1]]
    message = "".join(traceback.format_exception_only(error))
    lines = [*traceback.format_list(shown), *message[:1500].splitlines(keepends=True)[:_LINES]]
    is_ours = bool(frames) and frames[-1].filename.startswith(_OURS)
    return "".join(lines).rstrip() + _MAY_BE_OURS * is_ours


if __name__ == "__main__":
    main(*sys.argv[1:])
