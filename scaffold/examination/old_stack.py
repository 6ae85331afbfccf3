"""A look inside an algorithm with a ModelV2, in torch or TensorFlow."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import tree
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.models.modelv2 import restore_original_dimensions
from ray.rllib.policy.rnn_sequencing import pad_batch_to_sequences_of_same_size
from ray.rllib.policy.sample_batch import SampleBatch, convert_ma_batch_to_sample_batch
from ray.rllib.utils.numpy import convert_to_numpy
from ray.tune.registry import RLLIB_MODEL, _global_registry

from .mask_wrapper import MASK
from .stack import Stack, Step, TrainingPass, Update, gap

_LOGITS = SampleBatch.ACTION_DIST_INPUTS


class OldStack(Stack):
    is_new = False

    def __init__(self, algorithm: Any) -> None:
        super().__init__(algorithm)
        self._policy = algorithm.get_policy()
        self.model = self._policy.model
        self.has_state = "state_in_0" in self._policy.view_requirements
        # TensorFlow's policies would leave it out of their batches.
        self._policy.view_requirements[SampleBatch.INFOS].used_for_training = True

    def asked_for(self) -> tuple[type | None, str]:
        if spec := self.config._rl_module_spec:
            return spec.module_class, "the old API stack is on, and it never reads rl_module_spec"
        model = self.config.model.get("custom_model")
        if isinstance(model, str) and _global_registry.contains(RLLIB_MODEL, model):
            model = _global_registry.get(RLLIB_MODEL, model)
        return model if isinstance(model, type) else None, ""

    def change_weights(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        """Not buffers or frozen weights, which may be tables that the mask goes through."""
        weights = self._policy.get_weights()
        if self.config.framework_str == "torch":
            names = {name for name, x in self.model.named_parameters() if x.requires_grad}
            weights |= {name: change(weights[name]) for name in names}
        else:  # its arrays come with no names, or with other ones
            shapes = {tuple(map(int, x.shape)) for x in self.model.trainable_variables()}
            weights = tree.map_structure(lambda x: change(x) if x.shape in shapes else x, weights)
        self._policy.set_weights(weights)

    def sample(self, count: int, explore: bool) -> list[Step]:
        policy = self._policy
        steps: list[Step] = []
        compute = policy.compute_actions_from_input_dict
        initial = [np.float32(x) for x in convert_to_numpy(policy.get_initial_state())]

        def also_without_state(batch: Any, **options: Any) -> Any:
            blank, options["explore"] = batch.copy(), explore
            for name in (name for name in batch if name.startswith("state_in_")):
                # Attention's has a time axis too, along which this broadcasts.
                first = initial[int(name.rpartition("_")[2])] if initial else 0
                blank[name] = np.zeros_like(batch[name]) + first
            result = compute(batch, **options)
            if self.has_state and _LOGITS in result[2]:
                without = compute(blank, **options)
                self.state_effects.append(gap(without[2][_LOGITS], result[2][_LOGITS]))
            return result

        policy.compute_actions_from_input_dict = also_without_state
        while len(steps) < count:
            steps += self._steps(
                convert_ma_batch_to_sample_batch(self.algorithm.env_runner.sample())
            )
        policy.compute_actions_from_input_dict = compute
        return steps

    def learn(self) -> list[Update]:
        try:
            learners = self.algorithm.train()["info"]["learner"].values()
        except ValueError:  # at the minibatch after a NaN gradient, even with a rate of 0
            if _are_finite(tree.flatten(self._policy.get_weights())):
                raise
            return [Update("a gradient", None, None)]
        updates = []
        for stats in (each.get("learner_stats", each) for each in learners):
            named = {
                "the loss": [stats.get("total_loss", 0), stats.get("policy_loss", 0)],
                "a gradient": [
                    stats.get("grad_gnorm", 0),
                    *tree.flatten(self._policy.get_weights()),
                ],
            }
            bad = [name for name, arrays in named.items() if not _are_finite(arrays)]
            kl = float(stats["kl"]) if isinstance(self.algorithm, PPO) else None
            updates.append(Update(bad[0] if bad else "", kl, None))
        return updates

    def training_pass(self) -> TrainingPass | None:
        policy = self._policy
        batch = convert_ma_batch_to_sample_batch(self.algorithm.env_runner.sample())
        if batch.get(SampleBatch.SEQ_LENS) is None:
            return None
        del batch[SampleBatch.INFOS]
        pad_batch_to_sequences_of_same_size(
            batch, policy.config["model"]["max_seq_len"], view_requirements=policy.view_requirements
        )
        lengths = np.asarray(batch[SampleBatch.SEQ_LENS])

        def folded(x: Any) -> np.ndarray:
            return np.reshape(x, (len(lengths), -1, *np.shape(x)[1:]))

        def outputs(observations: Any) -> dict[str, np.ndarray]:
            own = batch.copy()
            own[SampleBatch.OBS] = tree.map_structure(np.concatenate, observations)
            return {name: folded(x) for name, x in self._run(own).items()}

        observations = tree.map_structure(folded, batch[SampleBatch.OBS])
        steps = tree.flatten(observations)[0].shape[1]
        return TrainingPass(observations, np.arange(steps) < lengths[:, None], outputs)

    def _run(self, batch: Any) -> dict[str, Any]:
        """As the loss would."""
        policy = self._policy
        batch.set_training(True)
        if session := policy.get_session():  # TensorFlow's graph mode
            fetches = policy.extra_compute_action_fetches()
            names = {"logit": _LOGITS, "value": SampleBatch.VF_PREDS}
            wanted = {name: fetches[key] for name, key in names.items() if key in fetches}
            return session.run(wanted, policy._get_loss_inputs_dict(batch, shuffle=False))
        found = {"logit": self.model(policy._lazy_tensor_dict(batch))[0]}
        with suppress(NotImplementedError):
            found["value"] = self.model.value_function()
        return convert_to_numpy(found)

    def _steps(self, batch: Any) -> list[Step]:
        given = restore_original_dimensions(batch[SampleBatch.OBS], self.model.obs_space, np)
        return [
            Step(
                tree.map_structure(lambda x, step=step: x[step], given),
                _mask_in(info),
                batch[_LOGITS][step] if _LOGITS in batch else None,
            )
            for step, info in enumerate(batch[SampleBatch.INFOS])
        ]


def _mask_in(info: Any) -> Any:
    """RLlib nests the `info` of a reset under the ids of the env and the agent."""
    if not isinstance(info, dict):
        return None
    inner = (_mask_in(value) for value in info.values())
    return info[MASK] if MASK in info else next((x for x in inner if x is not None), None)


def _are_finite(arrays: list[Any]) -> bool:
    return all(np.isfinite(array).all() for array in arrays if array is not None)
