"""The network as an RLModule, for RLlib's new API stack."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.distribution import Distribution
from ray.rllib.core.distribution.torch.torch_distribution import TorchDiagGaussian
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import (
    TARGET_NETWORK_ACTION_DIST_INPUTS,
    InferenceOnlyAPI,
    TargetNetworkAPI,
    ValueFunctionAPI,
)
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from masked_rnn.spec import NOISE, TAKEN, NetworkSpec
from masked_rnn.torch import BaseNetwork, Output
from masked_rnn.torch.distributions import Choices, Mixed, noise_for
from masked_rnn.torch.padding import RealSteps

from .losses import ExtraLosses

MEMORY = "memory"  # the one entry of RLlib's state dict
EXTRA_LOSSES = "extra_losses"


class Decision(NamedTuple):
    actions: Tensor
    logp: Tensor
    logits: Tensor
    values: Tensor
    state: Tensor

    def columns(self, with_logits: bool) -> dict[str, Tensor]:
        """What the learner needs. Only RLlib's KL term reads the logits, which can be many."""
        columns = {Columns.ACTIONS: self.actions, Columns.ACTION_LOGP: self.logp}
        return columns | {Columns.ACTION_DIST_INPUTS: self.logits} if with_logits else columns


class MaskedModule(TorchRLModule, ValueFunctionAPI, TargetNetworkAPI, InferenceOnlyAPI):
    def setup(self) -> None:
        project, spec = self.model_config["project"], self.model_config["spec"]
        self.network: BaseNetwork = project.network(spec)
        self.network.bf16_on = self.model_config.get("bf16_on")
        self.losses = ExtraLosses(self.network, project.custom.LOSSES)
        self.action_dist_cls = distribution_class(spec)

    def train(self, mode: bool = True) -> Self:
        """RLlib calls this for each minibatch, and torch would visit every layer."""
        return self if mode == self.training else super().train(mode)

    def get_initial_state(self) -> dict[str, np.ndarray]:
        return {MEMORY: np.zeros(self.network.state_size, np.float32)}

    def act(self, observation: dict[str, Tensor], state: Tensor, explore: bool) -> Output:
        """One step [B,1,...]. An `AutoregressiveHead` has then chosen, since its logits depend on that."""
        if explore and self.network.spec.stages:
            noise = noise_for(self.network.spec, len(state), state.device)
            observation = {**observation, NOISE: noise}
        output = self.network.run(observation, state)
        if output.actions is None or self.action_space.shape:
            return output
        return output._replace(actions=output.actions[..., 0])

    def decide(self, observation: dict[str, Tensor], state: Tensor, explore: bool) -> Decision:
        """For a runner with no connectors. Each tensor has a row per env."""
        output = self.act({name: x[:, None] for name, x in observation.items()}, state, explore)
        logits = output.logits[:, 0]
        policy = self.action_dist_cls.from_logits(logits)
        if output.actions is None:
            actions = (policy if explore else policy.to_deterministic()).sample()
        else:
            actions = output.actions[:, 0]
        return Decision(actions, policy.logp(actions), logits, output.value[:, 0], output.state)

    def itself_or_copy_on(self, device: torch.device) -> Self:
        """RLlib's own sampling needs this one to stay where it is."""
        is_there = next(self.parameters()).device == device
        return self if is_there else copy.deepcopy(self).to(device)

    def _forward(self, batch: dict[str, Any], explore: bool = False, **_: Any) -> dict[str, Any]:
        output = self.act(batch[Columns.OBS], batch[Columns.STATE_IN][MEMORY], explore)
        columns = {
            Columns.ACTION_DIST_INPUTS: output.logits,
            Columns.STATE_OUT: {MEMORY: output.state},
        }
        if output.actions is not None:
            logp = self.action_dist_cls.from_logits(output.logits).logp(output.actions)
            columns |= {Columns.ACTIONS: output.actions, Columns.ACTION_LOGP: logp}
        return columns

    @torch.no_grad()
    def _forward_exploration(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return self._forward(batch, explore=True)

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        """The batched runner's steps lie end to end. RLlib's own runners pad theirs."""
        observation, state, lengths = inputs_of(batch)
        real, mask = RealSteps(lengths), batch.get(Columns.LOSS_MASK)

        def pack(column: Tensor) -> Tensor:
            return column[None] if mask is None else real.pack(column)

        def unpack(steps: Tensor) -> Tensor:
            return steps[0] if mask is None else real.unpack(steps, mask.shape[1])

        def packed_column(name: str) -> Tensor | None:
            return pack(batch[name]) if name in batch else None

        output = self.network.run({name: pack(x) for name, x in observation.items()}, state, real)
        return {
            Columns.ACTION_DIST_INPUTS: unpack(output.logits),
            # RLlib hands the "embeddings" back to compute_values, which saves a second pass.
            Columns.EMBEDDINGS: unpack(output.value),
            EXTRA_LOSSES: self.losses(output, lengths, packed_column),
        }

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        return self.network(*inputs_of(batch))[1] if embeddings is None else embeddings

    # APPO compares the policy with an older copy, which must be masked as well.

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.network)

    def get_target_network_pairs(self) -> list[tuple[BaseNetwork, BaseNetwork]]:
        return [(self.network, self.target)]

    def forward_target(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: self.target(*inputs_of(batch))[0]}

    def get_non_inference_attributes(self) -> list[str]:
        return ["target", "losses"]


def distribution_class(spec: NetworkSpec) -> Any:
    if spec.stages:
        return type("Staged", (StagedDistribution,), {"sizes": spec.choices})
    if spec.choices:
        return type("Choices", (ChoicesDistribution,), {"sizes": spec.choices})
    return TorchDiagGaussian


def inputs_of(batch: dict[str, Any]) -> tuple[dict[str, Tensor], Tensor, Tensor | None]:
    """Only a training batch has actions and lengths."""
    taken = {TAKEN: batch[Columns.ACTIONS]} if Columns.ACTIONS in batch else {}
    return (
        {**batch[Columns.OBS], **taken},
        batch[Columns.STATE_IN][MEMORY],
        batch.get(Columns.SEQ_LENS),
    )


class ChoicesDistribution(Distribution):
    """`Choices` under RLlib's names."""

    sizes: tuple[int, ...]  # set by a subclass for each action space

    def __init__(self, choices: Choices, greedy: bool = False) -> None:
        self._choices, self._greedy = choices, greedy

    @classmethod
    def from_logits(cls, logits: Tensor, **kwargs: Any) -> "ChoicesDistribution":
        return cls(Choices(logits, cls.sizes))

    @classmethod
    def required_input_dim(cls, space: Any, **kwargs: Any) -> int:
        return sum(cls.sizes)

    def to_deterministic(self) -> "ChoicesDistribution":
        return ChoicesDistribution(self._choices, greedy=True)

    def sample(self, **kwargs: Any) -> Tensor:
        return self._choices.mode() if self._greedy else self._choices.sample()

    def rsample(self, **kwargs: Any) -> Tensor:
        raise TypeError("A discrete choice has no gradient.")

    def logp(self, value: Tensor, **kwargs: Any) -> Tensor:
        return self._choices.logp(value)

    def entropy(self, **kwargs: Any) -> Tensor:
        return self._choices.entropy()

    def kl(self, other: "ChoicesDistribution", **kwargs: Any) -> Tensor:
        return self._choices.kl_per_axis(other._choices).sum(dim=-1)


class StagedDistribution(Mixed):
    """`Mixed` under RLlib's names. It only scores: the module gives RLlib the action itself."""

    sizes: tuple[int, ...]  # set by a subclass for each action space

    @classmethod
    def from_logits(cls, logits: Tensor, **kwargs: Any) -> "StagedDistribution":
        return cls(logits, cls.sizes)
