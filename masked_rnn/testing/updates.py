"""A look inside an algorithm's learner."""

from typing import Any

import numpy as np

Update = dict[str, Any]


def record_updates(algorithm: Any) -> list[Update]:
    """A list that gains, at each gradient update, what the loss saw at its real steps."""
    updates: list[Update] = []
    (_on_new_stack if algorithm.project.is_new_stack else _on_old_stack)(algorithm, updates)
    return updates


def _on_new_stack(algorithm: Any, updates: list[Update]) -> None:
    learner = algorithm.learner_group._learner
    compute_loss = learner.compute_loss_for_module

    def recording(*, module_id: str, batch: Any, fwd_out: Any, **kwargs: Any) -> Any:
        distribution = learner.module[module_id].get_train_action_dist_cls()
        logp = distribution.from_logits(fwd_out["action_dist_inputs"]).logp(batch["actions"])
        real = batch["loss_mask"].bool() if "loss_mask" in batch else slice(None)
        # The batched runner keeps no logits. Until the weights move, the learner's are the same.
        logits = batch.get("action_dist_inputs", fwd_out["action_dist_inputs"].detach())
        updates.append(
            {
                "role": list(algorithm.config.policies).index(module_id),
                "sampler_logits": logits[real].cpu().numpy(),
                "sampler_logp": batch["action_logp"][real].cpu().numpy(),
                "learner_logp": logp[real].detach().cpu().numpy(),
                "states": batch["state_in"]["memory"].cpu().numpy(),
                "devices": {
                    *(array.device.type for array in batch["obs"].values()),
                    *(w.device.type for w in learner.module[module_id].parameters()),
                },
            }
        )
        return compute_loss(module_id=module_id, batch=batch, fwd_out=fwd_out, **kwargs)

    learner.compute_loss_for_module = recording


def _on_old_stack(algorithm: Any, updates: list[Update]) -> None:
    policy = algorithm.get_policy()
    learn = policy.learn_on_batch

    def recording(batch: Any) -> Any:
        stats = learn(batch)  # pads the batch and turns it into tensors, in place
        sampled, logp = (
            _array(policy.dist_class(logits, policy.model).logp(batch["actions"]))
            for logits in (batch["action_dist_inputs"], policy.model(batch)[0])
        )
        lengths = _array(batch["seq_lens"])
        real = (np.arange(len(logp) // len(lengths)) < lengths[:, None]).ravel()
        updates.append(
            {
                "role": 0,
                "sampler_logits": _array(batch["action_dist_inputs"])[real],
                "sampler_logp": sampled[real],
                "learner_logp": logp[real],
                "states": _array(batch["state_in_0"]),
                "devices": set(map(_device, [batch["obs"], *policy.model.trainable_variables()])),
            }
        )
        return stats

    policy.learn_on_batch = recording


def _array(tensor: Any) -> np.ndarray:
    return np.asarray(tensor.detach().cpu() if hasattr(tensor, "detach") else tensor)


def _device(tensor: Any) -> str:
    name = str(tensor.device).lower()
    return "cuda" if "cuda" in name or "gpu" in name else "cpu"
