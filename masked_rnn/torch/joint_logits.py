"""Logits for combinations of choices, as in one softmax over all that are legal.

They are summed back, so an earlier choice is as likely as the legal ones after it are good. A head
that only sees the earlier choices has to learn that by itself, and takes far longer.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from masked_rnn.common.legality import Lookup, masks_of, pass_back
from masked_rnn.spec import Stage

from .logits import ApplyMask
from .scaled_linear import ScaledLinear

_MOST_LOGITS = 2**14  # of one stage
_LR_SCALE = 3  # each combination is seldom met, so its logit must move faster


class JointLogits(nn.Module):
    """A stage has them for the choices that its mask depends on, or else for the one before it.

    Rows have no places of their own, so a stage that picks one takes no part.
    """

    def __init__(self, stages: Sequence[Stage], input_size: int, apply_mask: ApplyMask) -> None:
        super().__init__()
        self.stages, self.logits, self.apply_mask = stages, nn.ModuleDict(), apply_mask
        self.given: dict[int, tuple[int, ...]] = {}
        single = [
            i for i, stage in enumerate(stages) if len(stage.choices) == 1 and not stage.picks
        ]
        for index, stage in enumerate(stages):
            given = stage.given or tuple(i for i in single if i < index)[-1:]
            count = math.prod(sum(stages[i].choices) for i in (*given, index))
            is_fixed = not stage.picks and set(given) <= set(single)
            if given and stage.mask_shape and is_fixed and count <= _MOST_LOGITS:
                self.given[index] = given
                self.logits[str(index)] = ScaledLinear(input_size, count, _LR_SCALE, gain=0.03)

    def forward(self, x: Tensor, mask: Tensor, sizes: Sequence[Any]) -> dict[int, Lookup]:
        """From x[N,F] and mask[N,mask_size], for each stage that has any or comes before one."""
        masks, lookups = masks_of(mask > 0, self.stages, sizes), {}
        for index, given in self.given.items():
            flags = masks[index].values
            if not masks[index].given:
                flags = flags.repeat(1, *sizes[given[0]])
            logits = self.logits[str(index)](x).float()
            lookups[index] = Lookup(given, self.apply_mask(logits, flags))
        return pass_back(lookups, sizes, torch.add, lambda logits: logits.logsumexp(dim=-1))
