"""Lists, graphs, ordinary actions before the rows, and distinct choices: from the env to ONNX."""

import itertools
import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import GraphInstance

from masked_rnn import MaskError, ObservationError, UserError
from masked_rnn.settings.reader import build_settings
from masked_rnn.spec import ArraySpec, NetworkSpec
from masked_rnn.testing.examples import assert_close, example_of
from masked_rnn.testing.torch import NetworkInvariants
from masked_rnn.testing.updates import record_updates
from masked_rnn.torch import SetEncoder

import routes
from helpers import ROOT, metrics
from policies import PROJECT, load_policy, store_policy
from routes import DENSE, DISTINCT, picks

ROUTES = ROOT / "tests/routes.py"
LAST_PICK = {"model.prev_action": True, "model.set_relative": True}
CASES = {
    "list": ("Queue", picks("jobs"), {}),
    "fields": ("Queue", picks("jobs") | LAST_PICK, {"form": "fields"}),
    "backlog": ("Backlog", {"env.mask": "none"}, {}),
    "graph": ("Feeder", picks("nodes"), {}),
    "bare graph": ("Feeder", picks("nodes"), {"weighted": False}),
    "matrix": ("Feeder", DENSE, {"dense": True}),
    "offset": (
        "Waiting",
        picks("jobs") | LAST_PICK | {"env.pick_offset": 2},
        {"before": 2, "after": 1},
    ),
    "distinct": ("Several", DISTINCT, {}),
    "distinct, flat": ("Several", {"env.obs_key": "items", "env.distinct": True}, {}),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def stored(folder, case, more=None, **kwargs):
    name, settings, own = CASES[case]
    agent = store_policy(folder, f"{ROUTES}:{name}", settings | (more or {}), **own | kwargs)
    return getattr(routes, name)(**own | kwargs), agent


def overrides(case):
    name, settings, own = CASES[case]
    given = {"env.id": f"{ROUTES}:{name}", "env.kwargs": own} | settings
    return [f"{key}={json.dumps(x, separators=(',', '='))}" for key, x in given.items()]


def logits(agent, obs):
    return agent.step(obs, agent.initial_state()).logits


def in_other_form(agent, folder, case, **kwargs):
    """An agent with the same weights and statistics, for an env that writes the same differently."""
    env, other = stored(folder, case, **kwargs)
    other._network.load_state_dict(agent._network.state_dict())
    own, theirs = agent._normalizer.scalings, other._normalizer.scalings
    theirs.update(zip(list(theirs), own.values(), strict=True))
    return env, other


@pytest.mark.parametrize("seed", range(10))
def test_renumbering_the_nodes_renumbers_their_logits_and_nothing_else(tmp_path, seed):
    _, agent = stored(tmp_path, "graph", {"model.set_attention": seed % 2})
    rng = np.random.default_rng(seed)
    count, edges = rng.integers(2, 30), rng.integers(1, 60)
    nodes, weights, links = (
        rng.random((count, 3)),
        rng.random((edges, 1)),
        rng.integers(count, size=(edges, 2)),
    )
    order, mask = rng.permutation(count), np.ones(count, bool)
    shuffled = rng.permutation(edges)
    graphs = [
        GraphInstance(nodes, weights, links),
        GraphInstance(nodes[order], weights[shuffled], order.argsort()[links[shuffled]]),
        GraphInstance(nodes, weights, links[:, ::-1]),
        GraphInstance(nodes, 1 - weights, links),
    ]
    first, second, *changed = (
        agent.step({"nodes": graph}, agent.initial_state(), mask=mask) for graph in graphs
    )
    assert_close(second.logits, first.logits[order])
    assert_close(second.state.memory, first.state.memory)
    assert all(abs(other.state.memory - first.state.memory).max() > 1e-4 for other in changed)


@pytest.mark.parametrize("rounds", [1, 2])
def test_a_node_hears_as_far_as_there_are_rounds_in_both_directions(rounds):
    array = ArraySpec("g", "set", (7, 2), edges=(6, 1))
    encoder = SetEncoder(array, NetworkSpec((), graph_rounds=rounds))
    nodes = torch.randn(1, 1, 7, 2, requires_grad=True)
    chain = torch.stack([torch.arange(1, 7), torch.arange(2, 8)], dim=1)[None, None]
    given = {"g": nodes, "g:present": torch.ones(1, 1, 7), "g:links": chain}
    given |= {"g:edges": torch.ones(1, 1, 6, 1), "g:edges:present": torch.ones(1, 1, 6)}
    encoder(given)["g:rows"][0, 0, 3].square().sum().backward()
    assert nodes.grad[0, 0].any(dim=1).tolist() == [abs(n - 3) <= rounds for n in range(7)]


@pytest.mark.parametrize("weighted", [True, False])
def test_the_two_forms_of_a_graph_agree(tmp_path, weighted):
    sparse, agent = stored(tmp_path / "a", "graph", weighted=weighted)
    dense, other = in_other_form(agent, tmp_path / "b", "matrix", weighted=weighted)
    for seed in range(20):
        assert_close(
            logits(other, dense.reset(seed=seed)[0]), logits(agent, sparse.reset(seed=seed)[0])
        )


@pytest.mark.parametrize(
    ("one", "other"), [("stacked", "items"), ("items", "repeated"), ("fields", "columns")]
)
def test_the_forms_of_a_list_agree(tmp_path, one, other):
    first, agent = stored(tmp_path / "a", "list", form=one)
    second, twin = in_other_form(agent, tmp_path / "b", "list", form=other)
    for seed in range(5):
        assert_close(
            logits(twin, second.reset(seed=seed)[0]), logits(agent, first.reset(seed=seed)[0])
        )


def test_a_list_is_the_table_that_its_user_would_have_padded(tmp_path):
    env, agent = stored(tmp_path / "a", "list")
    table = store_policy(tmp_path / "b", f"{ROUTES}:Waiting", picks("jobs"), before=0)
    table._network.load_state_dict(agent._network.state_dict())
    table._normalizer = agent._normalizer
    obs, _ = env.reset(seed=0)
    assert_close(logits(table, obs | {"jobs": env.table(10)}), logits(agent, obs))


@pytest.mark.parametrize("edges", [(), (40, 2), (300, 300, 2)])
def test_a_large_batch_costs_the_rows_that_are_there_and_gives_the_same(edges):
    encoder = SetEncoder(
        ArraySpec("g", "set", (300, 3), edges=edges), NetworkSpec((), set_hidden=(8,))
    )
    counts = torch.tensor([3, 0, 290, 7] + [5] * 500 if len(edges) < 3 else [3, 0, 290, 7] * 8)
    present = (torch.arange(300) < counts[:, None]).float()
    given = {"g": torch.randn(len(counts), 300, 3), "g:present": present}
    if edges:
        given["g:edges"] = torch.randn(len(counts), *edges)
        linked = present[:, :, None] * present[:, None] if edges[2:] else present[:, :1]
        given["g:edges:present"] = linked * (torch.rand(len(counts), *edges[:-1]) < 0.1)
    if len(edges) == 2:
        given["g:links"] = 1 + (torch.rand(len(counts), 40, 2) * counts[:, None, None]).long()
    encoded = []
    encoder.dense[0].register_forward_hook(lambda _, x, y: encoded.append(y.shape[:-1].numel()))
    with torch.no_grad():
        together = encoder({name: x[None] for name, x in given.items()})
        assert sum(encoded) < 2.1 * counts.sum()
        for step in range(5):
            alone = encoder({name: x[None, [step]] for name, x in given.items()})
            assert_close(together["g:pooled"][0, step], alone["g:pooled"][0, 0])
            assert_close(together["g:rows"][0, step], alone["g:rows"][0, 0, :290])


def test_an_agent_takes_lists_of_any_length_in_one_batch(tmp_path):
    _, agent = stored(tmp_path, "backlog")
    lists = [np.random.default_rng(n).random((n, 2)) for n in (0, 1, 700, 5)]
    decisions = agent.step_many(lists, [agent.initial_state()] * 4)
    for jobs, decision in zip(lists, decisions, strict=True):
        assert_close(decision.logits, logits(agent, jobs))


@pytest.mark.parametrize("case", ["list", "graph", "matrix", "distinct"])
def test_a_policy_plays_larger_instances(tmp_path, cli, case):
    stored(tmp_path, case)
    sizes = ["--set=env.kwargs.choices=40"] + ["--set=env.kwargs.most=35"] * (case != "distinct")
    verdict = json.loads(
        cli("evaluate", tmp_path, *sizes, "--episodes=6", "--sample", "--json").out
    )
    assert verdict["illegal_actions"] == 0 and verdict["length_mean"] == 10


def test_ordinary_actions_before_the_rows_stay_where_they_are(tmp_path):
    env, agent = stored(tmp_path, "offset")
    obs, order = env.reset(seed=0)[0], np.random.default_rng(0).permutation(9)
    before, after = logits(agent, obs), logits(agent, obs | {"jobs": obs["jobs"][order]})
    assert_close(after, before[[0, 1, *(2 + order), 11]])
    packer = agent._readers_for((9,)).packer
    seen = packer.previous_of(
        np.array([0, 1, 2, 5, 11]), np.ones(5, bool), {"obs/jobs": np.stack([obs["jobs"]] * 5)}
    )
    assert seen["prev_action"].ravel().tolist() == [2, 3, 1, 1, 4]
    assert_close(seen["prev_row"], [[0] * 3, [0] * 3, *obs["jobs"][[0, 3]], [0] * 3])


@pytest.mark.parametrize("case", ["distinct", "distinct, flat"])
def test_no_choice_repeats_and_each_legal_order_is_drawn(tmp_path, case):
    env, agent = stored(tmp_path, case)
    obs, mask = env.reset(seed=0)[0], np.isin(np.arange(10), [0, 2, 3, 9])
    decisions = agent.step_many(
        [obs] * 3000, [agent.initial_state()] * 3000, masks=[mask] * 3000, sample=True
    )
    legal = set(itertools.permutations([0, 2, 3, 9], 3))
    assert {tuple(d.action) for d in decisions} <= legal
    shares = np.mean([d.action[:, None] == np.arange(10) for d in decisions], axis=0)
    np.testing.assert_allclose(shares.ravel(), agent.probabilities(obs, mask=mask), atol=0.04)

    for weights in agent._network.policy.parameters():
        weights.data.zero_()
    decisions = agent.step_many(
        [obs] * 500, [agent.initial_state()] * 500, masks=[mask] * 500, sample=True
    )
    assert {tuple(d.action) for d in decisions} == legal

    actions, flags = load_policy(tmp_path).layout.actions, np.tile(mask, (1000, 3))
    every = np.array(list(itertools.product(range(10), repeat=3)))
    assert set(map(tuple, every[actions.are_legal(every, flags)])) == legal
    assert set(map(tuple, actions.random_each(flags, np.random.default_rng(0)))) == legal
    with pytest.raises(MaskError, match="no action is legal, which takes 3 distinct"):
        agent.act(obs, mask=np.arange(10) < 2)


@pytest.mark.parametrize(
    ("case", "more"),
    [
        *((case, ()) for case in CASES),
        *((case, ["train.runner=stock"]) for case in ("graph", "backlog")),
        pytest.param("backlog", ["train.workers=2"], marks=pytest.mark.long),
    ],
)
def test_the_learner_replays_the_sampler(build, case, more):
    algorithm = build(*overrides(case), "train.lr=0", *more)
    updates = record_updates(algorithm)
    summaries = [algorithm.train()["summary"] for _ in range(2)]
    assert updates and not any(summary["illegal_actions"] for summary in summaries)
    for update in updates:
        assert_close(update["learner_logp"], update["sampler_logp"])


def test_only_rllibs_own_runner_limits_a_list(train, tmp_path):
    settings = *overrides("backlog"), "env.kwargs.growth=100"
    train(*settings, out=tmp_path / "batched")
    assert metrics(tmp_path / "batched")[-1]["steps"] >= 200
    error = train(*settings, "train.runner=stock", out=tmp_path / "stock", status=2).err
    assert "env.max_rows is 128" in error


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (np.ones((4, 3)), "Give a GraphInstance"),
        (GraphInstance(np.ones((4, 3)), np.ones((1, 1)), np.array([[0, 4]])), "names the node 4"),
        (
            GraphInstance(np.ones((4, 3)), np.ones((2, 1)), np.array([[0, 1]])),
            r"'edges'\] is outside",
        ),
        (
            GraphInstance(np.ones((4, 3)), np.ones((3, 1)), np.zeros((2, 3), int)),
            "outside its space",
        ),
        (GraphInstance(np.ones((4, 2)), None, None), r"shape \(4, 2\)"),
        (GraphInstance(np.full((4, 3), np.nan), None, None), "not finite"),
        (
            GraphInstance(np.ones((11, 3)), None, None),
            "has 11 rows, and the action can pick only 10",
        ),
    ],
)
def test_a_faulty_graph_is_named(tmp_path, graph, message):
    _, agent = stored(tmp_path, "graph")
    with pytest.raises(ObservationError, match=message):
        agent.act({"nodes": graph}, mask=np.ones(10))
    assert agent.act({"nodes": GraphInstance(np.ones((1, 3)), None, None)}, mask=[1]) == 0


@pytest.mark.parametrize(
    ("case", "more", "message"),
    [
        ("matrix", {"env.edge_keys": {"nodes": "action_mask"}}, r"of the shape \(10, 10\)"),
        ("matrix", {"env.edge_keys": {"node": "matrix"}}, "Did you mean nodes"),
        ("list", {"env.present_keys": {"jobs": "action_mask"}}, "which is a list"),
        ("list", {"env.distinct": True}, "env.distinct is for a MultiDiscrete"),
        ("list", {"env.pick_offset": 1, "env.pick_from": ""}, "Set env.pick_from"),
        ("offset", {"env.pick_offset": 4}, "after the 4 of env.pick_offset"),
        ("distinct", {"env.distinct": False, "env.pick_from": ""}, "10 with env.distinct = true"),
        ("list", {"model.set_relative": True}, "Set model.prev_action"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, case, more, message):
    with pytest.raises(UserError, match=message):
        stored(tmp_path, case, more)


def onnx_inputs(obs, case):
    """With a padded edge, and for a list rows of padding."""
    if case == "backlog":
        return {
            "obs": np.pad(obs, [(0, 1), (0, 0)]),
            "obs/present": np.arange(len(obs) + 1) < len(obs),
            "mask": [1, 1],
        }
    inputs = {"mask" if key == "action_mask" else f"obs/{key}": x for key, x in obs.items()}

    def pad(x):
        return np.pad(x, [(0, len(inputs["mask"]) - len(x))] + [(0, 0)] * (x.ndim - 1), "wrap")

    if case == "fields":
        jobs = inputs.pop("obs/jobs")
        inputs |= {f"obs/jobs/{key}": pad(np.array([job[key] for job in jobs])) for key in jobs[0]}
        inputs["obs/jobs/present"] = inputs["mask"]
    if "graph" in case:
        nodes, weights, links = inputs.pop("obs/nodes")
        inputs |= {"obs/nodes/nodes": pad(nodes), "obs/nodes/present": inputs["mask"]}
        inputs["obs/nodes/edge_links"] = np.vstack([links, [-1, -1]])
        inputs |= {} if weights is None else {"obs/nodes/edges": np.vstack([weights, [np.nan]])}
    return inputs


@pytest.mark.parametrize(
    "case",
    [
        case if case in ("graph", "offset") else pytest.param(case, marks=pytest.mark.long)
        for case in CASES
        if case != "list"
    ],
)
def test_onnx_agrees_with_agent_at_any_size(cli, tmp_path, case):
    env, agent = stored(tmp_path, case)
    cli("export", tmp_path, "--out", tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    types = {x.name: x.type[7:-1].replace("float", "float32") for x in session.get_inputs()}
    name, _, own = CASES[case]
    larger = {"Queue": {"most": 25, "choices": 30}, "Several": {"choices": 30}}
    sizes = larger.get(name.replace("Feeder", "Queue"), {}) if case != "distinct, flat" else {}
    for each in (env, type(env)(**own | sizes)):
        obs, state, previous = each.reset(seed=0)[0], agent.initial_state(), {}
        for step in range(5):
            inputs = onnx_inputs(obs, case) | {"state": state.memory}
            if "first" in types:
                inputs |= {
                    "first": not step,
                    "prev_action": 0,
                    "prev_row": np.zeros(3 if case == "offset" else 6),
                } | previous
            feed = {key: np.array([x], types[key]) for key, x in inputs.items()}
            action, given, memory = session.run(None, feed)
            decision = agent.step(obs, state)
            assert_close(given[0], decision.logits)
            assert_close(memory[0], decision.state.memory)
            assert np.array_equal(action[0], decision.action)
            state, taken = decision.state, decision.action
            if "first" in types:
                taken = [1, 2, 11, 4, 0][step] if case == "offset" else taken
                (rows,) = state.picked_sets.values()
                row = np.clip(taken - 2 * (case == "offset"), 0, len(rows) - 1)
                state = replace(state, prev_action=taken)
                previous = {"prev_action": taken, "prev_row": rows[row]}
            obs = each.step(taken)[0]


class TestWhatAProjectTests(NetworkInvariants):
    @pytest.fixture(scope="class", params=CASES)
    def example(self, request):
        return example_of(build_settings(PROJECT, {}, overrides(request.param)))
