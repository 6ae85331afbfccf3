"""The extra losses of custom.py. It imports no Ray, so that `check` can try them."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from masked_rnn.errors import UserError, describe
from masked_rnn.rllib.torch.optimizer import get_optimizer_state, set_optimizer_state
from masked_rnn.spec import TAKEN, Steps
from masked_rnn.storage.files import Arrays
from masked_rnn.torch import BaseNetwork, Output
from masked_rnn.torch.distributions import Choices
from masked_rnn.torch.framework import as_tensors
from masked_rnn.torch.transfer import to_device

_WEIGHTS = "loss weights/"  # in a checkpoint
Losses = Mapping[str, Callable[..., Any]]
_Column = Callable[[str], Any]


class ExtraLosses(nn.Module):
    def __init__(self, network: BaseNetwork, losses: Losses) -> None:
        super().__init__()
        self._settings = network.spec.custom
        self._losses = {  # `func` is a partial's
            name: loss(network) if isinstance(getattr(loss, "func", loss), type) else loss
            for name, loss in losses.items()
        }
        for name, loss in self._losses.items():
            if isinstance(loss, nn.Module):
                self.add_module("loss/" + re.sub("[.:]", "_", name), loss)

    def forward(self, output: Output, lengths: Tensor, column: _Column) -> dict[str, Tensor]:
        """`column` gives a column of the batch, as [1,R,...] like `output`, or None."""
        if not self._losses:
            return {}
        steps = self._steps(output, lengths, column)
        results = {}
        for name, loss in self._losses.items():
            try:
                results[name] = result = loss(steps)
            except Exception as error:
                names = f" The arrays are {list(steps.observation)}." * isinstance(error, KeyError)
                raise UserError(
                    f"LOSSES[{name!r}] of custom.py failed. {describe(error)}{names}"
                ) from error
            if not isinstance(result, Tensor) or result.ndim:
                raise UserError(
                    f"LOSSES[{name!r}] of custom.py gave {getattr(result, 'shape', result)!r:.80}. "
                    "It must give one number as a tensor: take the mean over the steps."
                )
        return results

    def stored(self, optimizer: torch.optim.Optimizer) -> Arrays:
        weights = {_WEIGHTS + name: x.cpu().numpy().copy() for name, x in self.state_dict().items()}
        return weights | get_optimizer_state(self, optimizer)

    def restore(self, optimizer: torch.optim.Optimizer, arrays: Arrays) -> None:
        """Losses that have been added or reshaped since then start afresh."""
        fitting = {
            name: torch.tensor(stored)
            for name, x in self.state_dict().items()
            if (stored := arrays.get(_WEIGHTS + name)) is not None and stored.shape == x.shape
        }
        self.load_state_dict(fitting, strict=False)
        slots = {key: value for key, value in arrays.items() if key.partition(":")[0] in fitting}
        set_optimizer_state(self, optimizer, slots)

    def _steps(self, output: Output, lengths: Tensor, column: _Column) -> Steps:
        # RLlib's own runners add a step after an episode's last, which is not to be learned from.
        mask = column("loss_mask")
        real = slice(None) if mask is None else mask[0].bool()
        sequence = torch.repeat_interleave(lengths.long())
        sequence = sequence if mask is None else to_device(sequence, mask.device)[real]
        continues = sequence.diff(append=sequence.new_tensor([-1])) == 0
        return Steps(
            observation={
                name: x[0, real] for name, x in output.observation.items() if name != TAKEN
            },
            features=output.features[0, real],
            logits=output.logits[0, real],
            value=output.value[0, real],
            actions=column("actions")[0, real],
            rewards=column("rewards")[0, real],
            continues=to_device(continues, output.logits.device),
            custom=self._settings,
        )


def try_losses(network: BaseNetwork, losses: Losses, observation: Mapping[str, np.ndarray]) -> None:
    """On one sequence of observations [1,T,...], with made-up actions and rewards."""
    output = network.run(as_tensors(observation), torch.zeros(1, network.state_size))
    spec, logits = network.spec, output.logits.detach()
    if spec.stages:
        actions = output.actions.detach()
        actions = actions if spec.continuous else actions.squeeze(-1)
    else:
        actions = Choices(logits, spec.choices).mode() if spec.choices else logits.chunk(2, -1)[0]
    ones = torch.ones(logits.shape[:2])
    columns = {"actions": actions, "rewards": ones}
    ExtraLosses(network, losses)(output, torch.tensor([ones.numel()]), columns.get)
