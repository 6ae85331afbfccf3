"""RLlib's learners, with a cheaper and stricter optimiser step."""

from collections.abc import Iterable
from typing import Any

import torch
import tree
from ray.rllib.algorithms.appo.torch.appo_torch_learner import APPOTorchLearner
from ray.rllib.algorithms.impala.torch.impala_torch_learner import IMPALATorchLearner
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.metrics import WEIGHTS_SEQ_NO
from torch import Tensor

from masked_rnn.rllib.brief import brief_of
from masked_rnn.rllib.diagnostics import COLUMNS
from masked_rnn.rllib.thread_guard import ThreadGuard
from masked_rnn.rllib.torch.anchor import mean_slip
from masked_rnn.torch.framework import use_threads
from masked_rnn.torch.transfer import to_device

from .minibatches import minibatches
from .module import EXTRA_LOSSES
from .readings import Readings

_PPO_COLUMNS = (
    Columns.ACTIONS,
    Columns.ACTION_DIST_INPUTS,
    Columns.ACTION_LOGP,
    Columns.ADVANTAGES,
    Columns.VALUE_TARGETS,
)


class StrictLearner(TorchLearner):
    _weights_seq_no: int

    def build(self) -> None:
        use_threads(brief_of(self.config).settings.train.threads)  # it may be a remote one
        self.readings = Readings()
        super().build()

    def set_state(self, state: dict[str, Any]) -> None:
        """RLlib passes over weights that are older than those it has, here and in the runners."""
        latest = max(self._weights_seq_no, state.get(WEIGHTS_SEQ_NO, 0))
        super().set_state({**state, WEIGHTS_SEQ_NO: 0})
        self._weights_seq_no = latest + 1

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

    def compute_losses(self, *, fwd_out: Any, batch: Any) -> dict[str, Tensor]:
        extras = {module_id: outputs.pop(EXTRA_LOSSES) for module_id, outputs in fwd_out.items()}
        totals = super().compute_losses(fwd_out=fwd_out, batch=batch)
        for module_id, losses in extras.items():
            totals[module_id] = total = sum(losses.values(), totals[module_id])
            named = {f"loss/{name}": loss for name, loss in losses.items()}
            self.readings.add(named | {self.TOTAL_LOSS_KEY: total}, module_id)
        return totals

    def postprocess_gradients(self, gradients_dict: dict[Any, Any]) -> dict[Any, Any]:
        """RLlib would turn NaN gradients into zeros, and train on in vain."""
        parameters = list(self._params.values())
        norm = torch.nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        self.readings.add({"gradient_norm": norm})
        for optimizer in self._optimizer_parameters:
            optimizer.found_inf = (~norm.isfinite()).float()  # fused Adam then skips its step
        if self.config.grad_clip_by != "global_norm" or self.config.log_gradients:
            return super().postprocess_gradients(gradients_dict)
        if self.config.grad_clip:
            torch.nn.utils.clip_grads_with_norm_(parameters, self.config.grad_clip, norm)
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

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        for key, value in self.readings.drain(self.config).items():
            self.metrics.log_value(key, value, window=1)
        super().after_gradient_based_update(timesteps=timesteps)

    def _read_minibatch(self, batch: Any, logp: Tensor, values: Tensor) -> None:
        columns = {name: batch[name] for name in COLUMNS if name in batch}
        if Columns.LOSS_MASK in batch:
            columns["real"] = batch[Columns.LOSS_MASK].bool()
        self.readings.add_minibatch(columns | {"logp": logp, "values": values})


class VTraceLearner(StrictLearner):
    def build(self) -> None:
        super().build()
        thread = self._learner_thread
        self._guard = thread._update_method = ThreadGuard(thread._update_method)

    def update(self, *args: Any, **kwargs: Any) -> Any:
        result = super().update(*args, **kwargs)
        self._guard.check()
        return result

    def compute_loss_for_module(self, *, batch: Any, fwd_out: Any, **kwargs: Any) -> Tensor:
        """Bootstraps where an episode is truncated, or cut by the end of a batch.

        RLlib appends a step with the last observation, a reward of 0 and a discount of 0. V-trace
        carries that step's error, 0 - V, back to the real steps, which cancels their bootstrap.
        With V as the reward, the error is 0.
        """
        values = fwd_out[Columns.EMBEDDINGS].detach()
        distribution = self.module[kwargs["module_id"]].unwrapped().action_dist_cls
        policy = distribution.from_logits(fwd_out[Columns.ACTION_DIST_INPUTS].detach())
        self._read_minibatch(batch, policy.logp(batch[Columns.ACTIONS]), values)
        rewards = torch.where(batch[Columns.LOSS_MASK].bool(), batch[Columns.REWARDS], values)
        batch = {**batch, Columns.REWARDS: rewards}
        return super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **kwargs)


class PPOLearner(StrictLearner, PPOTorchLearner):
    _counts: dict[str, int] = {}  # by module, the minibatches of an epoch

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: Any
    ) -> Tensor:
        """RLlib's loss, which would mask each term by itself, and need the sampler's logits."""
        if Columns.LOSS_MASK in batch:  # the batched runner's has no padding
            real = batch[Columns.LOSS_MASK].flatten().nonzero()[:, 0]

            def select(columns: Any, names: Iterable[str]) -> dict[str, Tensor]:
                return {name: columns[name].flatten(0, 1).index_select(0, real) for name in names}

            batch, fwd_out = select(batch, _PPO_COLUMNS), select(fwd_out, fwd_out)
        distribution = self.module[module_id].unwrapped().action_dist_cls
        policy = distribution.from_logits(fwd_out[Columns.ACTION_DIST_INPUTS])
        logp, values = policy.logp(batch[Columns.ACTIONS]), fwd_out[Columns.EMBEDDINGS]
        self._read_minibatch(batch, logp, values)

        ratio, entropy = (logp - batch[Columns.ACTION_LOGP]).exp(), policy.entropy()
        gains, clip = batch[Columns.ADVANTAGES], config.clip_param
        policy_loss = -torch.min(gains * ratio, gains * ratio.clamp(1 - clip, 1 + clip))
        errors = (values - batch[Columns.VALUE_TARGETS]).square()
        value_loss = errors.clamp(0, config.vf_clip_param if config.use_critic else 0)
        bonus = self.entropy_coeff_schedulers_per_module[module_id].get_current_value() * entropy
        loss = (policy_loss + config.vf_loss_coeff * value_loss - bonus).mean()
        terms = {"policy_loss": policy_loss, "vf_loss": value_loss, "entropy": entropy}
        if config.use_kl_loss:
            sampled = distribution.from_logits(batch[Columns.ACTION_DIST_INPUTS])
            terms["mean_kl_loss"] = kl = sampled.kl(policy)
            loss = loss + self.curr_kl_coeffs_per_module[module_id] * kl.mean()
        if weight := brief_of(config).anchor:
            loss = loss + weight * mean_slip(
                batch[Columns.ACTION_LOGP], logp, torch.ones_like(logp)
            )

        def figures() -> dict[str, Tensor]:
            targets = batch[Columns.VALUE_TARGETS]
            share = (targets - values).var(correction=0) / (targets.var(correction=0) + 1e-6)
            means = {name: x.mean() for name, x in (terms | {"vf_loss_unclipped": errors}).items()}
            return means | {"vf_explained_var": 1 - share.clamp(max=2)}

        self.readings.add_if_last(figures, module_id)
        return loss

    def _create_iterator_if_necessary(self, *, training_data: Any, **options: Any) -> Any:
        """For the batched step it gives whole epochs, since RLlib logs a dozen metrics for each."""
        self._counts = options.get("counts", {})  # which only that step gives
        if not self._counts:
            return super()._create_iterator_if_necessary(training_data=training_data, **options)
        batches = self._make_batch_if_necessary(training_data=training_data).policy_batches
        return (
            epoch.as_multi_agent(module_id)
            for module_id in self._counts
            for epoch in [self._completed(module_id, batches[module_id])] * options["num_epochs"]
        )

    def _update(self, batch: dict[str, Any]) -> Any:
        if not self._counts:
            return super()._update(batch)
        ((module_id, epoch),) = batch.items()
        for each in minibatches(
            epoch, self._counts[module_id], self.config.shuffle_batch_per_epoch
        ):
            losses = super()._update({module_id: each})[1]
        return {}, losses, {}

    def _make_batch_if_necessary(self, training_data: Any) -> Any:
        """RLlib would move the sequences' lengths to the GPU too, and each use would wait for it."""
        if training_data.batch is None:
            return super()._make_batch_if_necessary(training_data)

        def moved(x: Tensor) -> Tensor:
            return to_device(x.float() if x.dtype == torch.float64 else x, self.device)

        for batch in training_data.batch.policy_batches.values():
            for name in batch.keys() - {Columns.SEQ_LENS}:
                batch[name] = tree.map_structure(moved, batch[name])
        return training_data.batch

    def _completed(self, module_id: str, batch: SampleBatch) -> SampleBatch:
        """With any columns that stay the same through all epochs."""
        return batch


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
