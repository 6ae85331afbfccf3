"""Tries RLlib's own recurrent wrappers and its masking example, and prints each outcome as JSON."""

import json

from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule

from gallery.cookbook.state_broadcast.fixed import ATTENTION, LSTM, configure
from gallery.cookbook.toys import MultiRecall, Recall, TupleRecall, learn, small


class PlainInt(TupleRecall):
    def __init__(self, config=None):
        super().__init__()
        self.action_space.n = int(self.action_space.n)


class TupleUnderTheUsualKey(TupleRecall):
    def __init__(self, config=None):
        super().__init__()
        mask, parts = self.observation_space.values()
        self.observation_space = spaces.Dict(action_mask=mask, observations=parts)

    def observe(self):
        mask, parts = super().observe().values()
        return {"action_mask": mask, "observations": parts}


def replay_divergence(flags, env=TupleRecall):
    result = configure(flags, env).training(lr=0.0, num_epochs=1).build_algo().train()
    return float(result["info"]["learner"]["default_policy"]["learner_stats"]["kl"])


def masking_example(env):
    model = {
        "use_lstm": True,
        "max_seq_len": 6,
        "lstm_cell_size": 32,
        "fcnet_hiddens": [32],
        "vf_share_layers": True,
    }
    spec = RLModuleSpec(ActionMaskingTorchRLModule, model_config=model)
    learn(small(PPOConfig(), env).rl_module(rl_module_spec=spec), goal=0.9)
    return "learned"


def outcome(trial, *arguments):
    try:
        return trial(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


WITH_ACTION = LSTM | {"lstm_use_prev_action": True}
TRIALS = {
    "lstm": (replay_divergence, LSTM),
    "lstm, previous action": (replay_divergence, WITH_ACTION),
    "lstm, previous action, plain int": (replay_divergence, WITH_ACTION, PlainInt),
    **{
        f"attention, {count} previous": (
            replay_divergence,
            ATTENTION | {"attention_use_n_prev_actions": count},
            PlainInt,
        )
        for count in (1, 2)
    },
    "example, Discrete": (masking_example, Recall),
    "example, MultiDiscrete": (masking_example, MultiRecall),
    "example, other keys": (masking_example, TupleRecall),
    "example, Tuple": (masking_example, TupleUnderTheUsualKey),
}
print(json.dumps({name: outcome(*trial) for name, trial in TRIALS.items()}))
