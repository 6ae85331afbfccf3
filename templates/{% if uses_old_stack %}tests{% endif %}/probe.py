"""A look inside an algorithm on RLlib's old API stack."""

import numpy as np


def record_updates(algorithm):
    """A list that gains, at each gradient update, what the loss saw at its real steps."""
    policy, updates = algorithm.get_policy(), []
    learn = policy.learn_on_batch

    def recording(batch):
        stats = learn(batch)  # pads the batch and turns it into tensors, in place
        sampled, logp = (
            _array(policy.dist_class(logits, policy.model).logp(batch["actions"]))
            for logits in (batch["action_dist_inputs"], policy.model(batch)[0])
        )
        lengths = _array(batch["seq_lens"])
        real = (np.arange(len(logp) // len(lengths)) < lengths[:, None]).ravel()
        updates.append(
            {
                "sampler_logits": _array(batch["action_dist_inputs"])[real],
                "sampler_logp": sampled[real],
                "learner_logp": logp[real],
                "states": _array(batch["state_in_0"]),
                "devices": set(map(_device, [batch["obs"], *policy.model.trainable_variables()])),
            }
        )
        return stats

    policy.learn_on_batch = recording
    return updates


def _array(tensor):
    return np.asarray(tensor.detach().cpu() if hasattr(tensor, "detach") else tensor)


def _device(tensor):
    name = str(tensor.device).lower()
    return "cuda" if "cuda" in name or "gpu" in name else "cpu"
