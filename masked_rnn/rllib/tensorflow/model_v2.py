"""The network as a ModelV2, for RLlib's old API stack."""

from typing import Any

import numpy as np
import tensorflow as tf
from ray.rllib.models import ModelCatalog
from ray.rllib.models.tf.tf_action_dist import MultiCategorical
from ray.rllib.models.tf.tf_modelv2 import TFModelV2

from masked_rnn.project import Project
from masked_rnn.spec import NetworkSpec


def configure_model(config: Any, project: Project, spec: NetworkSpec) -> None:
    config.framework("tf2", eager_tracing=True)
    options = {"project": project, "spec": spec}
    config.training(model={"custom_model": MaskedModel, "custom_model_config": options})
    if len(spec.choices) > 1:
        config.training(model={"custom_action_dist": __name__})


def variables_of(network: Any, as_dict: bool) -> Any:
    """RLlib's own search goes by name, and drops variables that share one."""
    found = network.variables
    return {f"{index}/{v.name}": v for index, v in enumerate(found)} if as_dict else found


class MaskedModel(TFModelV2):
    def __init__(self, *args: Any, project: Project, spec: NetworkSpec) -> None:
        super().__init__(*args)
        self.network = project.network(spec)

    def variables(self, as_dict: bool = False) -> Any:
        return variables_of(self.network, as_dict)

    def get_initial_state(self) -> list[np.ndarray]:
        return [np.zeros(self.network.state_size, np.float32)]  # with no batch axis

    def forward(self, batch: Any, state: list[Any], seq_lens: Any) -> tuple[tf.Tensor, list[Any]]:
        """RLlib folds time into the batch: rows are [B*T], and only the state is [B]."""
        spec = self.network.spec
        before = tf.reshape(tf.cast(state[0], tf.float32), [-1, self.network.state_size])
        rows = tf.cast(batch["obs"], tf.float32)
        observation = tf.reshape(rows, [tf.shape(before)[0], -1, spec.observation_size])
        logits, self._values, after = self.network(observation, before)
        self.logits = tf.reshape(logits, [-1, spec.logits_size])
        return self.logits, [after]

    def value_function(self) -> tf.Tensor:
        return tf.reshape(self._values, [-1])


class NormKeeping:
    """For a policy. In TensorFlow, RLlib's PPO never clips, and the others clip each weight alone."""

    gradient_norm: Any = 0.0

    def compute_gradients_fn(self: Any, optimizer: Any, loss: Any) -> Any:
        if isinstance(loss, list):  # from APPO and IMPALA
            return list(map(self.compute_gradients_fn, optimizer, loss))
        pairs = optimizer.compute_gradients(loss, self.model.trainable_variables())
        gradients, variables = zip(*(pair for pair in pairs if pair[0] is not None), strict=True)
        self.gradient_norm = tf.linalg.global_norm(gradients)
        if limit := self.config["grad_clip"]:
            gradients, _ = tf.clip_by_global_norm(gradients, limit, self.gradient_norm)
        return list(zip(gradients, variables, strict=True))


class ChoicesDistribution(MultiCategorical):
    """APPO's loss needs `multi_kl` as a list, and fails on the stack that RLlib's own gives."""

    def __init__(self, inputs: tf.Tensor, model: MaskedModel) -> None:
        super().__init__(inputs, model, list(model.network.spec.choices))

    def multi_kl(self, other: "ChoicesDistribution") -> list[tf.Tensor]:
        return [mine.kl(theirs) for mine, theirs in zip(self.cats, other.cats, strict=True)]

    def kl(self, other: "ChoicesDistribution") -> tf.Tensor:
        return tf.add_n(self.multi_kl(other))


# At import, so that a checkpoint opens in a process that has built no config.
ModelCatalog.register_custom_action_dist(__name__, ChoicesDistribution)
