"""What `scaffold new` makes of lists, graphs, ordinary actions before the rows, and distinct choices."""

import pytest

from masked_rnn.settings.questions import Question
from scaffold import inspection

from helpers import ROOT

OF_PICKS = ("set_keys", "pick_from", "pick_offset", "edge_keys", "distinct", "set_relative")


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setattr(inspection, "_STEPS", 64)


def found(name, settings=None, ask=None, **kwargs):
    env = name if ":" in name else f"{ROOT}/tests/routes.py:{name}"
    findings = inspection.inspect_env(env, {}, {"env.kwargs": kwargs} | (settings or {}), ask)
    return {
        key: x for name, x in findings.settings.items() if (key := name.split(".")[1]) in OF_PICKS
    }


def picking(key, **more):
    return {"set_keys": [key], "pick_from": key} | more


@pytest.mark.parametrize("form", ["stacked", "items", "fields", "columns"])
def test_a_list_whose_rows_the_mask_follows_is_picked(form):
    assert found("Queue", form=form) == picking("jobs")


def test_a_list_that_no_action_fits_is_only_read():
    assert found("Backlog") == {"set_keys": ["observations"]}


@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 0), (2, 0), (1, 2)])
def test_the_reward_shows_where_the_rows_begin(before, after):
    offset = {"pick_offset": before} if before else {}
    assert found("Waiting", before=before, after=after) == picking("jobs", **offset)


@pytest.mark.parametrize("before", [0, 1])
def test_so_does_a_mask_that_uses_rows_up(before):
    offset = {"pick_offset": before} if before else {}
    assert found("Clearing", before=before) == picking("observations", **offset)


@pytest.mark.parametrize("weighted", [False, True])
def test_both_forms_of_a_graph(weighted):
    assert found("Feeder", weighted=weighted) == picking("nodes")
    edges = {"nodes": "matrix"}
    assert found("Feeder", dense=True, weighted=weighted) == picking("nodes", edge_keys=edges)


def test_a_square_that_shows_no_sign_of_edges_is_a_question():
    with pytest.raises(Question, match="There are no edges") as asked:
        found("BesideASquare")
    holds, holds_none = asked.value.choices.values()
    assert found("BesideASquare", holds) == picking("jobs", edge_keys={"jobs": "square"})
    assert found("BesideASquare", holds_none) == picking("jobs", edge_keys={})


def test_a_list_that_only_fits_the_action_is_a_question():
    with pytest.raises(Question, match="does not show whether it picks") as asked:
        found("Unpaid")
    first, *_, none = asked.value.choices.values()
    assert found("Unpaid", first) == picking("jobs", pick_offset=0)
    assert found("Unpaid", none) == {"set_keys": ["jobs"], "pick_from": ""}


def test_choices_are_distinct_if_the_env_refuses_all_else_and_else_it_asks():
    assert found("Several") == picking("items", distinct=True)
    with pytest.raises(Question, match="no choice may repeat"):
        found("Several", minds=False)
    answer = {"env.distinct": True}
    assert found("Several", answer, minds=False) == picking("items", distinct=True)


def test_rows_are_set_against_the_last_pick_only_where_the_reward_goes_by_that():
    tour = f"{ROOT}/gallery/tours/env.py:Tour"
    assert found(tour) == picking("cities", set_relative=True)
    assert found(tour, {"model.prev_action": False}) == picking("cities")
    assert found(f"{ROOT}/gallery/dispatching/dispatch.py:DispatchEnv") == picking("jobs")
