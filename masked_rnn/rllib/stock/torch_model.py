"""The model for torch on RLlib's old API stack."""

from typing import Any

import torch
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import Tensor, nn

from masked_rnn.spec import MASK
from masked_rnn.torch import BaseNetwork

from .model_v2 import OldStackModel
from .torch_inputs import TORCH, require_flags, require_numbers


class MaskedRecurrentModel(OldStackModel, TorchModelV2, nn.Module):
    """`model={"custom_model": MaskedRecurrentModel, "custom_model_config": {"core": "gru"}}`"""

    back_end = "torch-old"

    def __init__(self, *args: Any, **options: Any) -> None:
        self._require_old_stack(args)
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, *args)
        self.network: BaseNetwork = self._set_up(options, TORCH)

    def get_initial_state(self) -> list[Tensor]:
        return [torch.zeros(self.network.state_size)]  # with no batch axis

    def forward(
        self, batch: Any, state: list[Tensor], seq_lens: Any
    ) -> tuple[Tensor, list[Tensor]]:
        self._require(state)
        arrays = self._arrays(batch, [len(state[0]), -1], TORCH)
        first = next(iter(arrays.values()))
        if MASK in arrays:
            require_flags(arrays[MASK])
        is_padded = first.shape[1] > 1 and seq_lens is not None
        lengths = torch.as_tensor(seq_lens, device=first.device) if is_padded else None
        logits, self._values, after = self.network(arrays, state[0].float(), lengths)
        require_numbers(logits)
        return logits.flatten(0, 1), [after]

    def value_function(self) -> Tensor:
        return self._values.flatten()
