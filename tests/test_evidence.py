"""What an env means is read from firm evidence, or asked. Each answer that is offered works."""

import functools
import shlex
import tomllib

import numpy as np
import pytest
from gymnasium import spaces

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.survey import play_randomly
from masked_rnn.errors import MaskError, UserError
from masked_rnn.settings.questions import Question
from masked_rnn.settings.reader import build_settings, parse_override
from masked_rnn.steps.mask_names import Likeness, likeness, likeness_of_path
from masked_rnn.survey import survey_env
from scaffold.__main__ import main
from scaffold.inspection import inspect_env
from scaffold.template import WITHOUT_NETWORK, render

TWO_AXES = spaces.MultiDiscrete([6, 12])


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr("scaffold.inspection._STEPS", 100)
    monkeypatch.setattr("scaffold.mask_search._STEPS", 20)
    monkeypatch.setattr("scaffold.played._STEPS", 300)
    monkeypatch.setattr("masked_rnn.games.survey._STEPS", 200)


def inspect(name, answer=None, **kwargs):
    settings = {"env.kwargs": kwargs, "train.envs_per_worker": 1} | (answer or {})
    return inspect_env(f"misread:{name}", {}, settings)


def survey(name, answer=None, is_stored=False, fixed=(), **kwargs):
    table = {"env": {"id": f"misread:{name}", "kwargs": kwargs}}
    return survey_env(build_settings(WITHOUT_NETWORK, table, answer or {}), is_stored, fixed)


def answers(ask, name, settings=None, **kwargs):
    """As a user would paste them from the message."""
    with pytest.raises(Question) as asked:
        ask(name, settings, **kwargs)
    lines = [line for line in str(asked.value).splitlines() if line.strip().startswith("--set")]
    return [dict(map(parse_override, shlex.split(line)[1::2])) for line in lines]


def broken_rules(found):
    env = CanonicalEnv(found.as_settings())
    list(play_randomly(env, 40, seed=0))
    env.close()
    return env.env.unwrapped.broken


def read(settings):
    env = CanonicalEnv(settings)
    env.close()
    return {leaf.path[0] for branch in env.layout.branches for leaf in branch}


@pytest.mark.parametrize(
    ("rank", "names"),
    [
        (Likeness.USUAL, "action_mask actionMask action_masks actionmask get_action_mask"),
        (Likeness.CLEAR, "mask legal valid_actions legalMoves avail_actions valid_action_mask"),
        (Likeness.VAGUE, "job_mask attention_mask valid_rows mask_fn"),
        (
            Likeness.NEGATED,
            "illegal_action_mask invalid_actions not_allowed forbidden masked_actions",
        ),
        (Likeness.NONE, "busy validate action_space invalid_count observations"),
    ],
)
def test_what_a_name_suggests(rank, names):
    assert {likeness(name) for name in names.split()} == {rank}


def test_the_keys_above_a_name_count():
    paths = [("player", "action_mask"), ("jobs", "mask"), ("invalid", "action_mask")]
    assert list(map(likeness_of_path, paths)) == [Likeness.USUAL, Likeness.VAGUE, Likeness.NEGATED]


@pytest.mark.parametrize(
    ("shows", "action"),
    [
        ({"observation.job_mask": "more", "method.action_masks": "legal"}, 6),
        ({"observation.busy": "other", "info.action_mask": "legal"}, 6),
        ({"method.valid_action_mask": "legal"}, 6),
        ({"method.get_legal_actions": "list"}, 6),
        ({"data.action_mask": "legal"}, 6),
        ({"data.action_masks": "legal"}, 6),
        ({"info.legal_moves": "list", "observation.mask": "legal"}, 6),
        ({"info.legal": "legal", "info.illegal": "illegal"}, 6),
        ({"info.action_mask": "legal", "method.action_masks": "legal"}, 6),
        ({"observation.action_mask": "legal"}, TWO_AXES),
        ({"info.legal_actions": "legal"}, TWO_AXES),
    ],
)
def test_a_mask_with_a_clear_name_needs_no_question(shows, action):
    assert broken_rules(inspect("Offers", shows=shows, action=action)) == 0


@pytest.mark.parametrize(
    ("shows", "action"),
    [
        ({"observation.invalid_actions": "illegal"}, 6),
        ({"info.illegal_action_mask": "illegal"}, 6),
        ({"method.forbidden_actions": "illegal"}, 6),
        ({"observation.busy": "illegal"}, 6),
        ({"observation.job_mask": "legal"}, 6),
        ({"data.legal": "legal"}, 6),
        ({"observation.mask": "more", "data.legal": "legal"}, 6),
        ({"data.action_mask": "all", "info.legal_actions": "list"}, 6),
        ({"info.available": "list"}, 6),
        ({"observation.action_mask": "more", "method.action_masks": "legal"}, 6),
        ({"observation.mask": "more", "info.legal_actions": "list"}, 6),
        ({"observation.job_mask": "more", "method.valid_actions": "legal"}, 6),
        ({"info.action_mask": "legal"}, spaces.MultiDiscrete([6, 6])),
    ],
)
def test_any_other_is_a_question_with_one_right_answer(shows, action):
    offered = answers(inspect, "Offers", shows=shows, action=action)
    if action != 6:  # that breaks no rule either, but forbids more than the env does
        (distinct,) = (answer for answer in offered if answer.get("env.distinct"))
        offered.remove(distinct)
    found = [inspect("Offers", answer, shows=shows, action=action) for answer in offered]
    assert [broken_rules(each) for each in found].count(0) == 1
    parts = {place.split(".")[1] for place in shows if place.startswith("observation")}
    assert offered[-1] == {"env.mask": "none"}
    assert parts - {"action_mask"} <= read(found[-1].as_settings())


def test_a_mask_is_found_behind_getattr_and_within_a_tuple():
    found = inspect("Forwards", shows={"method.action_masks": "legal"})
    assert found.settings["env.mask"] == "method"
    assert broken_rules(inspect("in_a_tuple", shows={"observation.action_mask": "legal"})) == 0


def test_a_method_that_needs_arguments_is_asked_about_and_a_command_is_not_called():
    assert answers(inspect, "AsksForAState") == [{"env.mask": "none"}]
    assert broken_rules(inspect("AsksForAState", shows={"info.legal_actions": "list"})) == 0


@pytest.mark.parametrize("place", ["info.legal_actions", "observation.job_mask", "method.legal"])
def test_a_candidate_that_fits_nothing_is_not_passed_over(place):
    assert answers(inspect, "Offers", shows={place: "short"}) == [{"env.mask": "none"}]


def test_a_name_that_negates_needs_its_format_even_if_it_is_given(caplog):
    shows, named = {"info.invalid_actions": "illegal"}, {"env.mask_key": "invalid_actions"}
    assert answers(inspect, "Offers", named, shows=shows)[0]["env.mask_format"] == "forbidden"
    survey("Offers", named, shows=shows)
    assert '"forbidden"' in caplog.text


def test_training_asks_about_masks_that_differ_and_names_an_attribute():
    shows = {"info.action_mask": "more", "method.action_masks": "legal"}
    assert answers(survey, "Offers", shows=shows) == [{"env.mask": "info"}, {"env.mask": "method"}]
    survey("Offers", shows=shows | {"info.action_mask": "legal"})
    with pytest.raises(MaskError, match='env.mask_attribute = "action_mask"'):
        survey("Offers", shows={"data.action_mask": "legal"})


@pytest.mark.parametrize("ask", [inspect, survey])
def test_a_mask_beside_a_box_is_a_question(ask):
    env = {"shows": {"observation.action_mask": "legal"}, "action": spaces.Box(0, 5)}
    found = [ask("Offers", answer, **env) for answer in answers(ask, "Offers", **env)]
    if ask is inspect:
        assert ["action_mask" in read(each.as_settings()) for each in found] == [True, False]
    else:
        assert [len(each.layout.leaves) for each in found] == [2, 1]


def test_a_part_that_nothing_reads_is_a_question_but_for_text_and_stored_runs():
    env = {"shows": {"info.action_mask": "legal"}, "extra": {"goal": spaces.Discrete(3)}}
    layouts = [survey("Offers", each, **env).layout for each in answers(survey, "Offers", **env)]
    assert [(len(x.branches), len(x.critic)) for x in layouts] == [(2, 0), (1, 1), (1, 0)]
    survey("Offers", is_stored=True, **env)
    warm = functools.partial(survey, fixed=["env.branch_keys", "env.critic_keys"])
    assert answers(warm, "Offers", **env) == [{"env.ignore_keys": ["goal"]}]
    survey("Offers", **env | {"extra": {"note": spaces.Text(3)}})
    with pytest.raises(UserError, match="env.ignore_keys names.*Did you mean goal"):
        survey("Offers", {"env.ignore_keys": ["gaol"]}, **env)


@pytest.mark.parametrize("ask", [inspect, survey])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_part_that_cannot_be_read_is_a_fault_until_it_is_ignored(ask, is_nested):
    part, key = spaces.OneOf([spaces.Discrete(3), spaces.Discrete(2)]), "orders"
    if is_nested:
        part, key = spaces.Dict(size=spaces.Discrete(3), items=part), ["orders", "items"]
    env = {"shows": {"info.action_mask": "legal"}, "extra": {"orders": part}}
    named = {"env.branch_keys": ["orders"]} if is_nested and ask is survey else {}
    with pytest.raises(UserError, match="(?s)OneOf.*env.ignore_keys"):
        ask("Offers", named, **env)
    ask("Offers", named | {"env.ignore_keys": [key]}, **env)


@pytest.mark.parametrize("use", ["none", "job", "next", "head", "swap"])
def test_a_table_that_is_picked_from_keeps_an_order_that_is_of_use(use, monkeypatch):
    monkeypatch.setattr("scaffold.played._STEPS", 1000)
    monkeypatch.setattr("scaffold.played._SECONDS", 600)
    assert bool(inspect("Rows", use=use).as_settings().env.set_keys) == (use == "none")


def test_a_queue_keeps_its_order():
    assert not inspect("HeadOfQueue").as_settings().env.set_keys


@pytest.mark.parametrize(
    ("env", "meaning"),
    [
        ({"reward": 1.0}, "end_episode"),
        ({"reward": 0.0, "at_end": 1.0}, "end_episode"),
        ({"by_chance": True}, "end_episode"),
        ({"rare": True, "reward": 1.0}, "end_episode"),
        ({"rare": True}, "error"),
    ],
)
def test_a_dead_end_ends_the_episode_only_where_that_cannot_pay(env, meaning):
    assert inspect("Trap", **env).as_settings().env.empty_mask == meaning


@pytest.mark.parametrize(
    "env",
    [
        {},
        {"reward": 0.0},
        {"reward": 1.0, "at_end": -20.0},
        {"reward": 1.0, "goes_on": True},
        {"reward": 1.0, "fine": 9},
    ],
)
def test_any_other_dead_end_is_a_question(env):
    offered = answers(inspect, "Trap", **env)
    assert ({"env.empty_mask": "allow_all"} in offered) == ("goes_on" in env)
    played = CanonicalEnv(inspect("Trap", offered[0], **env).as_settings())
    ends = [e for outcome in play_randomly(played, 100, 0) for e in outcome.episodes.values()]
    trapped, arrived = ([e["return"] for e in ends if e["dead_end"] == x] for x in (True, False))
    assert np.max(trapped) < np.min(arrived)


def test_a_games_state_goes_to_the_critic():
    assert inspect("WithState").as_settings().env.critic_keys == ("state",)
    for env in ({"key": "board"}, {"has_method": False}):
        found = [inspect("WithState", each, **env) for each in answers(inspect, "WithState", **env)]
        assert [each.answers["branches"] for each in found] == [False, True]


def test_a_terminal_is_asked_and_a_script_gets_status_2(tmp_path, monkeypatch, capsys):
    shows = '--set=env.kwargs.shows={"info.invalid_actions" = "illegal"}'
    arguments = ["new", str(tmp_path / "mine"), "--env", "misread:Offers", shows]
    assert main(arguments) == 2 and not (tmp_path / "mine").exists()
    assert "--set env.mask_format=forbidden" in capsys.readouterr().err

    typed = iter(["", "9", " 1 "])
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    monkeypatch.setattr("scaffold.new._is_terminal", lambda: True)
    monkeypatch.setattr("scaffold.project.render", lambda folder, given, ask: render(folder, given))
    assert main(arguments) == 0
    written = tomllib.loads((tmp_path / "mine/config.toml").read_text())["env"]
    assert (written["mask_key"], written["mask_format"]) == ("invalid_actions", "forbidden")
