"""The model for TensorFlow, which only RLlib's old API stack has."""

from typing import Any

import numpy as np
import tensorflow as tf
from ray.rllib.models import ModelCatalog
from ray.rllib.models.tf.tf_modelv2 import TFModelV2

from masked_rnn.errors import UserError
from masked_rnn.rllib.tensorflow.model_v2 import ChoicesDistribution, variables_of
from masked_rnn.spec import MASK

from .inputs import NOT_FLAGS, NOT_NUMBERS, Framework
from .model_v2 import OldStackModel


def _floats(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x, tf.float32)


def _columns(x: tf.Tensor, places: np.ndarray) -> tf.Tensor:
    return tf.gather(x, places, axis=1)


def _checked(x: tf.Tensor, is_wrong: tf.Tensor, message: str) -> tf.Tensor:
    with tf.control_dependencies([tf.debugging.Assert(~tf.reduce_any(is_wrong), [message])]):
        return tf.identity(x)


_TENSORFLOW = Framework(tf, _floats, _columns)


class MaskedRecurrentTFModel(OldStackModel, TFModelV2):
    """`model={"custom_model": MaskedRecurrentTFModel, "custom_model_config": {"core": "gru"}}`"""

    back_end = "tensorflow"

    def __init__(self, *args: Any, **options: Any) -> None:
        self._require_old_stack(args)
        if not tf.keras.layers.Layer.__module__.startswith("tf_keras"):
            raise UserError(
                "RLlib needs Keras 2. Install tf_keras, and set the environment variable "
                "TF_USE_LEGACY_KERAS=1 before anything imports RLlib or TensorFlow."
            )
        TFModelV2.__init__(self, *args)
        self.network = self._set_up(options, _TENSORFLOW)

    def variables(self, as_dict: bool = False) -> Any:
        return variables_of(self.network, as_dict)

    def get_initial_state(self) -> list[np.ndarray]:
        return [np.zeros(self.network.state_size, np.float32)]  # with no batch axis

    def forward(self, batch: Any, state: list[Any], seq_lens: Any) -> tuple[tf.Tensor, list[Any]]:
        self._require(state)
        spec = self.network.spec
        before = tf.reshape(_floats(state[0]), [-1, self.network.state_size])
        arrays = self._arrays(batch, [tf.shape(before)[0], -1], _TENSORFLOW)
        for array in spec.arrays:
            if array.kind == "categories":
                arrays[array.name] = tf.cast(arrays[array.name], tf.int32)
        if (mask := arrays.get(MASK)) is not None:
            arrays[MASK] = _checked(mask, tf.not_equal(mask * (1 - mask), 0), NOT_FLAGS)
        logits, self._values, after = self.network(arrays, before)
        logits = _checked(logits, tf.math.is_nan(logits), NOT_NUMBERS)
        return tf.reshape(logits, [-1, spec.logits_size]), [after]

    def value_function(self) -> tf.Tensor:
        return tf.reshape(self._values, [-1])


# APPO's loss fails on RLlib's own distribution for a MultiDiscrete action.
ModelCatalog.register_custom_action_dist("masked_multi_discrete", ChoicesDistribution)
