"""MaskedRecurrentModule in a DQNConfig."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from ray.rllib.algorithms.dqn import DQNConfig
from stock import configured

from gallery.cookbook import toys
from masked_rnn import UserError
from masked_rnn.rllib import MaskedRecurrentModule
from masked_rnn.testing.examples import scrambled

from policies import PROJECT

SPACE = toys.Recall().observation_space
MASKS = torch.tensor([[1.0, 0, 1, 1], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0]])


def module_for(config=None, action_space=None, **options):
    module = MaskedRecurrentModule(
        observation_space=SPACE,
        action_space=action_space or spaces.Discrete(4),
        model_config=(config or DQNConfig()).model_config | options,
    )
    module.make_target_networks()
    weights = scrambled(PROJECT.framework.get_weights(module.network))
    PROJECT.framework.set_weights(module.network, weights)
    PROJECT.framework.set_weights(module.target, {k: -x for k, x in weights.items()})
    return module


def test_exploration_is_uniform_over_the_legal_actions_and_then_greedy():
    torch.manual_seed(0)
    module = module_for(DQNConfig().training(epsilon=[(0, 1.0), (10, 0.0)]), core="none")
    batch = {"obs": {"action_mask": MASKS[0].repeat(3000, 1), "observations": torch.ones(3000, 4)}}
    shares = module.forward_exploration(batch, t=0)["actions"].bincount() / 3000
    assert shares[1] == 0 and shares.tolist() == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.03)
    best = module.compute_q_values(batch)["qf_preds"].argmax(-1)
    assert module.forward_exploration(batch, t=10)["actions"].equal(best)


@pytest.mark.parametrize("dueling", [True, False])
def test_an_illegal_actions_score_reaches_no_value(dueling):
    module = module_for(DQNConfig().training(dueling=dueling), core="none")
    batch = {"obs": {"action_mask": MASKS[:1], "observations": torch.ones(1, 4)}}
    before = module.compute_q_values(batch)["qf_preds"]
    module.network.policy.bias.data[1] = 1e9
    assert module.compute_q_values(batch)["qf_preds"].equal(before) and before[0, 1] == -math.inf
    arrays = {"obs/observations": torch.ones(1, 1, 4), "mask": MASKS[None, :1]}
    value = module.network(arrays, torch.zeros(1, 1))[1]
    assert (before[0, [0, 2, 3]].mean().item() == pytest.approx(value.item(), abs=1e-5)) == dueling


def test_the_next_values_are_those_that_acting_would_give():
    module, actions = module_for(prev_action=True), torch.tensor([[2, 1, 3]])
    seen = {"action_mask": MASKS[None], "observations": torch.eye(4)[None]}
    initial = {name: torch.tensor(x)[None] for name, x in module.get_initial_state().items()}

    def stepwise(network):
        state, values, online, module.network = initial, [], module.network, network
        for t in range(4):
            step = {name: x[:, t : t + 1] for name, x in seen.items()}
            output = module.forward_inference({"obs": step, "state_in": state})
            state = output["state_out"] | {"prev_action": actions[:, t : t + 1] + 1.0}
            values.append(output["qf_preds"])
        module.network = online
        return torch.cat(values, dim=1)

    now, following = ({k: x[:, at] for k, x in seen.items()} for at in (slice(3), slice(1, 4)))
    batch = {"obs": now, "new_obs": following, "state_in": initial, "actions": actions}
    output = module.forward_train(batch | {"seq_lens": torch.tensor([3]), "qf_preds": None})
    online, target = stepwise(module.network), stepwise(module.target)
    torch.testing.assert_close(output["qf_preds"], online[:, :3])
    torch.testing.assert_close(output["qf_next_preds"], online[:, 1:])
    torch.testing.assert_close(output["qf_target_next_preds"], target[:, 1:])
    assert target[0, :3].isfinite().equal(MASKS[:3] > 0) and target[0, 3].isfinite().all()


def test_what_dqn_cannot_do_is_refused():
    with pytest.raises(UserError, match="needs a Discrete action"):
        module_for(action_space=spaces.MultiDiscrete([2, 2]))
    with pytest.raises(UserError, match="num_atoms"):
        module_for(DQNConfig().training(num_atoms=51))


@pytest.mark.parametrize(
    ("core", "buffer", "length", "works"),
    [
        ("none", "PrioritizedEpisodeReplayBuffer", None, True),
        ("gru", "EpisodeReplayBuffer", 4, True),
        ("gru", "EpisodeReplayBuffer", None, False),
        ("gru", "PrioritizedEpisodeReplayBuffer", 4, False),
    ],
)
def test_a_memory_needs_replayed_sequences(built, core, buffer, length, works):
    config = configured(toys.small(DQNConfig(), toys.Recall), "torch-new", {"core": core})
    config.training(
        replay_buffer_config={"type": buffer}, num_steps_sampled_before_learning_starts=0
    )
    config.rl_module(model_config={"max_seq_len": length} if length else {})
    algorithm = built(config.reporting(min_sample_timesteps_per_iteration=30))
    if works:
        assert np.isfinite(algorithm.train()["learners"]["default_policy"]["qf_loss"])
    else:
        with pytest.raises(UserError, match="replays single steps"):
            algorithm.train()
