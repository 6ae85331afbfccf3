"""The whole network: encode, join, remember, heads, mask."""

from torch import Tensor, nn

from .cores import build_core
from .encoders import BranchEncoder, DenseStack, join, linear
from .heads import GaussianHead
from .masking import apply_mask
from .padding import RealSteps
from .spec import NetworkSpec


class Network(nn.Module):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.widths = spec.widths
        own_layers = spec.branch_hidden if len(spec.branches) > 1 else ()
        encoders = [BranchEncoder(branch, own_layers, spec.activation) for branch in spec.branches]
        self.branches = nn.ModuleList(encoders)
        self.trunk = DenseStack(sum(e.output_size for e in encoders), spec.hidden, spec.activation)
        self.previous = BranchEncoder(spec.previous, (), spec.activation)
        self.core = build_core(spec, self.trunk.output_size + self.previous.output_size)
        self.policy: nn.Module
        if spec.choices:
            # Small weights, so that the first policy is close to uniform.
            self.policy = linear(self.core.output_size, spec.logits_size, gain=0.01)
        else:
            self.policy = GaussianHead(self.core.output_size, spec.continuous)
        self.value = linear(self.core.output_size, 1, gain=1.0)

    @property
    def state_size(self) -> int:
        """The state is one vector per episode, and starts as zeros."""
        return self.core.state_size

    def forward(
        self, observation: Tensor, state: Tensor, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """(observation[B,T,F], state[B,S]) -> (logits[B,T,A], value[B,T], state[B,S])

        No step sees a later one, so padding at the end of a sequence changes no real step, though
        the state after it means nothing. With `lengths[B]`, the per-step layers skip the padding.
        """
        real = RealSteps(lengths)
        *branches, previous, mask = real.pack(observation).split_with_sizes(self.widths, dim=-1)

        encoded = [encode(x) for encode, x in zip(self.branches, branches, strict=True)]
        x = self.trunk(join(encoded))
        if self.previous.output_size:
            x = join([x, self.previous(previous)])

        x, state = self.core.over(real, x, state)

        logits, value = self.policy(x), self.value(x)
        if self.spec.choices:
            logits = apply_mask(logits, mask)
        steps = observation.shape[1]
        return real.unpack(logits, steps), real.unpack(value, steps).squeeze(-1), state
