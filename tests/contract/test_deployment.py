import json
import pickle

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy

from masked_rnn import UserError
from masked_rnn.common.scaling import as_vector
from masked_rnn.errors import MaskError, ObservationError
from masked_rnn.settings import load_settings
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.survey import survey_env
from masked_rnn.testing.examples import assert_close, scrambled_network

import habits
from envs import Sparse, Toy, random_toy
from helpers import ENVS
from policies import (
    BACK_END,
    PROJECT,
    Agent,
    store_policy,
)

CORES = ["lstm", "gru", "attention", "ffm", "hybrid", "none"]
PREVIOUS = {"model.prev_action": True, "model.prev_reward": True}

pytestmark = pytest.mark.skipif(BACK_END == "torch-old", reason="as on the new stack")


@pytest.mark.parametrize("seed", range(24))
def test_on_random_spaces_the_action_is_legal_and_nothing_is_nan(tmp_path, seed):
    more = {"model.core": CORES[seed // 4 % len(CORES)], **(PREVIOUS if seed % 3 else {})}
    more["env.channels_first"] = bool(seed % 2)
    agent, env = store_policy(tmp_path, "random_toy", more, seed=seed), random_toy(seed)
    over = True
    for step in range(30):
        if over:
            (obs, info), state, reward = env.reset(seed=step), agent.initial_state(), 0.0
        mask = env.action_masks() if hasattr(env, "action_masks") and seed % 4 != 3 else None
        decision = agent.step(obs, state, reward, info, mask, sample=step % 2)
        state = decision.state
        assert np.isfinite(decision.logits).all() and np.isfinite(state.memory).all()
        obs, reward, terminated, truncated, info = env.step(decision.action)  # raises if illegal
        over = terminated or truncated


@pytest.mark.parametrize(
    ("core", "actions"),
    list(zip(CORES, ["start", "box", "multi", "start", "discrete", "binary"], strict=True)),
)
def test_step_many_gives_what_step_gives(tmp_path, core, actions):
    kwargs = {"actions": actions, "source": "info", "rich": True}
    agent = store_policy(tmp_path, more={"model.core": core, **PREVIOUS}, **kwargs)
    envs = [Toy(**kwargs) for _ in range(4)]
    # Each row: the observation, the state, the reward and the info.
    rows = [None] * len(envs)
    for tick in range(15):
        for index, env in enumerate(envs):
            if rows[index] is None:
                obs, info = env.reset(seed=10 * tick + index)
                rows[index] = obs, agent.initial_state(), 0.0, info
        for index, together in enumerate(agent.step_many(*zip(*rows, strict=True))):
            alone = agent.step(*rows[index])
            assert type(together.action) is type(alone.action)
            assert_close(together.action, alone.action)
            assert_close(together.logits, alone.logits)
            assert_close(together.state.memory, alone.state.memory)
            if actions != "box":
                assert_close(together.probabilities, alone.probabilities)
            obs, reward, *over, info = envs[index].step(together.action)
            rows[index] = None if any(over) else (obs, together.state, reward, info)


def test_step_many_names_the_episode_of_a_bad_input(tmp_path):
    agent = store_policy(tmp_path)
    obs, state = Toy().reset(seed=0)[0], agent.initial_state()
    good = {"observations": obs, "states": state, "rewards": 0.0, "masks": None}
    for name, bad, error in [
        ("observations", obs | {"observations": np.full(4, np.nan)}, ObservationError),
        ("observations", {"action_mask": obs["action_mask"]}, ObservationError),
        ("states", None, UserError),
        ("rewards", np.inf, ObservationError),
        ("masks", [0, 0, 0, 0], MaskError),
        ("masks", [1, 1], MaskError),
    ]:
        columns = {n: [item, item, bad if n == name else item, item] for n, item in good.items()}
        with pytest.raises(error, match="^Episode 2: "):
            agent.step_many(**columns)
    with pytest.raises(UserError, match="2 observations, but 1 states"):
        agent.step_many([obs, obs], [state])
    with pytest.raises(UserError, match="observations must be a list"):
        agent.step_many(obs, [state, state])
    assert agent.step_many([], []) == []


def test_bad_input_is_a_named_error_and_leaves_the_memory_alone(tmp_path):
    agent = store_policy(tmp_path)
    obs, _ = Toy().reset(seed=0)
    before = agent.probabilities(obs)
    for error, words, arguments in [
        (MaskError, "holds -0.5", {"obs": {**obs, "action_mask": [1, -0.5, 0, 1]}}),
        (MaskError, "length 2", {"obs": obs, "mask": [1, 1]}),
        (MaskError, "empty", {"obs": obs, "mask": [0, 0, 0, 0]}),
        (MaskError, "mask=", {"obs": {"observations": obs["observations"]}}),
        (ObservationError, "NaN", {"obs": {**obs, "observations": np.full(4, np.nan)}}),
        (ObservationError, "shape", {"obs": {**obs, "observations": np.zeros((2, 4))}}),
        (ObservationError, "no key", {"obs": np.zeros(8), "mask": [1, 1, 1, 1]}),
        (ObservationError, "reward", {"obs": obs, "reward": np.nan}),
    ]:
        with pytest.raises(error, match=words):
            agent.act(**arguments)
    assert np.array_equal(agent.probabilities(obs), before)
    assert before.sum() == pytest.approx(1) and np.array_equal(before > 0, obs["action_mask"])
    with pytest.raises(UserError, match="initial_state"):
        agent.step(obs, np.zeros(128))


def test_the_caller_can_hold_the_state_of_several_episodes(tmp_path):
    agent = store_policy(tmp_path, more=PREVIOUS)
    episodes = [[Toy().reset(seed=10 * e + step)[0] for step in range(4)] for e in range(2)]
    states = [agent.initial_state()] * 2
    interleaved = [[], []]
    for step in range(4):
        for e in range(2):
            decision = agent.step(episodes[e][step], pickle.loads(pickle.dumps(states[e])), 1.0)
            states[e] = decision.state
            interleaved[e].append(decision.probabilities)
    for episode, expected in zip(episodes, interleaved, strict=True):
        agent.reset()
        for obs, probabilities in zip(episode, expected, strict=True):
            assert np.array_equal(agent.probabilities(obs, reward=1.0), probabilities)
            assert agent.act(obs, reward=1.0) == probabilities.argmax()


def test_loading_runs_no_pickle_and_names_a_damaged_or_newer_policy(tmp_path, monkeypatch):
    store_policy(tmp_path)
    with monkeypatch.context() as patch:
        for name in ("load", "loads", "Unpickler"):
            patch.delattr(pickle, name)
        Agent.load(tmp_path / "policy")

    file = tmp_path / "policy/policy.json"
    description = json.loads(file.read_text())
    description["settings"]["model"]["core_size"] = 8
    for text, words in [
        (json.dumps(description), "do not fit the network"),
        (json.dumps({**description, "format_version": 99}), "format version 99"),
        ("{", "damaged"),
    ]:
        file.write_text(text)
        with pytest.raises(UserError, match=words):
            Agent.load(tmp_path)
    with pytest.raises(UserError, match="no policy in"):
        Agent.load(tmp_path / "elsewhere")


def test_damage_to_any_part_of_the_weights_is_named(tmp_path):
    store_policy(tmp_path)
    file = tmp_path / "policy/weights.safetensors"
    data, rng = file.read_bytes(), np.random.default_rng(0)
    half, header = len(data) // 2, 8 + int.from_bytes(data[:8], "little")
    flips = [bytearray(data) for _ in range(20)]
    for flipped in flips:
        flipped[rng.integers(header, len(data))] ^= 1
    unsigned = {k: v for k, v in safetensors.numpy.load(data).items() if "checksum" not in k}
    zeroed = [data[:keep] + bytes(len(data) - keep) for keep in (half, header)]
    for damaged in (*zeroed, data[:half], *flips, safetensors.numpy.save(unsigned)):
        file.write_bytes(damaged)
        with pytest.raises(UserError, match="weights.safetensors is missing or damaged"):
            Agent.load(tmp_path)


def test_a_policy_opens_whatever_its_training_settings_were_called(tmp_path):
    store_policy(tmp_path)
    file = tmp_path / "policy/policy.json"
    description = json.loads(file.read_text())
    description["settings"] |= {"train": {"patience": 3}, "custom": {"gone": 3}}
    file.write_text(json.dumps(description))
    Agent.load(tmp_path)

    description["settings"]["model"]["dropout"] = 0.1  # which may change how it acts
    file.write_text(json.dumps(description))
    with pytest.raises(UserError, match="(?s)copier update.*no setting model.dropout"):
        Agent.load(tmp_path)


@pytest.mark.tensorflow
def test_the_network_takes_one_vector_as_it_takes_named_arrays():
    settings = load_settings(PROJECT, "config.toml", {"env.id": f"{ENVS}:Sparse", **PREVIOUS})
    survey = survey_env(settings)
    spec = survey.layout.network_spec(settings)
    step = Normalizer(survey.layout, settings.env, survey.statistics).observation(survey.example)
    named, network = {name: x[None] for name, x in step.items()}, scrambled_network(PROJECT, spec)
    forward, state = (
        PROJECT.framework.numpy_forward(network),
        np.zeros((1, network.state_size), np.float32),
    )
    for one, other in zip(
        forward(named, state), forward(as_vector(named, spec.arrays), state), strict=True
    ):
        assert_close(one, other)


@pytest.mark.tensorflow
def test_onnx_tames_outliers_as_agent_does_and_asks_for_no_critic_key(cli, tmp_path):
    agent = store_policy(tmp_path, "Sparse", {"env.critic_keys": ["secret"]}, secret=True)
    cli("export", tmp_path, "--out", tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    for seed in range(6):
        obs, state = Sparse().reset(seed=seed)[0], agent.initial_state()
        obs["observations"]["cue"] *= (-100.0) ** seed
        obs["observations"]["planes"] *= 5 * seed
        feed = {f"obs/observations/{k}": np.array([v]) for k, v in obs["observations"].items()}
        feed |= {"mask": np.ones((1, 3), np.float32), "state": state.memory[None]}
        assert set(feed) == {value.name for value in session.get_inputs()}
        assert_close(
            session.run(["logits"], feed)[0][0], agent.step(obs, state, mask=[1] * 3).logits
        )


@pytest.mark.parametrize("name", ["with_keys_that_read_alike", "with_unbounded_counts"])
@pytest.mark.tensorflow
def test_onnx_of_odd_spaces(cli, tmp_path, name):
    agent = store_policy(tmp_path, more={"env.id": f"habits:{name}"})
    cli("export", tmp_path, "--out", tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    (obs, info), state = getattr(habits, name)().reset(seed=0), agent.initial_state()
    values = [obs, state.memory]
    if isinstance(obs, dict):
        values[:1] = (
            obs["observations"]["a"]["b"],
            obs["observations"]["a/b"],
            np.float32(info["action_mask"]),
        )
    feed = {given.name: x[None] for given, x in zip(session.get_inputs(), values, strict=True)}
    action, logits, _ = session.run(None, feed)
    decision = agent.step(obs, state, info=info)
    assert_close(logits[0], decision.logits)
    assert np.array_equal(action[0], decision.action)


@pytest.mark.parametrize(
    ("core", "actions"),
    list(zip(CORES, ["start", "box", "multi", "start", "discrete", "binary"], strict=True)),
)
@pytest.mark.tensorflow
def test_onnxruntime_plays_50_steps_as_agent_does(cli, tmp_path, core, actions):
    kwargs = {"actions": actions, "rich": core != "gru"}
    agent, env = (
        store_policy(tmp_path, more={"model.core": core, **PREVIOUS}, **kwargs),
        Toy(**kwargs),
    )
    assert "next_state" in cli("export", tmp_path, "--out", tmp_path / "policy.onnx").out
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")

    over = True
    for step in range(50):
        if over:
            obs, state, reward = env.reset(seed=step)[0], agent.initial_state(), 0.0
            memory, action = state.memory, np.zeros_like(env.action_space.sample())
        feed = {
            "state": memory,
            "prev_action": action,
            "first": over,
            "prev_reward": np.float32(reward),
        }
        for name in (value.name for value in session.get_inputs()):
            if name == "mask":
                feed[name] = np.float32(obs["action_mask"])
            elif name.startswith("obs/"):
                feed[name] = obs
                for key in name.split("/")[1:]:
                    feed[name] = feed[name][int(key) if key.isdigit() else key]
        batch = {name: np.stack([value] * (1 + step % 3)) for name, value in feed.items()}
        action, logits, memory = (output[-1] for output in session.run(None, batch))

        decision = agent.step(obs, state, reward)
        np.testing.assert_allclose(logits, decision.logits, atol=1e-4, rtol=1e-4)
        np.testing.assert_allclose(action, decision.action, atol=1e-4)
        state = decision.state
        obs, reward, terminated, truncated, _ = env.step(action)
        over = terminated or truncated


@pytest.mark.tensorflow
def test_onnx_allows_all_where_agent_does_and_names_no_source_file(cli, tmp_path):
    agent = store_policy(tmp_path, more={"env.empty_mask": "allow_all"}, actions="multi")
    cli("export", tmp_path, "--out", tmp_path / "policy.onnx")
    assert b".py" not in (tmp_path / "policy.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    obs, state = Toy(actions="multi").reset(seed=0)[0], agent.initial_state()
    for mask in np.random.default_rng(0).random((20, obs["action_mask"].size)) < 0.25:
        feed = {
            "obs/observations": obs["observations"],
            "mask": np.float32(mask),
            "state": state.memory,
        }
        (logits,) = session.run(["logits"], {name: x[None] for name, x in feed.items()})
        assert_close(logits[0], agent.step(obs, state, mask=mask).logits)


@pytest.mark.skipif(BACK_END != "tensorflow", reason="torch takes no GPU unasked")
@pytest.mark.tensorflow
def test_tensorflow_takes_no_whole_gpu(cli, tmp_path, monkeypatch):
    """As far as a machine without one can tell: what TensorFlow is asked."""
    import tensorflow as tf

    store_policy(tmp_path)
    asked = []
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["first", "second"])
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *given: asked.append(given))
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda *x: asked.append(x))
    Agent.load(tmp_path)
    assert asked == [("first", True), ("second", True)]
    for command in (["check", "--set=env.id=none"], ["evaluate", "."], ["export", ".", "--out=a"]):
        asked.clear()
        cli(*command, status=2)
        assert asked == [([], "GPU")]
