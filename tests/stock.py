"""A stock config with one of the three models."""

import os
import runpy
import sys

import masked_rnn.rllib

NAMES = {
    "torch-new": "MaskedRecurrentModule",
    "torch-old": "MaskedRecurrentModel",
    "tensorflow": "MaskedRecurrentTFModel",
}


def model_class(back_end):
    return getattr(masked_rnn.rllib, NAMES[back_end])


def configured(config, back_end, options):
    from ray.rllib.core.rl_module import RLModuleSpec

    model = model_class(back_end)
    if back_end == "torch-new":
        return config.rl_module(rl_module_spec=RLModuleSpec(model, model_config=options))
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    config.framework("tf2" if back_end == "tensorflow" else "torch", eager_tracing=True)
    return config.training(model={"custom_model": model, "custom_model_config": options})


def on_the_stub():
    """For `doctor` too. The variable STOCK has the back end, the algorithm and the stub's file."""
    back_end, algorithm, stub = os.environ["STOCK"].split(maxsplit=2)
    if back_end == "tensorflow":
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
    from ray.tune.registry import get_trainable_cls, register_env

    register_env("stub", lambda config: runpy.run_path(stub)["make_env"]())
    config = get_trainable_cls(algorithm).get_default_config().environment("stub")
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=8).debugging(seed=0)
    if algorithm == "DQN":
        config.env_runners(rollout_fragment_length=4).rl_module(model_config={"max_seq_len": 12})
        config.training(replay_buffer_config={"type": "EpisodeReplayBuffer"}, train_batch_size=128)
        config.training(lr=1e-3)
    elif algorithm == "PPO":
        config.training(lr=1e-3, train_batch_size=2000, minibatch_size=250, num_epochs=4)
    return configured(config, back_end, {"max_seq_len": 12})


if __name__ == "__main__":
    goal, budget = map(float, sys.argv[1:])
    trainer, score, steps = on_the_stub().build_algo(), 0.0, 0
    while not score >= goal and steps < budget:
        result = trainer.train()
        score, steps = (
            result["env_runners"]["episode_return_mean"],
            result["num_env_steps_sampled_lifetime"],
        )
    print(score, steps)
