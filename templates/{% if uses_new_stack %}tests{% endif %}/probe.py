"""A look inside an algorithm on RLlib's new API stack."""

import torch


def record_updates(algorithm):
    """A list that gains, at each gradient update, what the loss saw at its real steps."""
    learner, updates = algorithm.learner_group._learner, []
    compute_loss = learner.compute_loss_for_module

    def recording(*, module_id, batch, fwd_out, **kwargs):
        distribution = learner.module[module_id].get_train_action_dist_cls()
        logp = distribution.from_logits(fwd_out["action_dist_inputs"]).logp(batch["actions"])
        real = batch["loss_mask"].bool()
        updates.append(
            {
                "sampler_logp": batch["action_logp"][real].cpu().numpy(),
                "learner_logp": logp[real].detach().cpu().numpy(),
                "states": batch["state_in"]["memory"].cpu().numpy(),
                "devices": {
                    batch["obs"].device.type,
                    *(w.device.type for w in learner.module[module_id].parameters()),
                },
            }
        )
        return compute_loss(module_id=module_id, batch=batch, fwd_out=fwd_out, **kwargs)

    learner.compute_loss_for_module = recording
    return updates


def rllib_step(algorithm, observation, memory):
    """The logits and the next state that RLlib's sampler would compute."""
    batch = {
        "obs": torch.tensor(observation)[None, None],
        "state_in": {"memory": torch.tensor(memory)[None]},
    }
    output = algorithm.get_module().forward_inference(batch)
    logits, after = output["action_dist_inputs"], output["state_out"]["memory"]
    return logits[0, 0].detach().numpy(), after[0].detach().numpy()
