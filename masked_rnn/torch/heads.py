"""Policy heads. Each is `(x[B,T,F], observation) -> (masked logits[B,T,A], actions or None)`."""

from torch import Tensor, nn

from masked_rnn.spec import MASK, NetworkSpec

from .autoregressive import AutoregressiveHead
from .gaussian import Gaussian
from .inputs import Observation
from .logits import ApplyMask


def policy_head(spec: NetworkSpec, input_size: int, apply_mask: ApplyMask) -> nn.Module:
    if spec.stages:
        return AutoregressiveHead(spec, input_size, apply_mask)
    if spec.choices:
        return ChoiceHead(input_size, spec.logits_size, apply_mask)
    return GaussianHead(input_size, spec.continuous)


class ChoiceHead(nn.Linear):
    def __init__(self, input_size: int, choices: int, apply_mask: ApplyMask) -> None:
        super().__init__(input_size, choices)
        nn.init.orthogonal_(self.weight, 0.01)  # so that the first policy is close to uniform
        nn.init.zeros_(self.bias)
        self.apply_mask = apply_mask

    def forward(self, x: Tensor, observation: Observation) -> tuple[Tensor, None]:  # type: ignore[override]
        return self.apply_mask(super().forward(x), observation[MASK]), None


class GaussianHead(Gaussian):
    def forward(self, x: Tensor, observation: Observation) -> tuple[Tensor, None]:  # type: ignore[override]
        return super().forward(x), None
