"""The models for a config of the user's own. What they learn is in ../test_stock_learning.py."""

import gymnasium as gym
import numpy as np
import pytest
import tree
from gymnasium import spaces
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.models import ModelCatalog
from stock import configured, model_class

from gallery.cookbook import toys
from masked_rnn import UserError
from masked_rnn.steps.copying import copy_array
from masked_rnn.steps.packing import Packer
from masked_rnn.testing.examples import scrambled

from policies import BACK_END, IS_OLD_STACK, PROJECT

pytestmark = [pytest.mark.torch_old, pytest.mark.tensorflow]
new_stack = pytest.mark.skipif(IS_OLD_STACK, reason="for the new stack")
old_stack = pytest.mark.skipif(not IS_OLD_STACK, reason="for the old stack")

FLAGS, NUMBERS = spaces.MultiBinary(4), spaces.Box(-1, 1, (3,))
PLAIN = spaces.Dict({"action_mask": FLAGS, "observations": NUMBERS})
NESTED = spaces.Dict(
    {
        "legal": FLAGS,
        "seen": spaces.Tuple(
            [spaces.Discrete(5, start=-2), spaces.MultiDiscrete([[2, 3], [4, 2]])]
        ),
        "view": spaces.Dict({"image": spaces.Box(0, 200, (3, 9, 8), np.uint8), "x": NUMBERS}),
    }
)


def model_for(space=PLAIN, action_space=None, config=None, cls=None, **options):
    """With scrambled weights, and no Ray."""
    action_space, cls = action_space or spaces.Discrete(4), cls or model_class(BACK_END)
    if IS_OLD_STACK:
        flat = ModelCatalog.get_preprocessor_for_space(space).observation_space
        model = cls(flat, action_space, None, config or {}, "model", **options)
    else:
        model = cls(observation_space=space, action_space=action_space, model_config=options)
    weights = PROJECT.framework.get_weights(model.network)
    PROJECT.framework.set_weights(model.network, scrambled(weights))
    return model


def tensor(x):
    if BACK_END == "tensorflow":
        return pytest.importorskip("tensorflow").constant(x)
    return pytest.importorskip("torch").tensor(np.array(x))


def as_array(x):
    return np.asarray(x if BACK_END == "tensorflow" else x.detach())


def logits_of(model, space, observation):
    """As RLlib calls it, for an episode's first step."""
    state = tree.map_structure(lambda x: tensor(np.asarray(x)[None]), model.get_initial_state())
    if IS_OLD_STACK:
        flat = ModelCatalog.get_preprocessor_for_space(space).transform(observation)
        return as_array(model({"obs": tensor(flat[None])}, state, tensor([1]))[0])[0]
    steps = (None, None) if state else (None,)
    arrays = tree.map_structure(lambda x: tensor(np.asarray(x)[steps]), observation)
    output = model.forward_inference({"obs": arrays, "state_in": state})
    return as_array(output["action_dist_inputs"]).ravel()


@pytest.mark.parametrize("core", ["hybrid", "none"])
def test_the_network_reads_what_it_would_in_a_project(core):
    model = model_for(NESTED, mask_key="legal", core=core)
    layout = model.layout
    assert len(layout.leaves) == 4 and len(layout.branches) == 2
    NESTED.seed(0)
    for _ in range(3):
        seen = NESTED.sample() | {"legal": np.array([1, 0, 1, 1], np.int8)}
        copies = [[copy_array(seen, leaf) for leaf in layout.leaves]]
        packed = Packer(layout).pack(copies, seen["legal"][None] > 0, [None], np.zeros(1))
        packed["obs/view/image"] = packed["obs/view/image"] / np.float32(200)
        arrays = {name: tensor(x[None]) for name, x in packed.items()}
        state = tensor(np.zeros((1, model.network.state_size), np.float32))
        expected = as_array(model.network(arrays, state)[0]).ravel()
        np.testing.assert_allclose(logits_of(model, NESTED, seen), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("mask", "options", "legal"),
    [
        ([1, 0, 1, 0, 1], {}, [1, 0, 1, 0, 1]),
        (([1, 0, 1], [0, 1]), {}, [1, 0, 1, 0, 1]),
        ([[1, 0, 1], [0, 1, 0]], {}, [1, 0, 1, 0, 1]),
        ([1, 0, 1, 0, 1], {"mask_format": "forbidden"}, [0, 1, 0, 1, 0]),
        ([0, 1], {"mask_axes": [1]}, [1, 1, 1, 0, 1]),
        ([0, 1], {"mask_axes": [1], "mask_format": "forbidden"}, [1, 1, 1, 1, 0]),
        ([1, 0, 1, 0, 1], {"mask": "none"}, [1, 1, 1, 1, 1]),
    ],
)
def test_masks_as_envs_write_them(mask, options, legal):
    is_tuple = isinstance(mask, tuple)
    given = tuple(map(np.float32, mask)) if is_tuple else np.float32(mask)
    flags = tree.map_structure(lambda x: spaces.Box(0, 1, x.shape), given)
    space = spaces.Dict({"action_mask": spaces.Tuple(flags) if is_tuple else flags, "x": NUMBERS})
    model = model_for(space, spaces.MultiDiscrete([3, 2]), core="gru", **options)
    logits = logits_of(model, space, {"action_mask": given, "x": np.zeros(3, np.float32)})
    assert (logits > -1e9).tolist() == legal


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"mask_key": "legal"}, r"no key 'legal', which mask_key names.*'action_mask'"),
        ({"obs_key": "observation"}, r"no key 'observation', which obs_key.*mean observations"),
        ({"space": NUMBERS}, '"mask": "none"'),
        ({"cor": "gru"}, "no option 'cor'. Did you mean core"),
        ({"core": "rnn"}, ": core should be 'lstm'"),
        ({"mask": "info"}, "A wrapper can put flags into the observation"),
        ({"action_space": spaces.Discrete(5)}, "has length 4, but the action space needs 5"),
        ({"action_space": spaces.Discrete(4, start=1)}, "starts at 0"),
        ({"space": NESTED, "mask_key": "legal", "obs_key": "seen"}, r"'branch_keys': \['view'\]"),
        ({"action_space": NUMBERS}, "a Box action has none"),
        ({"action_space": spaces.Box(-1, 1, ())}, "a Box of floats"),
        ({"action_space": spaces.Box(0, 9, (2,), int)}, "a Box of floats"),
        ({"ignore_keys": ["secrt"]}, "no key 'secrt', which ignore_keys names"),
        ({"core": "none", "empty_mask": "error"}, "needs MaskedRecurrentModule with a memory"),
        (
            {
                "space": spaces.Dict(action_mask=spaces.Tuple([NUMBERS, FLAGS]), x=NUMBERS),
                "action_space": spaces.MultiDiscrete([4, 3]),
            },
            r"lengths \[3, 4\], and the action has the axes \[4, 3\]",
        ),
    ],
)
def test_a_fault_is_named(arguments, words):
    with pytest.raises(UserError, match=words):
        model_for(**arguments)


def test_a_mask_that_is_not_flags_is_refused():
    space = spaces.Dict({"action_mask": spaces.Box(-1, 1, (4,)), "observations": NUMBERS})
    with pytest.raises(Exception, match="other than 0 and 1"):
        logits_of(model_for(space, core="gru"), space, space.sample())


def test_nan_is_refused_before_it_wins_the_draw():
    seen = {"action_mask": np.int8([0, 1, 0, 0]), "observations": np.zeros(3, np.float32)}
    model = model_for(core="gru")
    weights = PROJECT.framework.get_weights(model.network)
    PROJECT.framework.set_weights(model.network, {k: x * np.nan for k, x in weights.items()})
    with pytest.raises(Exception, match="output is NaN"):
        logits_of(model, PLAIN, seen)


@new_stack
def test_a_default_model_config_may_give_only_the_length():
    assert model_for(**vars(DefaultModelConfig(max_seq_len=7))).model_config["max_seq_len"] == 7
    with pytest.raises(UserError, match="use_lstm is for RLlib's own model"):
        model_for(**vars(DefaultModelConfig(use_lstm=True)))


def test_a_subclass_gives_a_network_of_its_own():
    class Mine(PROJECT.network):
        pass

    class Model(model_class(BACK_END)):
        def make_network(self, spec):
            return Mine(spec)

    assert type(model_for(cls=Model, core="gru").network) is Mine


@old_stack
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"config": {"use_lstm": True}}, "use_lstm would put RLlib's own layers after the mask"),
        ({"space": spaces.Dict(observations=FLAGS, action_mask=FLAGS)}, "are not sorted"),
        ({"space": spaces.Dict(action_mask=FLAGS, x=spaces.Box(0, 1, (128,)))}, "Atari"),
    ],
)
def test_what_the_old_stack_would_spoil_is_refused(arguments, words):
    with pytest.raises(UserError, match=words):
        model_for(**arguments)


@new_stack
def test_an_empty_mask_is_a_fault_unless_it_is_allowed():
    seen = {"action_mask": np.zeros(4, np.int8), "observations": np.zeros(3, np.float32)}
    with pytest.raises(UserError, match="leaves no legal action"):
        model_for().step(seen)
    assert (logits_of(model_for(empty_mask="allow_all"), PLAIN, seen) > -1e9).all()


@new_stack
def test_rows_of_a_set_may_change_places():
    space = spaces.Dict({"action_mask": FLAGS, "jobs": spaces.Box(0, 1, (4, 2))})
    model = model_for(space, set_keys=["jobs"], pick_from="jobs")
    seen = {
        "action_mask": np.int8([1, 1, 0, 1]),
        "jobs": np.float32([[1, 0], [0, 1], [0, 0], [1, 1]]),
    }
    turned = {key: x[::-1] for key, x in seen.items()}
    logits = logits_of(model, space, seen)
    np.testing.assert_allclose(logits_of(model, space, turned)[::-1], logits, atol=1e-5)
    assert model.step(seen)[0] == logits.argmax() and len(set(logits)) == 4


@new_stack
def test_step_carries_the_memory_and_keeps_a_box_within_its_bounds():
    model = model_for(NUMBERS, spaces.Box(10, 11, (2,)), prev_action=True)
    first, state = model.step(np.ones(3))
    second, _ = model.step(np.ones(3), state)
    assert first in model.action_space and (first != second).any()
    assert (model.step(np.ones(3))[0] == first).all()


class EndsEmpty(toys.MultiRecall):
    def step(self, action):
        seen, reward, is_over, _, info = super().step(action)
        return seen | {"action_mask": self.mask * (not is_over)}, reward, is_over, False, info


def test_the_learner_replays_the_sampler(built):
    config = toys.small(PPOConfig(), EndsEmpty).training(lr=0.0, train_batch_size=96, num_epochs=1)
    options = {"core": "gru", "max_seq_len": 2, "prev_action": True, "prev_reward": IS_OLD_STACK}
    algorithm = built(configured(config, BACK_END, options))
    if IS_OLD_STACK:
        network = algorithm.get_policy().model.network
    else:
        network = algorithm.learner_group._learner.module["default_policy"].network
    PROJECT.framework.set_weights(network, scrambled(PROJECT.framework.get_weights(network)))
    if IS_OLD_STACK:
        assert algorithm.env_runner.sample()["default_policy"]["seq_lens"].max() == 2
        kl = algorithm.train()["info"]["learner"]["default_policy"]["learner_stats"]["kl"]
    else:
        algorithm.env_runner_group.sync_weights(
            from_worker_or_learner_group=algorithm.learner_group
        )
        kl = algorithm.train()["learners"]["default_policy"]["mean_kl_loss"]
    assert abs(kl) < 1e-6


class Stuck(toys.Recall):
    def observe(self):
        seen, self.mask = super().observe(), np.ones(4)
        return seen | {"action_mask": seen["action_mask"] * (self.steps != 1)}


@new_stack
def test_an_empty_mask_in_mid_episode_stops_training(built):
    with pytest.raises(UserError, match="leaves no legal action"):
        built(configured(toys.small(PPOConfig(), Stuck), BACK_END, {})).train()


@new_stack
def test_it_is_one_policy_of_several(built):
    from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec

    specs = {
        name: RLModuleSpec(model_class(BACK_END), model_config={"core": core, "max_seq_len": 4})
        for name, core in {"first": "hybrid", "second": "none"}.items()
    }
    config = toys.small(PPOConfig(), toys.TakingTurns).training(num_epochs=1)
    config.environment(disable_env_checking=True)  # which would take a random action
    config.multi_agent(policies=set(specs), policy_mapping_fn=lambda name, *_, **__: name)
    result = built(
        config.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs))
    ).train()
    assert all(np.isfinite(result["learners"][name]["total_loss"]) for name in specs)


@pytest.mark.long
@pytest.mark.parametrize("kind", [PPOConfig, APPOConfig, IMPALAConfig])
@pytest.mark.parametrize("name", ["unsorted", "MultiRecall", "BoxRecall"])
def test_each_algorithm_learns_on_a_worker_and_restores(built, kind, name, tmp_path):
    class Unsorted(gym.Wrapper):  # here, so that it is pickled whole
        def __init__(self, config=None):
            super().__init__(toys.TupleRecall())
            self.observation_space = spaces.Dict(list(self.env.observation_space.items())[::-1])

    config = toys.small(kind(), getattr(toys, name, Unsorted)).training(lr=2e-3)
    config.env_runners(num_env_runners=1).learners(num_learners=0)
    config.resources(num_gpus=0).experimental(_disable_preprocessor_api=name == "unsorted")
    if BACK_END == "tensorflow" and name == "unsorted":
        pytest.skip("without its preprocessor, RLlib's TensorFlow cannot cut nested sequences")
    if (BACK_END, kind, name) == ("tensorflow", APPOConfig, "MultiRecall"):
        config.training(model={"custom_action_dist": "masked_multi_discrete"})
    config.reporting(min_sample_timesteps_per_iteration=1000)
    algorithm = built(configured(config, BACK_END, {"max_seq_len": 6, "prev_action": True}))
    means = (algorithm.train()["env_runners"]["episode_return_mean"] for _ in range(60))
    assert any(mean > 0.7 for mean in means)
    if kind is PPOConfig:  # the others go on learning on a thread
        algorithm.restore(algorithm.save(str(tmp_path)))
