"""The network as a ModelV2, for RLlib's old API stack."""

from typing import Any

import torch
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.torch_action_dist import TorchDistributionWrapper
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import Tensor, nn

from masked_rnn.errors import diverged
from masked_rnn.project import Project
from masked_rnn.spec import NetworkSpec
from masked_rnn.torch.distributions import Choices


def configure_model(config: Any, project: Project, spec: NetworkSpec) -> None:
    config.framework("torch")
    options = {"project": project, "spec": spec}
    config.training(model={"custom_model": MaskedModel, "custom_model_config": options})
    if spec.choices:
        config.training(model={"custom_action_dist": __name__})


class MaskedModel(TorchModelV2, nn.Module):
    def __init__(self, *args: Any, project: Project, spec: NetworkSpec) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, *args)
        self.network = project.network(spec)

    def get_initial_state(self) -> list[Tensor]:
        return [torch.zeros(self.network.state_size)]  # with no batch axis

    def forward(
        self, batch: Any, state: list[Tensor], seq_lens: Any
    ) -> tuple[Tensor, list[Tensor]]:
        """RLlib folds time into the batch: rows are [B*T], and only the state is [B]."""
        rows = batch["obs"].float()
        observation = rows.reshape(len(state[0]), -1, rows.shape[-1])
        is_padded = observation.shape[1] > 1 and seq_lens is not None
        lengths = torch.as_tensor(seq_lens, device=rows.device) if is_padded else None
        logits, self._values, after = self.network(observation, state[0].float(), lengths)
        if logits.isnan().any():
            raise diverged("the policy's output")
        self.logits = logits.flatten(0, 1)
        return self.logits, [after]

    def value_function(self) -> Tensor:
        return self._values.flatten()


class NormKeeping:
    """For a policy. RLlib reports the gradient's norm only after its clip."""

    gradient_norm: Any = 0.0

    def extra_grad_process(self: Any, optimizer: Any, loss: Tensor) -> Any:
        gradients = [p.grad for p in self.model.parameters() if p.grad is not None]
        self.gradient_norm = nn.utils.get_total_norm(gradients)
        return super().extra_grad_process(optimizer, loss)  # type: ignore[misc]


class ChoicesDistribution(TorchDistributionWrapper):
    """`Choices` under RLlib's names."""

    def __init__(self, inputs: Tensor, model: MaskedModel) -> None:
        super().__init__(inputs, model)
        self._choices = Choices(self.inputs, model.network.spec.choices)

    @staticmethod
    def required_model_output_shape(action_space: Any, model_config: dict[str, Any]) -> int:
        return model_config["custom_model_config"]["spec"].logits_size

    def sample(self) -> Tensor:
        self.last_sample = self._choices.sample()
        return self.last_sample

    def deterministic_sample(self) -> Tensor:
        self.last_sample = self._choices.mode()
        return self.last_sample

    def logp(self, actions: Tensor) -> Tensor:
        return self._choices.logp(actions)

    def entropy(self) -> Tensor:
        return self._choices.entropy()

    def kl(self, other: "ChoicesDistribution") -> Tensor:
        return self._choices.kl_per_axis(other._choices).sum(dim=-1)


# At import, so that a checkpoint opens in a process that has built no config.
ModelCatalog.register_custom_action_dist(__name__, ChoicesDistribution)
