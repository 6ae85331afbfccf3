"""Configs for `doctor`, with faults that no recipe has."""

import time

import gymnasium as gym
import numpy as np
import ray
import ray.tune
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule

from gallery.cookbook.new_stack_lstm import LSTMModule, MaskedLSTMModule
from gallery.cookbook.old_stack_lstm import MaskedLSTMModel
from gallery.cookbook.toys import (
    BoxRecall,
    HarshRecall,
    PPOConfig,
    Recall,
    new_stack,
    old_stack,
    small,
)


class UnmaskedLearner(MaskedLSTMModule):
    def _forward_train(self, batch, **kwargs):
        return LSTMModule._forward(self, batch)


class Forgetful(MaskedLSTMModule):
    def _forward(self, batch, **kwargs):
        blank = {name: torch.zeros_like(x) for name, x in batch["state_in"].items()}
        return super()._forward({**batch, "state_in": blank})


class Stuck(MaskedLSTMModule):
    def get_initial_state(self):
        return {name: x + 0.1 for name, x in super().get_initial_state().items()}

    def _forward(self, batch, **kwargs):
        return super()._forward(batch) | {"state_out": batch["state_in"]}


class LooksAhead(MaskedLSTMModule):
    def _forward(self, batch, **kwargs):
        x = batch["obs"]["observations"]
        mixed = batch["obs"] | {"observations": 0.9 * x + 0.1 * x.mean(dim=1, keepdim=True)}
        return super()._forward({**batch, "obs": mixed})


class LooksAheadOnTheOldStack(MaskedLSTMModel):
    def forward(self, batch, state, seq_lens):
        x = batch["obs"]["observations"].unflatten(0, (len(seq_lens), -1))
        mixed = 0.9 * x + 0.1 * x.mean(dim=1, keepdim=True)
        batch["obs"]["observations"] = mixed.flatten(0, 1)
        return super().forward(batch, state, seq_lens)


class Timid(LSTMModule):
    def _forward(self, batch, **kwargs):
        output = super()._forward(batch)
        output["action_dist_inputs"] = (
            output["action_dist_inputs"] + 10 * batch["obs"]["action_mask"]
        )
        return output


class WithATable(MaskedLSTMModel):
    def __init__(self, *args):
        super().__init__(*args)
        self.register_buffer("table", torch.eye(4))

    def forward(self, batch, state, seq_lens):
        batch["obs"]["action_mask"] = batch["obs"]["action_mask"] @ self.table
        return super().forward(batch, state, seq_lens)


class RootOfZero(MaskedLSTMModel):
    def value_function(self):
        return (0 * super().value_function()).sqrt()


class ReadsTheEnv(RLlibCallback):
    def on_episode_end(self, *, base_env, env_index, **kwargs):
        assert base_env.get_sub_environments()[env_index].choices == [4]


class StepsAsSequences(MaskedLSTMModel):
    def forward(self, batch, state, seq_lens):
        steps = len(batch["obs"]["action_mask"])
        state = [x.repeat_interleave(steps // len(x), 0) for x in state]
        return super().forward(batch, state, np.ones(steps))


class MaskInInfo(gym.Wrapper):
    def __init__(self, config):
        super().__init__(Recall())
        self.observation_space = self.env.observation_space["observations"]

    def reset(self, **options):
        observation, _ = self.env.reset(**options)
        return observation["observations"], {"legal": observation["action_mask"]}

    def step(self, action):
        observation, *rest, _ = self.env.step(action)
        return observation["observations"], *rest, {"legal": observation["action_mask"]}


def unmasked_learner():
    return new_stack(Recall, UnmaskedLearner)


def forgetful():
    return new_stack(Recall, Forgetful)


def stuck():
    return new_stack(Recall, Stuck)


def looks_ahead():
    return new_stack(Recall, LooksAhead)


def looks_ahead_on_the_old_stack():
    return old_stack(Recall, custom_model=LooksAheadOnTheOldStack)


def timid():
    return new_stack(Recall, Timid)


def table_and_callback():
    return old_stack(Recall, custom_model=WithATable).callbacks(ReadsTheEnv)


def root_of_zero():
    return old_stack(Recall, custom_model=RootOfZero)


def steps_as_sequences():
    return old_stack(Recall, custom_model=StepsAsSequences)


def filtered():
    config = old_stack(Recall, custom_model=MaskedLSTMModel)
    return config.env_runners(observation_filter="MeanStdFilter")


def mask_in_info():
    return small(PPOConfig(), MaskInInfo)


def continuous():
    return small(PPOConfig(), BoxRecall).rl_module(model_config=DefaultModelConfig(use_lstm=True))


def rllibs_example():
    """As scripts are: it starts Ray, registers its env, and wants more than the machine has."""
    ray.init()
    ray.tune.register_env("recall", Recall)
    config = PPOConfig().environment("recall").env_runners(num_env_runners=64)
    config.learners(num_learners=2, num_gpus_per_learner=1).evaluation(evaluation_interval=1)
    return config.rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule))


def hanging():
    time.sleep(600)


def no_config():
    return {"env": "CartPole-v1"}


def with_arguments(env):
    return new_stack(env, MaskedLSTMModule)


def unknown_to_doctor():
    """Sound, but it lacks a private attribute of RLlib's that doctor reads."""
    config = new_stack(Recall, MaskedLSTMModule)
    return config.callbacks(on_algorithm_init=_drop_the_spec)


def _drop_the_spec(algorithm, **kwargs):
    del algorithm.config.__dict__["_rl_module_spec"]


class MaskedQ(DefaultDQNTorchRLModule):
    """Sound as it stands."""

    masks_the_target, spills = True, False

    def __init__(self, *, observation_space, **options):
        super().__init__(observation_space=observation_space["observations"], **options)

    def _qf_forward_helper(self, batch, encoder, head):
        seen, legal = batch["obs"]["observations"], batch["obs"]["action_mask"] > 0
        values = super()._qf_forward_helper({"obs": seen}, encoder, head)["qf_preds"]
        values = values - self.spills * torch.where(legal, values, -1e9).mean(-1, keepdim=True)
        is_masked = self.masks_the_target or encoder is self.encoder
        return {"qf_preds": torch.where(legal, values, -torch.inf) if is_masked else values}


def _dqn(**changes):
    spec = RLModuleSpec(type("Q", (MaskedQ,), changes))
    return small(DQNConfig(), HarshRecall).training(double_q=False).rl_module(rl_module_spec=spec)


def sound_dqn():
    return _dqn()


def dqn_with_an_unmasked_target():
    return _dqn(masks_the_target=False)


def dqn_with_a_mean_over_all():
    return _dqn(spills=True)


def dqn_that_replays_single_steps():
    config = small(DQNConfig(), "CartPole-v1").env_runners(num_envs_per_env_runner=1)
    config.training(replay_buffer_config={"type": "EpisodeReplayBuffer"})
    return config.rl_module(
        rl_module_spec=RLModuleSpec(model_config={"use_lstm": True, "max_seq_len": 4})
    )
