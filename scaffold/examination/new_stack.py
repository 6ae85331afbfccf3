"""A look inside an algorithm with an RLModule."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import tree
from ray.rllib.algorithms.dqn.dqn_learner import QF_NEXT_PREDS, QF_PREDS, QF_TARGET_NEXT_PREDS
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.utils.numpy import convert_to_numpy

from .mask_wrapper import MASK
from .stack import QBatch, Stack, Step, TrainingPass, Update, gap

_LOGITS = Columns.ACTION_DIST_INPUTS


class NewStack(Stack):
    is_new = True

    def __init__(self, algorithm: Any) -> None:
        super().__init__(algorithm)
        self._runner, self._learner = algorithm.env_runner, algorithm.learner_group._learner
        self.model = self._runner.module
        self.has_state = self.model.is_stateful()
        self._updates: list[Update] = []
        self._batch: Any = None  # the learner's first
        self._watch_the_learner()

    def asked_for(self) -> tuple[type | None, str]:
        return getattr(self.config._rl_module_spec, "module_class", None), ""

    def change_weights(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        module = self._learner.module[DEFAULT_MODULE_ID]
        for weight in module.parameters():
            if weight.requires_grad:
                weight.data.copy_(weight.new_tensor(change(weight.numpy(force=True))))
        self.algorithm.env_runner_group.sync_weights(
            from_worker_or_learner_group=self.algorithm.learner_group, inference_only=True
        )

    def sample(self, count: int, explore: bool) -> list[Step]:
        forward = self.model.forward_exploration
        initial = convert_to_numpy(self.model.get_initial_state())

        def also_without_state(batch: Any, **options: Any) -> Any:
            blank = copy.deepcopy(batch)  # a module may pop the mask from its batch
            blank[Columns.STATE_IN] = tree.map_structure(
                lambda x, first: x * 0 + x.new_tensor(first),
                batch[Columns.STATE_IN],
                initial,
                check_types=False,
            )
            if self.is_dqn:
                values = (self.model.compute_q_values(x) for x in (blank, copy.deepcopy(batch)))
                self.state_effects.append(gap(*(q[QF_PREDS].numpy(force=True) for q in values)))
                return forward(batch, **options)
            without, output = forward(blank, **options), forward(batch, **options)
            if _LOGITS in output:
                logits = (each[_LOGITS].numpy(force=True) for each in (without, output))
                self.state_effects.append(gap(*logits))
            return output

        self.model.forward_exploration = also_without_state if self.has_state else forward
        episodes = self._runner.sample(num_timesteps=count, explore=explore)
        self.model.forward_exploration = forward
        self._runner._needs_initial_reset = True  # an episode with no log-probabilities must end
        return [
            Step(
                episode.get_observations(step),
                episode.get_infos(step).get(MASK),
                episode.get_extra_model_outputs(_LOGITS, step)
                if _LOGITS in episode.extra_model_outputs
                else None,
            )
            for episode in episodes
            for step in range(len(episode))
        ]

    def learn(self) -> list[Update]:
        self.algorithm.train()
        return list(self._updates)

    def training_pass(self) -> TrainingPass | None:
        batch, module = self._batch, self._learner.module[DEFAULT_MODULE_ID]
        if batch is None or Columns.LOSS_MASK not in batch:
            return None

        def outputs(observations: Any) -> dict[str, np.ndarray]:
            own = copy.deepcopy(batch)
            own[Columns.OBS] = tree.map_structure(
                lambda x, other: x.new_tensor(other), batch[Columns.OBS], observations
            )
            if self.is_dqn:
                return {"value": module.compute_q_values(own)[QF_PREDS].numpy(force=True)}
            output = module.forward_train(own)
            found = {"logit": output[_LOGITS]} if _LOGITS in output else {}
            if isinstance(module, ValueFunctionAPI):
                found["value"] = module.compute_values(own, output.get(Columns.EMBEDDINGS))
            return {name: x.numpy(force=True) for name, x in found.items()}

        observations = tree.map_structure(lambda x: x.numpy(force=True), batch[Columns.OBS])
        return TrainingPass(observations, batch[Columns.LOSS_MASK].bool().numpy(), outputs)

    def _watch_the_learner(self) -> None:
        learner = self._learner
        seen: dict[str, Any] = {}
        compute_losses, postprocess = learner.compute_losses, learner.postprocess_gradients
        forward = learner.module.forward_train

        def at_the_pass(batch: Any, **options: Any) -> Any:
            if self._batch is None or self.is_dqn:
                self._batch = copy.deepcopy(dict(batch[DEFAULT_MODULE_ID]))
            return forward(batch, **options)

        def at_the_loss(*, fwd_out: Any, batch: Any, **options: Any) -> Any:
            seen["gaps"] = self._compare(fwd_out[DEFAULT_MODULE_ID], batch[DEFAULT_MODULE_ID])
            if self.is_dqn:
                self.q_batch = self._q_batch(fwd_out[DEFAULT_MODULE_ID])
            seen["losses"] = compute_losses(fwd_out=fwd_out, batch=batch, **options)
            return seen["losses"]

        def at_the_gradients(gradients: Any) -> Any:  # before RLlib turns NaN into zeros
            named = {"the loss": seen["losses"].values(), "a gradient": gradients.values()}
            bad = [name for name, tensors in named.items() if any(map(_is_not_finite, tensors))]
            self._updates.append(Update(bad[0] if bad else "", *seen["gaps"]))
            return postprocess(gradients)

        learner.module.forward_train = at_the_pass
        learner.compute_losses, learner.postprocess_gradients = at_the_loss, at_the_gradients

    def _q_batch(self, output: Any) -> QBatch:
        batch = self._batch
        real = ~batch[Columns.TERMINATEDS].bool() & batch.get(Columns.LOSS_MASK, True)
        values = output[QF_NEXT_PREDS if self.config.double_q else QF_TARGET_NEXT_PREDS]
        after = tree.map_structure(lambda x: x[real].numpy(force=True), batch[Columns.NEXT_OBS])
        longest = int(max(batch.get(Columns.SEQ_LENS, [1])))
        return QBatch(after, values[real].numpy(force=True), longest)

    def _compare(self, output: Any, batch: Any) -> tuple[float | None, float | None]:
        if not (_LOGITS in output and Columns.ACTION_LOGP in batch):
            return None, None
        real = batch[Columns.LOSS_MASK].bool() if Columns.LOSS_MASK in batch else slice(None)
        logits = output[_LOGITS].detach()[real]
        if not len(logits):
            return None, None
        distribution = self._learner.module[DEFAULT_MODULE_ID].get_train_action_dist_cls()
        actions = tree.map_structure(lambda x: x[real], batch[Columns.ACTIONS])
        log_ratio = (
            distribution.from_logits(logits).logp(actions) - batch[Columns.ACTION_LOGP][real]
        )
        kl = float((log_ratio.double().expm1() - log_ratio).mean())
        if _LOGITS not in batch:
            return kl, None
        return kl, float((logits.softmax(-1) * (batch[_LOGITS][real].softmax(-1) < 1e-9)).max())


def _is_not_finite(tensor: Any) -> bool:
    return tensor is not None and not tensor.isfinite().all()
