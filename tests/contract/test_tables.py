"""Sets and composite actions, over random spaces, from the env to the ONNX file."""

import itertools
import json
import math
import pickle

import numpy as np
import onnxruntime
import pytest
import torch
from misread import WaitNeedsNoItem

from masked_rnn.errors import ObservationError
from masked_rnn.spec import TAKEN
from masked_rnn.testing.examples import assert_close
from masked_rnn.testing.updates import record_updates
from masked_rnn.torch.distributions import Mixed
from masked_rnn.torch.sets import with_bins

from helpers import TABLES, metrics
from policies import (
    Agent,
    load_policy,
    store_policy,
)
from tables import Cells, Puzzle

RICH = 105  # a plan with both picks, a mask over combinations and a Box
PICKING_CELLS = {"env.set_keys": ["observations"], "env.pick_from": {"0": "observations"}}


@pytest.fixture(autouse=True)
def seeded_and_short(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr("masked_rnn.envs.survey.SinglePlayerPlay.go_on.__defaults__", (40, np.inf))


def puzzle(folder, plan, more=None, **kwargs):
    env = Puzzle(plan, **kwargs)
    sizes = {"model.set_attention": plan % 2, "model.set_bins": plan % 3 * 8}
    settings = env.settings() | sizes | (more or {})
    return env, store_policy(folder, f"{TABLES}:Puzzle", settings, plan=plan, **kwargs)


def overrides(plan=RICH):
    given = {"env.id": f"{TABLES}:Puzzle", "env.kwargs.plan": plan} | Puzzle(plan).settings()
    return [f"{name}={toml(value)}" for name, value in given.items()]


def toml(value):
    return json.dumps(value, separators=(",", "="))


def play(env, agent, steps, sample=True):
    """Each step's observation, info, state and decision."""
    over = True
    for step in range(steps):
        if over:
            (obs, info), state = env.reset(seed=step), agent.initial_state()
        decision = agent.step(obs, state, info=info, sample=sample)
        yield obs, info, state, decision
        state = pickle.loads(pickle.dumps(decision.state))
        obs, _, over, _, info = env.step(decision.action)


def at(nested, path):
    for key in path:
        nested = nested[key]
    return nested


def test_the_rich_plan_is():
    parts = {part.name: part for part in Puzzle(RICH).parts}
    assert {"job", "van", "cell", "amount"} <= set(parts) and parts["cell"].given


@pytest.mark.parametrize("plan", range(25))
def test_no_illegal_combination_is_drawn(tmp_path, plan):
    env, agent = puzzle(tmp_path, plan)
    for other in (env, Puzzle(plan, rows=9)):
        assert all(other.allows(d.action) for *_, d in play(other, agent, 25))


@pytest.mark.parametrize("plan", range(25))
def test_the_legal_combinations_and_no_others_share_a_probability_of_1(tmp_path, plan):
    env, agent = puzzle(tmp_path, plan, small=True)
    actions, combinations = load_policy(tmp_path).layout.actions, env.combinations()
    if not actions.choices:
        return
    (obs, info), state, axes = env.reset(seed=0), agent.initial_state(), len(actions.choices)
    taken, forward = np.array([np.ravel(actions.from_env(a)) for a in combinations]), agent._forward
    given = agent.probabilities(obs, info=info)
    agent._forward = lambda step, memory: forward(step | {TAKEN: taken[:, None]}, memory)
    count = len(taken)
    decisions = agent.step_many([obs] * count, [state] * count, infos=[info] * count)
    logits = torch.tensor(np.array([d.logits[: sum(actions.choices)] for d in decisions]))
    chances = Mixed(logits, actions.choices).logp(torch.tensor(taken[:, :axes])).exp().numpy()

    assert chances.sum() == pytest.approx(1, abs=1e-5)
    assert (chances > 0).tolist() == list(map(env.draws, combinations))
    for part in env.masked:
        table = np.zeros(env.masks[part.path].shape)
        for action, chance in zip(combinations, chances, strict=True):
            table[env._places(part, action)] += chance
        rows = table.reshape(math.prod(table.shape[: len(part.given)]), -1)
        totals = rows.sum(axis=1, keepdims=True) / (2 if part.name in ("gears", "lamps") else 1)
        assert_close(
            at(given, part.path), (rows / np.where(totals, totals, 1)).reshape(table.shape)
        )


def test_draws_follow_the_probabilities_of_a_mask_over_combinations(tmp_path):
    agent, (obs, _) = store_policy(tmp_path, f"{TABLES}:Cells"), Cells().reset(seed=0)
    decisions = agent.step_many([obs] * 4000, [agent.initial_state()] * 4000, sample=True)
    shares = np.bincount([d.action @ [3, 1] for d in decisions], minlength=15) / 4000
    np.testing.assert_allclose(shares, agent.probabilities(obs), atol=0.03)
    assert np.array_equal(shares > 0, obs["action_mask"].ravel())


def test_later_parts_see_the_earlier_choices(tmp_path):
    env, agent = puzzle(tmp_path, RICH)
    agent._network.policy.stages[
        -1
    ].gaussian.mean.lr_scale = 1  # or its new weights count for little
    (obs, info), state = env.reset(seed=1), agent.initial_state()
    decisions = agent.step_many([obs] * 50, [state] * 50, infos=[info] * 50, sample=True)
    axes = len(load_policy(tmp_path).layout.actions.choices)
    earlier = {tuple(d.state.prev_action[:axes]) for d in decisions}
    assert len(earlier) > 5
    assert np.ptp([d.logits[-4] for d in decisions]) > 0.01  # a mean of the last Box


@pytest.mark.parametrize("plan", range(12))
def test_shuffling_rows_shuffles_their_probabilities_and_nothing_else(tmp_path, plan):
    env, agent = puzzle(tmp_path, plan)
    rng, state = np.random.default_rng(plan), agent.initial_state()
    for obs, info, _, decision in play(env, agent, 3, sample=False):
        orders = {"job": np.append(rng.permutation(4), 4), "van": rng.permutation(7)}
        moved = obs | {"jobs": obs["jobs"][orders["job"][:4]]}
        moved |= {key: obs[key][orders["van"]] for key in ("vans", "loaded", "on_duty")}
        masks = {part.path: at(info["action_mask"], part.path) for part in env.parts}
        for part in env.masked:
            for axis, owner in enumerate([*part.given, part]):
                if owner.name in orders:
                    masks[part.path] = masks[part.path].take(orders[owner.name], axis)
        other = agent.step(moved, state, mask=env.nest(masks))
        assert_close((state := other.state).memory, decision.state.memory)
        for part in env.parts:
            chances = at(decision.probabilities, part.path)
            if chances is not None:
                assert_close(
                    at(other.probabilities, part.path), chances[orders.get(part.name, ...)]
                )
                if part.name in orders and (chances > chances.max() - 1e-6).sum() > 1:
                    return  # a tie between absent rows, which may fall either way


@pytest.mark.parametrize("plan", range(4))
def test_absent_rows_count_for_nothing(tmp_path, plan):
    env, agent = puzzle(tmp_path, plan)
    for obs, info, state, decision in play(env, agent, 10, sample=False):
        absent = obs["on_duty"] == 0
        other = obs | {"vans": np.where(absent[:, None], 1e9, obs["vans"])}
        other["loaded"] = obs["loaded"] ^ absent
        assert np.array_equal(agent.step(other, state, info=info).logits, decision.logits)

    jobs = load_policy(tmp_path).statistics.observations["obs/jobs"]
    assert jobs.mean == pytest.approx([5] * 3, abs=1)


def test_bins_fill_one_after_the_other_and_outliers_stay_apart():
    binned = with_bins(torch.tensor([[-0.75, 9.0], [2.0, -30.0]]), bins=4)
    assert binned[0].tolist() == [-0.75, 9.0, 0.5, -0.25, -0.5, -0.5, *[0.5] * 4]
    assert binned[1].tolist() == [2.0, -30.0, *[0.5] * 4, *[-0.5] * 4]


@pytest.mark.parametrize("attention", [0, 2])
def test_more_absent_rows_change_nothing_and_one_batch_may_mix_sizes(tmp_path, attention):
    more = PICKING_CELLS | {"model.set_attention": attention, "model.prev_action": True}
    agent, (obs, _) = store_policy(tmp_path, f"{TABLES}:Cells", more), Cells().reset(seed=0)
    padded = {key: np.pad(x, [(0, 495), (0, 0)]) for key, x in obs.items()}
    states = [agent.initial_state()] * 3
    for observations in ([obs, padded, obs], [padded, obs, obs]):
        decisions = agent.step_many(observations, states)
        states = [decision.state for decision in decisions]
        for decision in decisions:
            assert_close(decision.state.memory, states[2].memory)
            assert np.array_equal(decision.action, decisions[2].action)

    with pytest.raises(ObservationError, match=r"Episode 1: .* shape \(500, 1\)"):
        agent.step_many([obs, padded | {"observations": np.ones((500, 1))}], states[:2])


def test_the_previous_action_is_the_row_that_was_picked(tmp_path):
    agent = store_policy(tmp_path, f"{TABLES}:Cells", PICKING_CELLS | {"model.prev_action": True})
    forward, steps = agent._forward, []
    agent._forward = lambda step, memory: steps.append(step) or forward(step, memory)
    (*_, first), _ = play(Cells(), agent, 2)
    assert not steps[0]["prev_row/0"].any() and not steps[0]["prev_action"].any()
    assert_close(steps[1]["prev_row/0"], steps[0]["obs/observations"][:, :, first.action[0]])
    assert steps[1]["prev_action"].ravel().tolist() == [1, first.action[1] + 1]


@pytest.mark.parametrize(
    "more",
    [
        ["model.core=lstm"],
        ["model.core=gru", "train.runner=stock"],
        ["model.core=attention", "train.algorithm=appo", "rllib.use_kl_loss=true"],
        ["model.core=none", "train.algorithm=impala", "model.set_attention=1"],
        ["train.workers=1", "rllib.use_kl_loss=true"],
    ],
    ids=" ".join,
)
def test_the_learner_replays_the_sampler(build, more):
    algorithm = build(*overrides(), "train.lr=0", *more)
    updates = record_updates(algorithm)
    summaries = [algorithm.train()["summary"] for _ in range(3)]
    assert updates and not any(summary["illegal_actions"] for summary in summaries)
    for update in updates:
        assert_close(update["learner_logp"], update["sampler_logp"])


def test_mixed_agrees_with_torchs_own_distributions():
    torch.manual_seed(0)
    logits, action = torch.randn(2, 7), torch.tensor([1, 0.3, -2])
    ours = [Mixed(x, [3]) for x in logits]
    dist = torch.distributions
    (a, x), (b, y) = (
        (dist.Categorical(logits=x[:3]), dist.Normal(x[3:5], x[5:].exp())) for x in logits
    )
    assert_close(ours[0].logp(action), a.log_prob(action[0]) + x.log_prob(action[1:]).sum())
    assert_close(ours[0].entropy(), a.entropy() + x.entropy().sum())
    assert_close(ours[0].kl(ours[1]), dist.kl_divergence(a, b) + dist.kl_divergence(x, y).sum())


def test_a_run_resumes_and_plays_and_goes_on_with_other_rows(cli, train, tmp_path):
    run, settings = tmp_path / "run", [*overrides(), "eval.every_steps=90", "eval.kwargs.rows=6"]
    train(*settings, "eval.episodes=2", out=run, steps=96)
    cli("train", "--out", run, "--resume", "--steps", 150)
    assert [row["illegal_actions"] for row in metrics(run)] == [0, 0]
    options = "--set=env.kwargs.rows=40", "--baseline=random", "--sample", "--episodes=6", "--json"
    result = json.loads(cli("evaluate", run, *options).out)
    assert result["illegal_actions"] == result["baseline"]["illegal_actions"] == 0
    train(
        *overrides(), "env.kwargs.rows=8", out=tmp_path / "more", steps=1, more=["--init-from", run]
    )
    assert "cannot change" in cli("evaluate", run, "--set=env.set_keys=[]", status=2).err


def test_a_teacher_of_combinations_is_cloned(cli, tmp_path):
    options = "--env", f"{TABLES}:Cells", "--teacher", f"{TABLES}:first_legal", "--steps", 3000
    cli("imitate", *options, "--out", tmp_path)
    steps = list(play(Cells(), Agent.load(tmp_path), 100, sample=False))
    agrees = [np.array_equal(d.action, np.argwhere(obs["action_mask"])[0]) for obs, *_, d in steps]
    assert np.mean(agrees) > 0.9


def exported(cli, folder):
    cli("export", folder, "--out", folder / "policy.onnx")
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    types = {"float": "f", "int64": np.int64, "int8": np.int8, "bool": bool}

    def run(given):
        inputs = {
            i.name: np.array([given[i.name]], types[i.type[7:-1]]) for i in session.get_inputs()
        }
        return {
            o.name: x[0]
            for o, x in zip(session.get_outputs(), session.run(None, inputs), strict=True)
        }

    return run


def test_onnx_agrees_with_agent_on_any_number_of_rows(cli, tmp_path):
    _, agent = puzzle(tmp_path, RICH)
    run = exported(cli, tmp_path)
    for env in (Puzzle(RICH, rows=rows) for rows in (4, 1, 30)):
        before = None
        for obs, _, state, decision in play(env, agent, 12, sample=False):
            given = {f"obs/{key}": x for key, x in obs.items()} | {"state": state.memory}
            given["first"] = state.prev_action is None
            earlier, action = before or (obs, decision.action)
            tables = {"job": earlier["jobs"], "van": np.c_[earlier["vans"], earlier["loaded"]]}
            tables["van"][earlier["on_duty"] == 0] = 0
            names = {part.path: "/".join(map(str, part.path)) for part in env.parts}
            for part in env.parts:
                given[f"prev_action/{names[part.path]}"] = at(action, part.path)
                given[f"mask/{names[part.path]}"] = env.masks.get(
                    part.path,
                    np.ones(
                        sum(env._axes(part.space)[0]) if part.name not in ("amount", "count") else 0
                    ),
                )
                if part.name in tables:
                    row = env.index(part, action)[0]
                    given[f"prev_row/{names[part.path]}"] = tables[part.name].take(
                        row, 0, mode="clip"
                    )
            outputs, before = run(given), (obs, decision.action)
            assert_close(outputs["logits"], decision.logits)
            assert_close(outputs["next_state"], decision.state.memory)
            for path, name in names.items():
                assert_close(outputs[f"action/{name}"], at(decision.action, path))


def test_onnx_allows_all_where_agent_does_whatever_the_masks_depend_on(cli, tmp_path):
    _, agent = puzzle(tmp_path, RICH, {"env.empty_mask": "allow_all", "model.prev_action": False})
    run, rng, state = exported(cli, tmp_path), np.random.default_rng(0), agent.initial_state()
    for rows, share in itertools.product((2, 9), (0, 0.02, 0.1, 0.3)):
        obs = Puzzle(RICH, rows=rows).reset(seed=0)[0]
        actions = agent._readers((obs, state, 0.0, None, None, None)).actions
        flat = rng.random(actions.mask_size) < share
        given = {f"obs/{key}": x for key, x in obs.items()} | {"state": state.memory}
        for part, mask in actions.by_part(flat).items():
            given["/".join(map(str, ("mask", *part.path)))] = mask
        expected = agent.step(obs, state, mask=actions.like_the_mask(flat)).logits
        assert_close(run(given)["logits"], expected)


def test_onnx_takes_a_mask_that_forbids_and_lets_an_idle_part_pass(cli, tmp_path):
    more = {"env.mask_format": "forbidden", "env.kwargs": {"forbids": True}}
    agent = store_policy(tmp_path, "misread:WaitNeedsNoItem", more)
    run, env, seen = exported(cli, tmp_path), WaitNeedsNoItem(forbids=True), set()
    for obs, info, state, decision in play(env, agent, 30):
        seen.add(decision.action["op"])
        assert decision.action["op"] or decision.probabilities["item"].tolist() == [1, 0, 0, 0, 0]
        for forbidden in ([0, 0], [0, 1], [1, 0]):
            mask = info["action_mask"] | {"op": forbidden}
            given = {f"mask/{key}": x for key, x in mask.items()} | {"state": state.memory}
            assert_close(
                run(given | {"obs": obs})["logits"], agent.step(obs, state, mask=mask).logits
            )
    assert seen == {0, 1}


def test_onnx_of_a_plain_action_takes_a_flat_mask(cli, tmp_path):
    agent = store_policy(tmp_path, f"{TABLES}:Cells", PICKING_CELLS)
    run = exported(cli, tmp_path)
    for obs, _, state, decision in play(Cells(rows=500), agent, 3, sample=False):
        given = {"obs/observations": obs["observations"], "mask": obs["action_mask"].ravel()}
        outputs = run(given | {"state": state.memory})
        assert_close(outputs["logits"], decision.logits)
        assert np.array_equal(outputs["action"], decision.action)
