"""The checks of what DQN learns from, on the new stack."""

import numpy as np
import tree

from masked_rnn.spaces.leaves import ABSENT, look_up
from masked_rnn.steps.masks import MaskReader

from .mask_wrapper import Mask, short
from .report import Report
from .stack import QBatch, Stack

_RECIPE = "masked_dqn"
_HUGE = 1e6  # no fresh network gives that, unless a mask's number has leaked into it


def targets(batch: QBatch, mask: Mask, report: Report) -> None:
    given = look_up(batch.next_observations, mask.place.path)
    if mask.place.source != "observation" or given is ABSENT or tree.is_nested(given):
        return report.unchecked("the learner's batch does not show the mask", "training")
    reader = MaskReader(mask.place.settings, mask.actions)
    legal = np.array([reader.copy(row) for row in given]).reshape(batch.next_values.shape) > 0
    limited = legal.any(axis=1) & ~legal.all(axis=1)
    if not limited.any():
        return report.unchecked("no next step of the batch had an illegal action", "training")
    legal, values = legal[limited], batch.next_values[limited]
    if (wrong := ~legal[np.arange(len(legal)), values.argmax(axis=1)]).any():
        evidence = (
            f"the target's best next action is illegal at {wrong.sum()} of {len(legal)} steps"
        )
        report.fault(
            "training", f"{evidence}, first with the mask {short(legal[wrong][0])}", _RECIPE
        )
    elif (size := np.abs(values[legal]).max()) > _HUGE:
        evidence = f"a legal action has a value of {size:.1g}. Take the dueling mean over the legal"
        report.fault("training", f"{evidence} actions alone", _RECIPE)
    else:
        report.ok("training", f"the target's best next action is legal at {len(legal)} steps")


def replay(stack: Stack, batch: QBatch, report: Report) -> None:
    if not stack.has_state:
        report.unchecked("DQN with no memory needs only single steps", "replay")
    elif batch.longest > 1:
        report.ok("replay", f"DQN learns from sequences of up to {batch.longest} steps")
    else:
        report.fault(
            "replay",
            "DQN learns from single steps, which teach no memory. Take the EpisodeReplayBuffer, "
            "and give max_seq_len to config.rl_module(model_config=...), not to the spec",
            _RECIPE,
        )
