"""RLlib's learners, with a cheaper and stricter optimiser step."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.appo.torch.appo_torch_learner import APPOTorchLearner
from ray.rllib.algorithms.impala.torch.impala_torch_learner import IMPALATorchLearner
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.policy.sample_batch import SampleBatch

from ..errors import UserError, diverged
from ..network.anchor import mean_slip
from .adapter import EXTRA_LOSSES, MEMORY
from .diagnostics import COLUMNS, UpdateLog
from .thread_guard import ThreadGuard

_PPO_COLUMNS = (
    Columns.ACTIONS,
    Columns.ACTION_DIST_INPUTS,
    Columns.ACTION_LOGP,
    Columns.ADVANTAGES,
    Columns.VALUE_TARGETS,
)


class StrictLearner(TorchLearner):
    def build(self) -> None:
        self.update_log = UpdateLog()
        super().build()

    def roles(self) -> list[tuple[Any, torch.optim.Optimizer]]:
        """Each one's module and optimiser. An env with one player has one."""
        return [(self.module[i].unwrapped(), self.get_optimizer(i)) for i in self.config.policies]

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        module = self.module[module_id].unwrapped()
        parameters = list(
            dict.fromkeys([*module.network.parameters(), *module.losses.parameters()])
        )
        # RLlib would set a plain number anew after each update, and so undo its decay.
        schedule = config.lr if isinstance(config.lr, list) else None
        self.register_optimizer(
            module_id=module_id,
            optimizer=torch.optim.Adam(parameters, 0.0 if schedule else config.lr, fused=True),
            params=parameters,
            lr_or_lr_schedule=schedule,
        )

    def compute_losses(self, *, fwd_out: Any, batch: Any) -> dict[str, torch.Tensor]:
        extras = {module_id: outputs.pop(EXTRA_LOSSES) for module_id, outputs in fwd_out.items()}
        totals = super().compute_losses(fwd_out=fwd_out, batch=batch)
        for module_id, losses in extras.items():
            self._log_minibatch(
                self.module[module_id].unwrapped(), batch[module_id], fwd_out[module_id]
            )
            for name, loss in losses.items():
                if not loss.isfinite():
                    raise UserError(f"LOSSES[{name!r}] of custom.py is not finite: {loss.item()}.")
                self.metrics.log_value((module_id, f"loss/{name}"), loss.item(), window=1)
                totals[module_id] = totals[module_id] + loss
        return totals

    def compute_gradients(self, loss_per_module: dict[str, Any], **kwargs: Any) -> dict[Any, Any]:
        if not all(loss.isfinite() for loss in loss_per_module.values()):
            raise diverged("the loss")
        return super().compute_gradients(loss_per_module, **kwargs)

    def postprocess_gradients(self, gradients_dict: dict[Any, Any]) -> dict[Any, Any]:
        """RLlib would turn NaN gradients into zeros, and train on in vain."""
        parameters = list(self._params.values())
        norm = torch.nn.utils.get_total_norm(
            [p.grad for p in parameters if p.grad is not None], foreach=True
        )
        if not norm.isfinite():
            raise diverged("the gradient")
        self.update_log.add(gradient_norm=norm.item())
        if self.config.grad_clip_by != "global_norm" or self.config.log_gradients:
            return super().postprocess_gradients(gradients_dict)
        if self.config.grad_clip:
            torch.nn.utils.clip_grads_with_norm_(parameters, self.config.grad_clip, norm, True)
        return gradients_dict

    def apply_gradients(self, gradients_dict: dict[Any, Any]) -> None:
        if self._lr_scheduler_classes or self._grad_scalers:
            super().apply_gradients(gradients_dict)
            return
        # Without RLlib's two scans of each gradient for NaN.
        for reference, gradient in gradients_dict.items():
            self._params[reference].grad = gradient
        for optimizer in self._optimizer_parameters:
            optimizer.step()

    @torch.no_grad()
    def _log_minibatch(self, module: Any, batch: Any, outputs: Any) -> None:
        policy = module.get_train_action_dist_cls().from_logits(outputs[Columns.ACTION_DIST_INPUTS])
        columns = {name: batch[name] for name in COLUMNS if name in batch}
        columns |= {
            "logp": policy.logp(batch[Columns.ACTIONS]),
            "values": outputs[Columns.EMBEDDINGS],
        }
        if Columns.LOSS_MASK in batch:
            columns["real"] = batch[Columns.LOSS_MASK].bool()
        arrays = {name: column.numpy(force=True) for name, column in columns.items()}
        self.update_log.add_minibatch(arrays, self.config)


class VTraceLearner(StrictLearner):
    def build(self) -> None:
        super().build()
        thread = self._learner_thread
        self._guard = thread._update_method = ThreadGuard(thread._update_method)

    def update(self, *args: Any, **kwargs: Any) -> Any:
        result = super().update(*args, **kwargs)
        self._guard.check()
        return result

    def compute_loss_for_module(self, *, batch: Any, fwd_out: Any, **kwargs: Any) -> torch.Tensor:
        """Bootstraps where an episode is truncated, or cut by the end of a batch.

        RLlib appends a step with the last observation, a reward of 0 and a discount of 0. V-trace
        carries that step's error, 0 - V, back to the real steps, which cancels their bootstrap.
        With V as the reward, the error is 0.
        """
        values = fwd_out[Columns.EMBEDDINGS].detach()
        rewards = torch.where(batch[Columns.LOSS_MASK].bool(), batch[Columns.REWARDS], values)
        batch = {**batch, Columns.REWARDS: rewards}
        return super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **kwargs)


class PPOLearner(StrictLearner, PPOTorchLearner):
    def compute_loss_for_module(self, *, batch: Any, fwd_out: Any, **kwargs: Any) -> torch.Tensor:
        """RLlib's loss on the real steps alone, which spares it masking each term by itself."""
        if Columns.LOSS_MASK in batch:  # the batched runner's has no padding
            real = batch[Columns.LOSS_MASK].flatten().nonzero()[:, 0]

            def select(columns: Any, names: Iterable[str]) -> dict[str, torch.Tensor]:
                return {name: columns[name].flatten(0, 1).index_select(0, real) for name in names}

            batch, fwd_out = select(batch, _PPO_COLUMNS), select(fwd_out, fwd_out)
        loss = super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **kwargs)
        if weight := self.config.env_config["anchor"]:
            distribution = self.module[kwargs["module_id"]].unwrapped().action_dist_cls
            policy = distribution.from_logits(fwd_out[Columns.ACTION_DIST_INPUTS])
            logp = policy.logp(batch[Columns.ACTIONS])
            loss = loss + weight * mean_slip(
                batch[Columns.ACTION_LOGP], logp, torch.ones_like(logp)
            )
        return loss

    def _create_iterator_if_necessary(self, *, training_data: Any, **options: Any) -> Any:
        """Cuts the batched runner's sequences into minibatches with one gather each."""
        if training_data.batch is None or self.config.num_learners > 1:
            return super()._create_iterator_if_necessary(training_data=training_data, **options)
        batches = self._make_batch_if_necessary(training_data=training_data).policy_batches
        return (
            minibatch.as_multi_agent(module_id)
            for module_id, batch in batches.items()
            for minibatch in _minibatches(self._completed(module_id, batch), **options)
        )

    def _completed(self, module_id: str, batch: SampleBatch) -> SampleBatch:
        """With any columns that stay the same through all epochs."""
        return batch


def _minibatches(
    batch: SampleBatch,
    num_epochs: int,
    minibatch_size: int | None,
    shuffle_batch_per_epoch: bool,
    **_: Any,
) -> Iterator[SampleBatch]:
    columns = dict(batch)
    lengths, states = columns.pop(Columns.SEQ_LENS), columns.pop(Columns.STATE_IN)[MEMORY]
    observation = columns.pop(Columns.OBS)
    steps_of = torch.arange(len(batch), device=states.device).split(lengths.tolist())
    count = min(max(round(len(batch) / (minibatch_size or len(batch))), 1), len(lengths))
    arrange = np.random.permutation if shuffle_batch_per_epoch else np.arange
    for _epoch in range(num_epochs):
        for sequences in np.array_split(arrange(len(lengths)), count):
            steps = torch.cat([steps_of[index] for index in sequences])
            chosen: dict[str, Any] = {n: x.index_select(0, steps) for n, x in columns.items()}
            chosen[Columns.OBS] = {n: x.index_select(0, steps) for n, x in observation.items()}
            chosen[Columns.STATE_IN] = {MEMORY: states[sequences]}
            chosen[Columns.SEQ_LENS] = lengths[sequences]
            yield SampleBatch(chosen)


class APPOLearner(VTraceLearner, APPOTorchLearner):
    def _convert_batch_type(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
        """RLlib forgets here that a batch is padded, and then refuses to shuffle it."""
        converted = super()._convert_batch_type(batch, *args, **kwargs)
        for module_id, columns in converted.policy_batches.items():
            columns.zero_padded = batch[module_id].zero_padded
        return converted


class IMPALALearner(VTraceLearner, IMPALATorchLearner):
    pass


LEARNERS = {"ppo": PPOLearner, "appo": APPOLearner, "impala": IMPALALearner}
