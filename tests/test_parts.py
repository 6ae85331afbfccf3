"""Composite actions, masks that depend on earlier choices, and sets. None needs a framework."""

import itertools
import re

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from masked_rnn import errors
from masked_rnn.envs import notices
from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.group import EnvGroup
from masked_rnn.settings.reader import build_settings
from scaffold.template import WITHOUT_NETWORK

from tables import Given, Puzzle

TRADE = Dict(op=Discrete(3), item=Discrete(5), amount=Box(0, 1))
TWINS = Dict(a=Discrete(4), b=Discrete(4), c=Discrete(2))
JOBS = {"jobs": np.ones((4, 2), "f")}


def ones(*shape):
    return np.ones(shape, np.int8)


def start(env, *overrides):
    settings = build_settings(WITHOUT_NETWORK, {"env": {"id": "given"}}, overrides)
    group = EnvGroup([CanonicalEnv(settings, env=env)])
    group.reset([0])
    return group


def order_of(space, mask, *overrides):
    """Such as "op item|op": each part, what its mask depends on, and * for one over combinations."""
    parts = start(Given(space, mask), *overrides).rows.envs[0].layout.actions.parts
    return " ".join(
        "|".join(".".join(map(str, path)) for path in (part.path, *part.given)) + "*" * part.joint
        for part in parts
    )


@pytest.mark.parametrize(
    ("space", "mask", "overrides", "expected"),
    [
        (TRADE, {"op": ones(3), "item": ones(3, 5)}, [], "op item|op amount"),
        (TRADE, {"op": ones(5, 3), "amount": None}, [], "item op|item amount"),
        (
            TRADE,
            {"item": ones(3, 5).tolist()},
            ['env.action_order=["amount","op"]'],
            "amount op item|op",
        ),
        (
            TRADE,
            {"op": [0, 2], "item": {1}},
            ["env.mask_format=indices", 'env.action_order=["op"]'],
            "op item amount",
        ),
        (TRADE, {"item": ones(3, 5)}, ["env.mask=none"], "op item|op amount"),
        (TWINS, {"a": ones(4, 4), "c": ones(4, 4, 2)}, [], "b a|b c|b|a"),
        (TWINS, {"c": ones(4, 2)}, ['env.action_order=["b","a","c"]'], "b a c|a"),
        (Tuple([Discrete(2), Discrete(3)]), (ones(3, 2), None), [], "1 0|1"),
        (Tuple([Discrete(2), Discrete(2)]), ones(2, 2), ["env.action_order=[1,0]"], "1 0"),
        (Tuple([Discrete(2), Box(0, 1)]), [[1, 1]], [], "0 1"),
        (Dict(m=MultiDiscrete([3, 4]), v=Discrete(2)), {"m": ones(2, 3, 4)}, [], "v m|v*"),
        (
            Dict(m=MultiDiscrete([3, 4]), v=Discrete(5)),
            {"m": (ones(5, 3), ones(5, 4))},
            [],
            "v m|v",
        ),
        (Dict(m=MultiBinary(3), v=Discrete(5)), {"m": ones(5, 3, 2)}, [], "v m|v"),
        (MultiDiscrete([4, 10]), ones(4, 10), [], "*"),
        (MultiDiscrete([2, 2, 2]), ones(2, 2, 2), [], "*"),
        (MultiDiscrete([2, 2]), ones(2, 2), [], ""),
        (MultiDiscrete([2, 2]), ones(2, 2), ["env.mask_format=joint"], "*"),
        (MultiDiscrete([2, 5]), ones(10), ["env.mask_format=joint"], "*"),
        (MultiDiscrete([2, 5]), ones(2, 5), ["env.mask_format=per_axis"], ""),
        (MultiDiscrete([21] * 10), ones(10, 21), [], ""),
    ],
)
def test_the_order_follows_from_the_masks_shapes(space, mask, overrides, expected):
    assert order_of(space, mask, *overrides) == expected


@pytest.mark.parametrize(
    ("space", "mask", "overrides", "words"),
    [
        (TRADE, {"item": ones(4, 5)}, [], "These would: (5,); (3, 5) to depend on action['op']"),
        (TRADE, {"item": ones(3, 5)}, ['env.action_order=["item"]'], "it must come after that"),
        (TRADE, {"item": ones(3, 5), "op": ones(5, 3)}, [], "in a circle"),
        (TRADE, {"itme": ones(5)}, [], "Did you mean item?"),
        (TRADE, {"amount": ones(1)}, [], "action['amount'] is a Box"),
        (TRADE, {"item": [[0], [1, 2], [3]]}, ["env.mask_format=indices"], "must be one list"),
        (Dict(op=Discrete(2), on=MultiBinary(4)), {"on": ones(2, 5)}, [], "fits nothing"),
        (Tuple([Discrete(3), Discrete(4)]), ones(3, 4), [], "(None, pairs)"),
        (TRADE, ones(8), [], "not one array of the shape (8,)."),
        (Dict(a=TWINS), {}, ['env.action_order=["a.b"]'], 'Did you mean ["a", "b"]?'),
        (TRADE, {"item": 2 * ones(3, 5)}, [], "only 0 and 1"),
        (
            TRADE,
            {"op": [0, 0, 0], "item": np.eye(3, 5, -1)},
            [],
            "no action is legal for action['op']",
        ),
        (MultiDiscrete([3, 5]), ones(3), [], "env.mask_axes names"),
        (MultiDiscrete([3, 5]), ones(3), ["env.mask_axes=[2]"], "the axes 0 to 1"),
        (MultiDiscrete([3, 5]), ones(6), ["env.mask_axes=[0,0]"], "once"),
        (Discrete(3), ones(3), ["env.mask_axes=[0]"], "for a MultiDiscrete"),
        (Discrete(3), [0, 2, 1], ["env.mask_format=forbidden"], "holds 2"),
        (TRADE, {}, ['env.action_order=["po"]'], "the action's parts are"),
        (TWINS, {"c": ones(4, 2)}, [], "Set env.action_order"),
        (TWINS, {"a": ones(4, 4), "b": ones(4, 4)}, [], "in a circle"),
        (Dict(m=MultiDiscrete([2, 5])), {"m": ones(2, 5)}, [], "Set env.mask_format"),
        (MultiDiscrete([2, 5]), ones(2, 5), [], 'env.mask_format = "joint"'),
        (MultiDiscrete([3, 5]), ones(5, 3), [], "or the shape (3, 5)"),
        (MultiDiscrete([3, 5]), ones(5, 3), [], "has the shape (5, 3)"),
        (MultiDiscrete([3, 5]), ones(15), [], 'flat with env.mask_format = "joint"'),
        (MultiDiscrete([3, 5]), ones(8), ["env.mask_format=joint"], "must be (3, 5)"),
        (MultiDiscrete([3, 5]), 0 * ones(3, 5), [], "empty in mid-episode"),
        (MultiDiscrete([300] * 3), ones(1), ["env.mask_format=joint"], "the limit is"),
        (Discrete(3), ones(3), ['env.action_order=["a"]'], "for a Dict or Tuple action"),
        (Dict(a=Text(3)), {}, [], "Text action spaces are not supported"),
        (Dict(a=Dict()), {}, [], "action['a'] is empty"),
    ],
)
def test_what_fits_nothing_is_refused(space, mask, overrides, words):
    with pytest.raises(errors.UserError, match=re.escape(words)):
        start(Given(space, mask), *overrides)


def drawn(space, mask, *overrides):
    group, rng = start(Given(space, mask), *overrides), np.random.default_rng(0)
    actions = group.rows.envs[0].layout.actions
    return {"".join(map(str, np.ravel(actions.random(group.masks[0], rng)))) for _ in range(200)}


FORBIDDEN = "env.mask_format=forbidden"
PAIRS = Dict(a=Discrete(2), b=Discrete(3))
TRIPLES = Dict(a=Discrete(2), b=Discrete(3), c=Discrete(4))
ONLY_121 = np.arange(24).reshape(2, 3, 4) == 21


@pytest.mark.parametrize(
    ("space", "mask", "overrides", "legal"),
    [
        (Discrete(3), np.int8([1, 0, 1]), [FORBIDDEN], "1"),
        (Discrete(3), [True, False, False], [FORBIDDEN], "1 2"),
        (MultiDiscrete([2, 3]), ([1, 0], [0.0, 1.0, 1.0]), [FORBIDDEN], "10"),
        (MultiDiscrete([3, 2]), np.int8([[1, 0], [1, 1], [0, 1]]), [FORBIDDEN], "01 20"),
        (PAIRS, {"a": None, "b": [[1, 1, 0], [0, 1, 1]]}, [FORBIDDEN], "02 10"),
        (MultiDiscrete([3, 2]), [0, 0, 1], ["env.mask_axes=[0]"], "20 21"),
        (MultiDiscrete([3, 2]), [0, 1], ["env.mask_axes=[1]", FORBIDDEN], "00 10 20"),
        (MultiDiscrete([2, 3]), [2], ["env.mask_axes=[1]", "env.mask_format=indices"], "02 12"),
        (MultiDiscrete([2, 2, 3]), [1, 0, 0, 0, 1], ["env.mask_axes=[2,0]"], "100 110"),
        (MultiDiscrete([2, 2, 3]), np.eye(3, 2, -2), ["env.mask_axes=[2,0]"], "002 012"),
        (MultiBinary(3), [1, 0, 0], [], "000 100"),
        (MultiBinary(3), [1, 1, 0], [FORBIDDEN], "000 001"),
        (MultiBinary((1, 2)), [[0, 1]], [], "00 01"),
        (Dict(a=Discrete(2), b=MultiBinary(3)), {"b": np.eye(2, 3)}, [], "0000 0100 1000 1010"),
        # A choice that its own mask allows needs nothing of a later part.
        (PAIRS, {"a": [1, 1], "b": [[0, 0, 0], [0, 1, 1]]}, [], "00 11 12"),
        (PAIRS, {"a": [0, 1], "b": [[0, 0, 0], [0, 1, 1]]}, [], "11 12"),
        (PAIRS, {"b": [[0, 0, 0], [0, 1, 1]]}, [], "11 12"),
        (TRIPLES, {"a": [1, 1], "b": np.eye(2, 3, 1) * [[0], [1]], "c": ONLY_121}, [], "000 121"),
        (TRIPLES, {"a": [1, 1], "c": ONLY_121}, [], "000 010 020 121"),
        (Dict(a=Discrete(2), m=MultiDiscrete([3, 4])), {"a": [1, 1], "m": ONLY_121}, [], "000 121"),
    ],
)
def test_what_a_mask_leaves_to_be_drawn(space, mask, overrides, legal):
    assert drawn(space, mask, *overrides) == set(legal.split())


def test_any_value_of_an_idle_part_is_legal_and_is_cloned_as_the_first():
    group = start(Given(PAIRS, {"a": [1, 1], "b": [[0, 0, 0], [0, 1, 1]]}))
    actions, every = group.rows.envs[0].layout.actions, np.array(list(np.ndindex(2, 3)))
    assert actions.are_legal(every, group.masks.repeat(6, 0)).tolist() == [1, 1, 1, 0, 1, 1]
    assert actions.as_drawn(every[2], group.masks[0]).tolist() == [0, 0]
    assert actions.as_drawn(every[5], group.masks[0]).tolist() == [1, 2]


def test_a_mask_that_changes_its_shape_is_refused():
    group = start(env := Given(TRADE, {"item": ones(5)}))
    env.info = {"action_mask": {"item": ones(3, 5)}}
    with pytest.raises(errors.MaskError, match=re.escape("(3, 5), but it must be (5,)")):
        group.reset([0])


def test_allow_all_opens_only_the_masks_that_leave_nothing():
    space = Dict(op=Discrete(3), item=Discrete(5), side=Discrete(2))
    group = start(
        Given(space, {"item": 0 * ones(3, 5), "side": [0, 1]}), "env.empty_mask=allow_all"
    )
    masks = group.rows.envs[0].layout.actions.like_the_mask(group.masks[0])
    assert masks["item"].all() and masks["side"].tolist() == [0, 1]


@pytest.mark.parametrize("plan", range(60))
def test_the_count_and_random_play_agree_with_the_env_on_what_is_legal(plan):
    env, rng = Puzzle(plan, small=plan % 4 > 0), np.random.default_rng(plan)
    settings = build_settings(WITHOUT_NETWORK, {"env": {"id": "given"}}, env.settings())
    group = EnvGroup([CanonicalEnv(settings, env=env)])
    group.reset([plan])
    actions = group.rows.envs[0].layout.actions
    for _ in range(30):
        assert env.allows(actions.to_env(actions.random(group.masks[0], rng)))
        guess = env.action_space.sample()
        assert group.are_illegal(actions.from_env(guess)[None])[0] != env.allows(guess)


def test_no_choice_leads_to_a_dead_end_where_masks_cross():
    """c depends on a, and d on b and c, so whether a b is possible depends on a too."""
    space = Dict(a=Discrete(2), b=Discrete(3), c=Discrete(4), d=Discrete(5))
    for rng in map(np.random.default_rng, range(10)):
        c, d = rng.random((2, 4)) < 0.4, rng.random((3, 4, 5)) < 0.1
        c[0, 0] = d[0, 0, 0] = True
        group = start(Given(space, {"c": c, "d": d}), 'env.action_order=["a","b","c","d"]')
        actions = group.rows.envs[0].layout.actions
        drawn = {tuple(actions.random(group.masks[0], rng)) for _ in range(400)}
        every = itertools.product(*map(range, (2, 3, 4, 5)))
        d[:, ~d.any(axis=(0, 2)), 0] = True  # a c that its own mask allows needs no d
        assert drawn == {(i, j, k, m) for i, j, k, m in every if c[i, k] and d[j, k, m]}


@pytest.mark.parametrize(
    ("space", "overrides", "words"),
    [
        (Discrete(5), ['env.set_keys=["job"]'], "Did you mean jobs?"),
        (Discrete(5), ['env.set_keys=["cube"]'], "(rows, features)"),
        (Discrete(5), ["env.set_keys=[]", "env.pick_from=jobs"], "Add it to env.set_keys"),
        (
            Discrete(5),
            ['env.critic_keys=["jobs"]', "env.pick_from=jobs"],
            "no set that the policy reads",
        ),
        (Discrete(3), ["env.pick_from=jobs"], "has only 3 choices"),
        (Discrete(5), ["env.pick_from.job=jobs"], 'Write it as env.pick_from = "jobs"'),
        (TRADE, ["env.pick_from=jobs"], 'Write it as env.pick_from = {"item" = "jobs"}'),
        (MultiDiscrete([3, 9, 4]), ['env.pick_from=["jobs","on"]'], '{"2" = "jobs"}'),
        (Box(0, 1), ["env.pick_from=jobs"], "Only a Discrete"),
        (Discrete(5), ["env.pick_from=3"], "should hold keys"),
        (Discrete(5), ["env.present_keys.jobs=observations"], "has 4 rows"),
        (Discrete(5), ["env.present_keys.jobs=jobs"], "one flag for each row"),
        (Discrete(5), ["env.present_keys.jbos=on"], "Did you mean jobs?"),
        (Discrete(5), ["env.present_keys=on"], "should be a table"),
        (Discrete(5), ["env.set_columns.jobs=on"], "a list of keys"),
        (Discrete(5), ['env.set_columns.jobs=["on"]', 'env.critic_keys=["on"]'], "would see it"),
    ],
)
def test_a_set_that_does_not_fit_is_refused(space, overrides, words):
    env = Given(space, None, **JOBS, on=ones(4), cube=ones(4, 4, 4))
    with pytest.raises(errors.UserError, match=re.escape(words)):
        start(env, 'env.set_keys=["jobs"]', "env.mask=none", *overrides)


@pytest.mark.parametrize(
    "overrides",
    [['env.set_keys=["shop.jobs"]'], ['env.set_keys=[["shop","jobs"]]', "env.pick_from=shop.jobs"]],
)
def test_a_path_with_dots_is_told_its_spelling(overrides):
    env = Given(Discrete(4), None)
    env.observation_space["shop"] = Dict(jobs=Box(0, 1, (4, 2)))
    with pytest.raises(errors.UserError, match=re.escape('Did you mean ["shop", "jobs"]?')):
        start(env, "env.mask=none", *overrides)


def test_a_flattened_table_is_pointed_out_with_settings_that_work():
    env = Given(Dict(job=Discrete(5), op=Discrete(2)), {}, **JOBS)
    inner = start(env, 'env.branch_keys=["jobs"]').rows.envs[0]
    (notice,) = notices.flattened_tables(inner.layout, inner.settings)
    inner.release()
    inner = start(env, *re.findall(r"env\.\w+ = [^,]*[\]}]", notice)).rows.envs[0]
    assert [part.picks for part in inner.layout.actions.parts] == [("obs/jobs",), ()]
    assert not list(notices.flattened_tables(inner.layout, inner.settings))


def test_the_policy_keeps_the_flags_of_a_critics_set():
    settings = 'env.set_keys=["jobs"]', 'env.critic_keys=["jobs"]', "env.present_keys.jobs=on"
    group = start(
        Given(Discrete(2), ones(2), **JOBS, on=ones(4)), *settings, 'env.branch_keys=["on"]'
    )
    assert {"obs/on", "obs/jobs:present"} <= set(group.reset([0]).observation)
    layout = group.rows.envs[0].layout
    assert layout.with_rows({"obs/jobs": 9}).for_acting() == layout.for_acting()


def test_a_pick_that_is_off_by_one_and_an_action_by_row_number_get_a_notice():
    jobs, as_set = np.eye(4, 2, dtype="f"), 'env.set_keys=["jobs"]'
    for mask, count in (([1, 1, 0, 0, 1], 0), ([1, 1, 1, 0, 0], 1)):
        group = start(Given(Discrete(5), mask, jobs=jobs), as_set, "env.pick_from=jobs")
        steps = [group.reset([0]).observation]
        assert len(list(notices.legal_absent_rows(group.rows.envs[0].layout, steps))) == count
    inner = start(env := Given(Box(0, 1, (4,)), None, jobs=jobs), as_set).rows.envs[0]
    (notice,) = notices.notices(inner.layout, env.observation_space, inner.settings)
    assert "action may go by the row numbers" in notice
